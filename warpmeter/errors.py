"""Errors that a user can mend, and messages that are fit to store."""

import re
from typing import TypeVar

import msgspec

_T = TypeVar("_T")


class InputError(Exception):
    """A user's mistake. The message is one line that names the cause and the remedy."""


def validated(data: object, kind: type[_T], where: str) -> _T:
    """Parsed JSON as `kind`. Otherwise raises `InputError` with `where`, the field and what is wrong."""
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{where}: {str(error).replace('- at `$.', 'at `')[:200]}") from None


def scrub(message: str) -> str:
    """A message on one line, with each absolute path cut to its last part: a record names no user."""
    return re.sub(r"(?<![\w/:.])(?:[A-Za-z]:)?(?:[/\\][^\s/\\'\"]+)+[/\\]", "", " ".join(message.split()))
