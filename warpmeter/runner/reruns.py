"""Running the base's version of an edited benchmark on the head's code, so that no edit hides a slowdown."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath

from warpmeter.reports.compare.paired.samples import PairedSamples, Rerun
from warpmeter.runner.checkouts import Checkouts
from warpmeter.runner.code_use import strings_in
from warpmeter.runner.compiled import is_compiled_source

# Python and numba know a cached file by its time and size, and the head's may have the size of the base's.
RESTORED_TIME_S = 1_000_000_000
_NO_INPUTS = ("test_*.py", "*_test.py", "README*")  # unless a benchmark imports them


def _edited(file: PurePosixPath, changed: Collection[str]) -> set[str]:
    """Which of a benchmark's file and its conftest files have changed."""
    own = [file, *(folder / "conftest.py" for folder in file.parents)]
    return {str(path) for path in own if str(path) in changed}


def _files_of(samples: PairedSamples, key: str) -> set[str]:
    """A list of files in a benchmark's evidence on the base."""
    return set(samples.base.evidence.get(key, ())) if samples.base else set()


def _is_input(path: PurePosixPath, folders: Collection[PurePosixPath], named: Collection[str]) -> bool:
    """Whether a file may give a benchmark its input: it is in its folders, or is data that it names."""
    if any(map(path.match, _NO_INPUTS)):
        return False
    if any(folder in path.parents for folder in folders):
        return True
    is_code = path.suffix == ".py" or is_compiled_source(str(path))
    return not is_code and (path.name in named or path.parent.name in named)


def _edited_inputs(file: PurePosixPath, chosen: Sequence[PurePosixPath], checkouts: Checkouts) -> set[str]:
    """Which of the base's files have changed that may give this file's benchmarks their input."""
    root = checkouts.base.root
    folders = [folder for folder in (file.parent, *chosen) if folder.name and folder in file.parents]
    named = {part for text in strings_in(root / file) for part in PurePosixPath(text).parts}
    on_base = [PurePosixPath(name) for name in checkouts.changed if (root / name).is_file()]
    return {str(path) for path in on_base if _is_input(path, folders, named)}


def plan_reruns(
    files: Mapping[PairedSamples, PurePosixPath], chosen: Sequence[Path], checkouts: Checkouts
) -> None:
    """Give each edited benchmark its reruns. `files` are relative to the base, and `chosen` is on it.

    The first restores the benchmarks' files. A second also restores their data, and the helpers that no timed
    call enters. It cannot take the place of the first, since such a helper may hold a compiled kernel.
    """
    root = checkouts.base.root
    changed = set(checkouts.changed)
    folders = [PurePosixPath(path.relative_to(root)) for path in chosen if path.is_relative_to(root)]
    edited = {file: _edited(file, changed) for file in set(files.values())}
    restored = frozenset().union(*edited.values())
    inputs = {file: _edited_inputs(file, folders, checkouts) - restored for file in edited}
    timed = set().union(*(_files_of(samples, "files_timed") for samples in files))
    helpers = {}
    for samples, file in files.items():
        imported = {name for name in _files_of(samples, "files_used") if name.endswith(".py")}
        helpers[samples] = (inputs[file] | (imported & changed)) - timed - edited[file]
    with_helpers = restored.union(*helpers.values())
    for samples, file in files.items():
        if not samples.takes_reruns:
            continue
        rerun = partial(Rerun, samples.base, None, file=str(file))
        if edited[file]:
            samples.reruns.append(rerun(restored=restored))
        if helpers[samples] and (changed - with_helpers or not samples.head):
            samples.reruns.append(rerun(restored=with_helpers, has_helpers=True))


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
