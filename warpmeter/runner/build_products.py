"""The files that a side's build has made."""

from collections.abc import Collection, Iterable, Mapping
from importlib.metadata import Distribution
from pathlib import Path

from warpmeter.machine_code.files import files_at


def _of_other_projects(files: Iterable[Path]) -> set[Path]:
    """The files of the packages that a build has installed from an index, as into its own environment."""
    others: set[Path] = set()
    for file in files:
        is_record = file.name == "RECORD" and file.parent.suffix == ".dist-info"
        if is_record and not file.with_name("direct_url.json").exists():
            others.update(Path(each.locate()) for each in Distribution.at(file.parent).files or ())
    return others


def modification_times(root: Path) -> dict[str, int]:
    """When each file in a folder was last written, in nanoseconds."""
    return {name: file.stat().st_mtime_ns for name, file in files_at(root).items()}


def build_products(root: Path, unbuilt: Mapping[str, int], changed: Collection[str]) -> dict[str, Path]:
    """The files that were written since `modification_times` gave `unbuilt`, and those that are `changed`.

    A binary that is committed and unchanged would let a build that makes no machine code pass.
    """
    files = files_at(root)
    others = _of_other_projects(files.values())
    return {
        name: file
        for name, file in files.items()
        if file not in others and (name in changed or unbuilt.get(name) != file.stat().st_mtime_ns)
    }
