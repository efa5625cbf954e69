"""Messages that say what they are about: a data set, or many files at once."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

from trainables.errors import UserError

MOST_LISTED = 200
_SUCH_AS = " Such as: "


@contextmanager
def about(name: str, kind: type[Exception] = UserError) -> Iterator[None]:
    """Turn an error of this kind into a user's mistake that says what it is about."""
    try:
        yield
    except kind as error:
        raise UserError(f"{name}: {error}") from error


def examples(names: Iterable[object], most: int = 3) -> str:
    shown = [str(name) for name in islice(names, most + 1)]
    return ", ".join(shown[:most]) + (", …" if len(shown) > most else "")


def such_as(names: Iterable[object]) -> str:
    """The end of a warning that names files."""
    return _SUCH_AS + examples(names)


def without_names(warning: str) -> str:
    """For pages that are shared: a file's name can identify a patient."""
    return warning.partition(_SUCH_AS)[0]


def refuse(problems: Collection[str], fix: str) -> None:
    """If there are problems, name them all in one message."""
    if problems:
        lines = [f"  {problem}" for problem in islice(problems, MOST_LISTED)]
        more = [f"  … and {len(problems) - MOST_LISTED} more"] if len(problems) > MOST_LISTED else []
        raise UserError("\n".join([f"{len(problems)} problem(s):", *lines, *more, fix]))
