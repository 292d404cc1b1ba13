"""A history: a folder of runs. The names of its files are the format, which `docs/gate.md` describes."""

import errno
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import count, groupby
from operator import attrgetter
from pathlib import Path
from urllib.parse import quote, unquote

from warpmeter.atomic import write_atomically
from warpmeter.errors import InputError
from warpmeter.privacy import scrub
from warpmeter.record.entries import ONLY_KEY, read_entry
from warpmeter.record.files import RUN_FILE, run_file
from warpmeter.record.foreign import tell_apart_by_clock
from warpmeter.record.migrations import migrate_history
from warpmeter.record.snapshot import Snapshot

LABEL_FOLDER = "hardware="
_TIMESTAMP = "%Y%m%dT%H%M%S.%fZ"
_ACCEPTED = re.compile(r"accepted-(\d{8}T\d{6}\.\d{6}Z)")


def _is_same_run(one: Snapshot, other: Snapshot) -> bool:
    if one.time != other.time or one.measurements.tobytes() != other.measurements.tobytes():
        return False
    return [(b.id, b.series) for b in one.benchmarks] == [(b.id, b.series) for b in other.benchmarks]


@dataclass(frozen=True)
class History:
    """The runs and acceptances in a history's folder."""

    runs: Sequence[Snapshot]  # oldest first
    damaged: Sequence[str] = ()  # a line for each entry that could not be read
    notes: Sequence[str] = ()
    newest: datetime | None = None  # of a run or an acceptance

    def beside(self, judged: Sequence[Snapshot]) -> tuple["History", list[Snapshot]]:
        """Give the history and the runs being judged, with names for their hardware that agree."""
        runs = tell_apart_by_clock([*self.runs, *judged])
        return replace(self, runs=runs[: len(self.runs)]), runs[len(self.runs) :]

    def without(self, judged: Sequence[Snapshot]) -> "History":
        """Leave out the runs being judged, which are no evidence about themselves.

        A run that was accepted whole is there twice, and only its acceptance stays.
        """
        runs = list(self.runs)
        accepted_whole = [run for run in runs if run.accepted and not run.accepted_only]
        for original in [*judged, *accepted_whole]:
            copy = next((run for run in runs if not run.accepted and _is_same_run(run, original)), None)
            if copy:
                runs.remove(copy)
        return replace(self, runs=runs)

    def fit_to_post(self, folder: Path) -> "History":
        """Name each damaged entry relative to a folder, and scrub what is said of it, as a comment needs."""
        return replace(self, damaged=[scrub(line.removeprefix(f"{folder}{os.sep}")) for line in self.damaged])

    def places_in_time(self) -> dict[Snapshot, int]:
        """Number the runs in the order of their measuring. An acceptance shares the number of its run."""
        places: dict[Snapshot, int] = {}
        numbers = count()
        for _, group in groupby(sorted(self.runs, key=attrgetter("time")), attrgetter("time")):
            earlier: list[Snapshot] = []
            for run in sorted(group, key=attrgetter("accepted")):
                originals = [each for each in earlier if run.accepted and _is_same_run(each, run)]
                places[run] = places[originals[0]] if originals else next(numbers)
                earlier.append(run)
        return places

    def measured_runs(self) -> list[Snapshot]:
        """Each run once, in the order of their measuring."""
        by_place: dict[int, Snapshot] = {}
        for run, place in self.places_in_time().items():
            by_place.setdefault(place, run)
        return list(by_place.values())


def is_history(path: Path) -> bool:
    """Whether a path is a folder, and not that of one run."""
    return path.is_dir() and not os.path.lexists(path / RUN_FILE)


def _label_of(folder: Path, default: str) -> str:
    if folder.name.startswith(LABEL_FOLDER):
        return unquote(folder.name.removeprefix(LABEL_FOLDER))
    return default


def _files(folder: Path, label: str, seen: set[Path], damaged: list[str]) -> Iterator[tuple[Path, str]]:
    """Find each JSON file below `folder`, with its folder's label. In a run folder, only run.json counts."""
    is_top = not seen
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        damaged.append(f"{folder}: {error.strerror}")
        return
    if not is_top and folder / RUN_FILE in paths and not folder.name.startswith(LABEL_FOLDER):
        paths = [folder / RUN_FILE]
    for path in paths:
        if not path.is_dir():
            if path.suffix.lower() == ".json":
                yield path, label
        else:
            yield from _files(path, _label_of(path, label), seen, damaged)


def _place(file: Path, run: Snapshot) -> tuple[datetime, str]:
    """Where an entry stands: at its run's time, or an acceptance at the time in its name.

    Entries of one time go by their paths, with 9 before 10.
    """
    time = run.time
    if accepted := _ACCEPTED.match(file.name):
        with suppress(ValueError):
            time = datetime.fromisoformat(accepted[1])
    return time, re.sub(r"\d+", lambda number: number[0].zfill(20), str(file))


def _is_same_label(one: str, other: str) -> bool:
    return one.casefold() == other.casefold()


def labels_in(folder: Path) -> list[str]:
    """The labels of a history's `hardware=` folders that hold an entry."""
    return sorted({label for _, label in _files(folder, "", set(), []) if label})


def known_label(folder: Path, label: str) -> str | None:
    """The history's own spelling of a label, in whichever case that is given. None if it has none."""
    return next((known for known in labels_in(folder) if _is_same_label(known, label)), None)


def _read_files(files: Iterable[tuple[Path, str]], label: str, damaged: list[str]) -> History:
    """Read files, each with its folder's label. Those that cannot be read are added to `damaged`."""
    notes = set()
    places: dict[Snapshot, tuple[datetime, str]] = {}
    for file, own_label in files:
        try:
            run = read_entry(file, label if not own_label or _is_same_label(own_label, label) else own_label)
        except InputError as error:
            damaged.append(str(error))
            continue
        if run.is_foreign and label and not own_label:
            notes.add(f"Entries outside a hardware=LABEL folder are taken to be from {label}.")
        if _ACCEPTED.match(file.name):
            run = replace(run, accepted=True)
        else:
            run = replace(run, accepted_only=())
        places[run] = _place(file, run)
    runs = migrate_history(sorted(places, key=places.__getitem__))
    newest = max((time for time, _ in places.values()), default=None)
    return History(runs, damaged, list(notes), newest)


def read_history(folder: Path, label: str = "") -> History:
    """Read every entry. `label` is the hardware of another project's files outside any `hardware=` folder."""
    damaged: list[str] = []
    history = _read_files(_files(folder, "", set(), damaged), label, damaged)
    if damaged and not history.runs:
        raise InputError(f"no entry of the history {folder} can be read; the first: {damaged[0]}")
    return history


def read_as_one_history(paths: Sequence[Path]) -> History:
    """Read histories, run folders and files together, and refuse them if they hold no run.

    The gate counts another project's unlabelled files for any label. So if there is just one, they get it.
    """
    damaged: list[str] = []
    files: dict[Path, str] = {}
    for path in paths:
        if is_history(path):
            files.update(_files(path, _label_of(path, ""), set(), damaged))
        else:
            files[run_file(path)] = _label_of(path.parent, "")
    labels = {label.casefold(): label for label in files.values() if label}
    only_label = next(iter(labels.values())) if len(labels) == 1 else ""
    spelled_alike = [(file, labels.get(label.casefold(), "")) for file, label in files.items()]
    history, _ = _read_files(spelled_alike, only_label, damaged).beside([])
    if not history.runs:
        cause = damaged[0] if damaged else f"{paths[0]} has no {RUN_FILE}, and no other JSON file"
        raise InputError(f"there is no run to read: {cause}")
    return history


def _write(folder: Path, stem: str, content: bytes) -> Path:
    file = folder / f"{stem}-{hashlib.sha256(content).hexdigest()[:12]}.json"
    try:
        write_atomically(file, content)
    except OSError as error:
        remedy = "give --history a folder that can be written"
        raise InputError(f"{folder}: {error.strerror}; {remedy}") from error
    return file


def require_writable(folder: Path) -> None:
    """Refuse a history that cannot be written. A full disk passes, since the run can still be judged."""
    try:
        _write(folder, f".{os.urandom(8).hex()}", b"").unlink()
    except InputError as error:
        if getattr(error.__cause__, "errno", 0) not in (errno.ENOSPC, errno.EDQUOT):
            raise


def add_run(folder: Path, file: Path, time: datetime) -> Path:
    """Copy a run's record into a history, and give the entry's path."""
    return _write(folder, time.strftime(_TIMESTAMP), file.read_bytes())


def add_acceptance(folder: Path, file: Path, after: datetime, label: str, only: Sequence[str] = ()) -> Path:
    """Copy a run into a history as accepted. Its name places it just `after`, whatever the clock says."""
    if label:
        folder /= LABEL_FOLDER + quote(label, safe=" ")
    document = json.loads(file.read_bytes())
    document.pop(ONLY_KEY, None)
    if only:
        document[ONLY_KEY] = only
    stem = f"accepted-{after + timedelta(microseconds=1):{_TIMESTAMP}}"
    return _write(folder, stem, json.dumps(document, separators=(",", ":")).encode())
