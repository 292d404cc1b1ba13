"""Running the base's version of an edited benchmark on the head's code, so that no edit hides a slowdown."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from warpmeter.reports.compare.paired.samples import PairedSamples, Rerun
from warpmeter.runner.checkouts import Checkouts
from warpmeter.runner.job import BENCHMARK_FILES

# Python and numba know a cached file by its time and size, and the head's may have the size of the base's.
RESTORED_TIME_S = 1_000_000_000
_NO_HELPERS = (*BENCHMARK_FILES, "conftest.py", "*.md", "*.rst")


def _edited(file: PurePosixPath, changed: Collection[str]) -> set[str]:
    """Which of a benchmark's file and its conftest files have changed."""
    own = [file, *(folder / "conftest.py" for folder in file.parents)]
    return {str(path) for path in own if str(path) in changed}


def _edited_helpers(file: PurePosixPath, chosen: Sequence[PurePosixPath], checkouts: Checkouts) -> set[str]:
    """Which of the base's other files have changed in a benchmark's folder: its data, or a list of sizes."""
    folders = [folder for folder in (file.parent, *chosen) if folder.name and folder in file.parents]
    helpers = set()
    for path in map(PurePosixPath, checkouts.changed):
        is_beside = any(folder in path.parents for folder in folders)
        if is_beside and not any(map(path.match, _NO_HELPERS)) and (checkouts.base.root / path).is_file():
            helpers.add(str(path))
    return helpers


def plan_reruns(files: Mapping[PairedSamples, Path], chosen: Sequence[Path], checkouts: Checkouts) -> None:
    """Give each edited benchmark its reruns. `files` and the `chosen` paths are on the base.

    The first restores the benchmarks' files. A second restores their helpers too, and cannot take the place
    of the first, since a helper may be the code under test.
    """
    root = checkouts.base.root
    changed = set(checkouts.changed)
    folders = [PurePosixPath(path.relative_to(root)) for path in chosen if path.is_relative_to(root)]
    inside = {
        samples: PurePosixPath(file.relative_to(root))
        for samples, file in files.items()
        if file.is_relative_to(root)
    }
    edited = {file: _edited(file, changed) for file in set(inside.values())}
    helpers = {file: _edited_helpers(file, folders, checkouts) for file in edited}
    restored = frozenset().union(*edited.values())
    with_helpers = restored.union(*helpers.values())
    for samples, file in inside.items():
        if not samples.takes_reruns:
            continue
        if edited[file]:
            samples.reruns.append(Rerun(samples.base, None, restored=restored))
        if helpers[file] and (changed - with_helpers or not samples.head):
            samples.reruns.append(Rerun(samples.base, None, restored=with_helpers, has_helpers=True))


@contextmanager
def restoring(names: Collection[str], checkouts: Checkouts) -> Iterator[None]:
    """Make these files of the head as they are on the base, for a while. Its build stays as it is."""
    head = checkouts.head.root
    aside = Path(tempfile.mkdtemp(dir=head.parent))
    for number, name in enumerate(names):
        if os.path.lexists(head / name):
            (head / name).rename(aside / str(number))
        if (checkouts.base.root / name).is_file():
            (head / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(checkouts.base.root / name, head / name)
            os.utime(head / name, (RESTORED_TIME_S, RESTORED_TIME_S))
    try:
        yield
    finally:
        for number, name in enumerate(names):
            (head / name).unlink(missing_ok=True)
            if os.path.lexists(aside / str(number)):
                (aside / str(number)).rename(head / name)
