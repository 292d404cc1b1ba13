"""Making every Python process of a side import that side's code.

Otherwise an editable install would give both sides the working tree, and any change would pass. A copy of
this file is each side's `sitecustomize`, so that it also reaches what a benchmark or a build starts.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

SETTINGS_FILE = "redirect.json"
_INSTALLED = {"site-packages", "dist-packages"}


def _after_standard_library() -> int:
    """The index in `sys.path` that follows the standard library and its extension modules."""
    library = str(Path(os.__file__).parent)
    index = sys.path.index(library) + 1 if library in sys.path else 0
    if index < len(sys.path) and sys.path[index].endswith(("lib-dynload", "DLLs")):
        index += 1
    return index


class Redirect:
    """An import finder that takes from `root` what would come from one of the `others` checkouts.

    `home` holds our warpmeter, and `packaged` says whether the project has packaging files.
    """

    def __init__(self, root: str, others: Sequence[str], home: str, packaged: bool) -> None:
        self.root = Path(root)
        self.others = [Path(other) for other in sorted(others, key=len, reverse=True)]  # one may hold another
        self.home = home
        self.packaged = packaged
        self._environments = [Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix)]

    def moved(self, place: str) -> Path | None:
        """Where this side has a path of another checkout. None for any other, and for an environment."""
        path = Path(place).resolve()
        if path.is_relative_to(self.root.parent):  # this side's, even with TMPDIR inside another checkout
            return None
        checkout = next((each for each in self.others if path.is_relative_to(each)), None)
        if checkout is None:
            return None
        if any(checkout in prefix.parents and prefix in path.parents for prefix in self._environments):
            return None
        inside = path.relative_to(checkout)
        return None if _INSTALLED.intersection(inside.parts) else self.root / inside

    def install(self) -> None:
        """Put the side's folders behind the standard library, and ahead of an installed copy."""
        sys.path[:] = [str(self.moved(entry) or entry) for entry in sys.path]
        index = _after_standard_library()
        sys.path.insert(index, str(self.root))
        if not (self.root / "src/__init__.py").exists():  # where `src` is itself a package
            sys.path.insert(index + 1 if self.packaged else len(sys.path), str(self.root / "src"))
        sys.meta_path.insert(0, self)

    def _ask_other_finders(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None
    ) -> ModuleSpec | None:
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec:
                return spec
        return None

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Move what the other finders give to this side. Each build tool has a finder of its own kind."""
        if name.partition(".")[0] == "warpmeter":
            return PathFinder.find_spec(name, path or [self.home])
        own_folders = [folder for folder in path or () if self.root in Path(folder).parents]
        spec = PathFinder.find_spec(name, own_folders) if own_folders else None
        if spec and spec.has_location:
            return spec
        spec = self._ask_other_finders(name, path, target)
        if spec is None:
            return None
        folders = list(spec.submodule_search_locations or ())
        moved_folders = [str(self.moved(folder) or folder) for folder in folders]
        moved_file = self.moved(spec.origin) if spec.origin and Path(spec.origin).is_absolute() else None
        if moved_file:
            if not moved_file.exists():
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)
            return spec_from_file_location(name, moved_file, submodule_search_locations=moved_folders or None)
        if moved_folders != folders:
            spec.submodule_search_locations = moved_folders
        return spec


if __name__ == "sitecustomize":
    _folder = Path(__file__).parent
    _theirs = PathFinder.find_spec(__name__, [entry for entry in sys.path if Path(entry) != _folder])
    try:
        if _theirs and _theirs.loader:
            _theirs.loader.exec_module(module_from_spec(_theirs))
    finally:
        Redirect(**json.loads((_folder / SETTINGS_FILE).read_bytes())).install()
