"""Errors whose message is all that a user needs."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake in the user's input. The message gives the cause and the fix."""


class ModelError(Exception):
    """A model went wrong in a way that trying again cannot mend."""


def choices(given: object, known: Iterable[str]) -> str:
    """A sentence that names the nearest valid choice, or else all of them."""
    known = list(known)
    if nearest := get_close_matches(str(given), known, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(known)}." if known else "The study defines none."
