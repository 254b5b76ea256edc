"""Errors whose message is written for the user."""

import difflib
from collections.abc import Collection


class InputError(Exception):
    """A file, option or request is wrong. The message names the cause."""


class NotFoundError(InputError):
    pass


class ConflictError(InputError):
    """What was asked for contradicts what is stored."""


def nearest(name: str, known: Collection[str]) -> str:
    """The end of a message about a name that is not known."""
    folded = {each.casefold(): each for each in known}
    close = difflib.get_close_matches(name.casefold()[:100], folded, n=1)
    return f"; did you mean {folded[close[0]]}?" if close else ""
