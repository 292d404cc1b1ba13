"""Finding the code of the repository that a benchmark uses, in its worker."""

import ast
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from itertools import count
from pathlib import Path
from types import FrameType, ModuleType

from warpmeter.record import Json
from warpmeter.runner.compiled import BINARY_SUFFIXES, SOURCE_SUFFIXES

MAX_EVENTS = 1_000_000  # of the profiler, under which a long call would take several times as long


def _entered_files(function: Callable[[], object], own: Path) -> set[str]:
    """Call a function, and give the files of the Python code that ran.

    A lambda or an inner function does not count in the `own` file, where it only passes the arguments.
    """
    files = set()
    own_name = str(own)
    events = count()

    def note(frame: FrameType, event: str, _: object) -> None:
        if next(events) > MAX_EVENTS:
            sys.setprofile(None)
        code = frame.f_code
        if event == "call" and not ("<" in code.co_qualname and code.co_filename == own_name):
            files.add(code.co_filename)

    earlier = sys.getprofile()
    sys.setprofile(note)
    try:
        function()
    finally:
        sys.setprofile(earlier)
    return files


@cache
def _syntax_of(file: Path) -> list[ast.AST]:
    return list(ast.walk(ast.parse(file.read_bytes())))


def strings_in(file: Path) -> list[str]:
    """The string constants of a Python file."""
    constants = [node.value for node in _syntax_of(file) if isinstance(node, ast.Constant)]
    return [value for value in constants if isinstance(value, str)]


def _imported_names(file: Path, package: str | None) -> Iterator[str]:
    """What may be a module, in each import statement of a file."""
    for node in _syntax_of(file):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                parent = resolve_name("." * node.level + (node.module or ""), package)
                yield parent
                yield from (f"{parent}.{alias.name}" for alias in node.names)


def _imported_files(file: Path, module: ModuleType) -> list[str]:
    """The files of the modules that a file imports, or holds as `pytest.importorskip` gives them."""
    modules = [sys.modules.get(name) for name in _imported_names(file, module.__package__)]
    modules += [value for value in vars(module).values() if inspect.ismodule(value)]
    places = [getattr(each, "__dict__", {}).get("__file__") for each in modules]
    return [place for place in places if isinstance(place, str)]


@cache
def _named_files(file: Path, root: Path) -> list[str]:
    """The repository's scripts, kernels and libraries that a file names in a string."""
    paths = map(Path, strings_in(file))
    names = {path.name for path in paths if path.suffix in {".py", *SOURCE_SUFFIXES, *BINARY_SUFFIXES}}
    return [str(path) for path in root.rglob("*") if path.name in names] if names else []


def code_use(file: Path, module: ModuleType, timed_call: Callable[[], object], root: Path) -> Json:
    """Give a benchmark's `files_used` and `files_timed`, relative to `root`. It makes one timed call."""

    def inside(places: Iterable[str]) -> list[str]:
        paths = {Path(place).resolve() for place in places if Path(place).is_absolute()}
        return sorted(path.relative_to(root).as_posix() for path in paths if path.is_relative_to(root))

    entered = _entered_files(timed_call, own=file)
    used = [*entered, *_imported_files(file, module), *_named_files(file, root)]
    return {"files_used": inside(used), "files_timed": inside(entered)}
