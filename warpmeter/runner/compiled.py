"""Noticing compiled code that the working tree has, and that neither side of `compare` was given."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from warpmeter.git import git, submodules
from warpmeter.reports.format import listed

BINARY_SUFFIXES = {".so", ".pyd", ".dylib", ".cubin"}
SOURCE_SUFFIXES = {
    *(".c", ".cc", ".cpp", ".cxx", ".c++", ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".tpp", ".m", ".mm"),
    *(".cu", ".cuh", ".ptx", ".hip", ".s", ".asm"),
    *(".pyx", ".pxd", ".pxi", ".rs", ".f", ".f77", ".f90", ".f95", ".go", ".zig"),
}
_BUILD_FILES = {"CMakeLists.txt", "meson.build"}


def _is_in_environment(file: Path, root: Path) -> bool:
    """Whether a file of the working tree belongs to a virtual environment, or one of conda."""
    inside = file.relative_to(root)
    if "site-packages" in inside.parts:
        return True
    folders = (root / folder for folder in inside.parents[:-1])
    return any((folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists() for folder in folders)


def ignored_binaries(root: Path) -> Iterator[Path]:
    """The libraries and cubins in a working tree that git ignores, without those of an environment."""
    patterns = [*(f"*{suffix}" for suffix in BINARY_SUFFIXES), "*.so.[0-9]*"]
    names = git(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", *patterns)
    for name in names.split("\0")[:-1]:
        if not name.endswith("/") and not _is_in_environment(root / name, root):
            yield root / name
    for submodule in submodules(root):
        yield from ignored_binaries(submodule)


def is_compiled_source(name: str) -> bool:
    path = PurePosixPath(name)
    return path.suffix.lower() in SOURCE_SUFFIXES or path.name in _BUILD_FILES


def forgotten_build(binaries: Sequence[str], changed: Sequence[str], skipped: Sequence[str]) -> str:
    """Say why a job with no --build shows nothing, if so. `skipped` are what neither side ran."""
    sources = list(filter(is_compiled_source, changed))
    if not binaries or not (sources or skipped):
        return ""
    sign = f"{listed(sources, most=3)} changed" if sources else f"both sides skip {listed(skipped, most=3)}"
    return f"{sign}, and git ignores {listed(binaries, most=3)}, so neither side has a build; give --build"
