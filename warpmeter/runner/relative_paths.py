"""Taking absolute paths out of a benchmark's id. They differ between checkouts, and may name a user."""

import os
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePath

_PATH_START = r"(?:file://|(?<=:///)|(?<=-[A-Za-z])|(?<![\w/\\.~]))"
_PATH_IN_TEXT = re.compile(
    _PATH_START + r"""((?:[A-Za-z]:\\|[A-Za-z]:/(?!/)|/)[^\s'",;:()\[\]{}/][^\s'",;:()\[\]{}]*)"""
)


def _is_path(text: str) -> bool:
    """Whether a text is an absolute path. "/api/users" is none, unless this machine has a folder /api."""
    path = PurePath(text)
    return path.is_absolute() and len(path.parts) > 1 and os.path.isdir(PurePath(*path.parts[:2]))  # noqa: PTH112  (any text may come)


class RelativePaths:
    """Writes paths relative to the project. `roots` are its checkouts, the innermost first."""

    def __init__(self, roots: Sequence[str] = ()) -> None:
        self._roots = [Path(root) for root in roots if Path(root).name]
        self._home = Path(os.path.expanduser("~"))  # noqa: PTH111  (`Path.home` raises for a user who has none)

    def of_path(self, path: PurePath) -> str:
        """A path inside the project relative to it, and of any other only the end."""
        if not path.is_absolute():
            return path.as_posix()
        spellings = [Path(os.path.normpath(path))]
        with suppress(OSError, RuntimeError, ValueError):
            spellings.append(Path(path).resolve())
        for spelling in spellings:
            for root in self._roots:
                if spelling.is_relative_to(root):
                    return spelling.relative_to(root).as_posix()
        if path.is_relative_to(tempfile.gettempdir()):  # where a folder's name is random
            return path.name
        below = path.relative_to(self._home if path.is_relative_to(self._home) else path.anchor)
        return PurePath(*below.parts[-2:]).as_posix()

    def _of_match(self, match: re.Match[str]) -> str:
        return self.of_path(PurePath(match[1])) if _is_path(match[1]) else match[0]

    def in_text(self, text: str) -> str:
        """Shorten each absolute path in a text, such as "--input=/home/ada/project/a.txt"."""
        # These come first, since a space in one would end the path. pytest's ids are escaped.
        for folder in (*self._roots, self._home):
            spellings = {str(folder), folder.as_posix(), ascii(str(folder))[1:-1]}
            if folder.name:
                start = (
                    "(?:file://)?" if folder.parent.name else _PATH_START
                )  # "/app" may be part of any text
                pattern = rf"{start}(?:{'|'.join(map(re.escape, spellings))})"
                text = re.sub(rf"{pattern}[/\\]+(?=[^/\\])", "", text)
                text = re.sub(rf"{pattern}/?(?![\w.-])", ".", text)
        return _PATH_IN_TEXT.sub(self._of_match, text)

    def of_string(self, text: str) -> str:
        """Shorten a string that is a path, or that holds some."""
        if _is_path(text) and not re.search(r"[\s:,;]/", text):
            return self.of_path(PurePath(text))
        return self.in_text(text)
