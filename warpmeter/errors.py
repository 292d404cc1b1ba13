"""Errors that a user can mend."""

import stat
from pathlib import Path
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


def refuse_special_file(path: Path) -> None:
    """Raise `InputError` for a FIFO, a socket or a device. Reading one may never end."""
    try:
        mode = path.stat().st_mode
    except OSError:  # which whoever reads it will meet too
        return
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise InputError(f"{path}: a pipe or a device, which cannot be read; give a regular file")
