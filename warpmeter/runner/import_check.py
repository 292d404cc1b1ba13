"""Proving that a side of `compare` loaded its own code, and no other copy of the project."""

import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from warpmeter.runner.job import ImportRules
from warpmeter.runner.redirect import Redirect


def _loaded_libraries() -> list[Path]:
    """The shared libraries that this process has mapped. macOS does not say."""
    process = psutil.Process()
    if not hasattr(process, "memory_maps"):
        return []
    files = [Path(mapped.path) for mapped in process.memory_maps()]
    return [file for file in files if {".so", ".dll"}.intersection(file.suffixes)]


def _is_copy(file: Path, original: Path) -> bool:
    """Whether the two have the same bytes. Empty files are all alike, so they do not count."""
    return original.is_file() and original.stat().st_size > 0 and original.read_bytes() == file.read_bytes()


class ImportCheck:
    """Finds modules that were imported from the wrong checkout."""

    def __init__(self, rules: ImportRules) -> None:
        self._redirect = Redirect(**rules.redirect)
        self._installed = set(map(Path, rules.installed))
        self._changed = rules.changed
        self._checked: set[str] = set()

    def _is_of_another_copy(self, file: Path) -> bool:
        """Whether it belongs to another checkout of the project, or to an installed copy."""
        if file.is_relative_to(self._redirect.root):
            return False
        return file in self._installed or self._redirect.moved(str(file)) is not None

    def _is_copy_of_changed_file(self, module_name: str, file: Path) -> bool:
        """Whether a module from outside this side is an exact copy of a file that the sides differ in."""
        if file.is_relative_to(self._redirect.root):
            return False
        depth = len(module_name.split("."))
        if file.stem == "__init__":
            depth += 1
        ending = "/".join(file.parts[-depth:])
        same_name = [name for name in self._changed if f"/{name}".endswith(f"/{ending}")]
        checkouts = (self._redirect.root, *self._redirect.others)
        return any(_is_copy(file, checkout / name) for name in same_name for checkout in checkouts)

    def wrong_files(self) -> Iterator[Path]:
        """The project's code that this process has loaded from elsewhere than its side."""
        for name, module in list(sys.modules.items()):
            place = getattr(module, "__dict__", {}).get("__file__")
            is_ours = name.partition(".")[0] == "warpmeter"  # one warpmeter measures both sides
            if is_ours or not isinstance(place, str) or place in self._checked:
                continue
            self._checked.add(place)
            file = Path(place).resolve()
            if not file.is_file():
                continue
            if self._is_of_another_copy(file) or self._is_copy_of_changed_file(name, file):
                yield file
        yield from filter(self._is_of_another_copy, _loaded_libraries())
