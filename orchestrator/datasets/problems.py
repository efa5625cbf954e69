"""Messages about many files at once."""

from collections.abc import Collection, Iterable
from itertools import islice

from trainables.errors import UserError

MOST_LISTED = 200


def examples(names: Iterable[object], most: int = 3) -> str:
    shown = [str(name) for name in islice(names, most + 1)]
    return ", ".join(shown[:most]) + (", …" if len(shown) > most else "")


def refuse(problems: Collection[str], fix: str) -> None:
    """If there are problems, name them all in one message."""
    if problems:
        lines = [f"  {problem}" for problem in islice(problems, MOST_LISTED)]
        more = [f"  … and {len(problems) - MOST_LISTED} more"] if len(problems) > MOST_LISTED else []
        raise UserError("\n".join([f"{len(problems)} problem(s):", *lines, *more, fix]))
