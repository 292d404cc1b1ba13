"""Reading a history: every entry, through a cache of their snapshots that may be deleted at any time."""

import hashlib
import pickle
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import cast
from urllib.parse import unquote

import numpy as np

from warpmeter import cache
from warpmeter.errors import InputError
from warpmeter.record.files import MAX_RUN_BYTES, RUN_FILE
from warpmeter.reports.gate.formats import read_snapshot
from warpmeter.reports.gate.snapshot import Snapshot

LABEL_FOLDER = "hardware="
SETTLED_S = 2  # a file's times may not show a second change so soon after the first
_ACCEPTED = re.compile(r"accepted-(\d{8}T\d{6}\.\d{6}Z)")


@dataclass(frozen=True)
class History:
    runs: Sequence[Snapshot]  # oldest first
    damaged: Sequence[str] = ()  # a line for each entry that could not be read
    notes: Sequence[str] = ()
    newest: datetime | None = None  # of a run or an acceptance

    def without(self, copies: Sequence[Snapshot]) -> "History":
        """A run is no evidence about itself, and one that was accepted whole counts once."""
        runs = list(self.runs)
        for copy in [*copies, *(run for run in runs if run.accepted and not run.only)]:
            for run in runs:
                alike = run.time == copy.time and run.listing == copy.listing and not run.accepted
                if alike and run.readings.tobytes() == copy.readings.tobytes():
                    runs.remove(run)
                    break
        return replace(self, runs=runs)


def _files(folder: Path, label: str, seen: set[Path], damaged: list[str]) -> Iterator[tuple[Path, str]]:
    """Each JSON file with its folder's label. Of a run folder, only the record."""
    if (real := folder.resolve()) in seen:
        return
    seen.add(real)
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        damaged.append(f"{folder}: {error.strerror}")
        return
    if len(seen) > 1 and folder / RUN_FILE in paths and not folder.name.startswith(LABEL_FOLDER):
        paths = [folder / RUN_FILE]
    for path in paths:
        if path.is_dir():
            named = path.name.startswith(LABEL_FOLDER)
            inner = unquote(path.name.removeprefix(LABEL_FOLDER)) if named else label
            yield from _files(path, inner, seen, damaged)
        elif path.suffix.lower() == ".json":
            yield path, label


class _Snapshots:
    """Each is kept under a hash of its file. An index saves hashing the files that have not been touched."""

    def __init__(self, history: Path) -> None:
        here, record = Path(__file__).parent, Path(cache.__file__).with_name("record")
        readers = [
            here / "formats.py",
            here / "snapshot.py",
            record.with_name("hardware") / "devices.py",
            *record.glob("*.py"),
        ]
        self.key = [cache.source_digest(*sorted(readers)), np.__version__]
        self.index_key = ["history", str(history.resolve())]
        self.known: dict[object, str] = pickle.loads(cache.fetch(self.index_key) or pickle.dumps({}))
        self.seen: dict[object, str] = {}

    def _digest(self, file: Path) -> str:
        status = file.stat()
        state = str(file), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if not (digest := self.known.get(state)):
            with file.open("rb") as stream:
                digest = hashlib.sha256(stream.read(min(status.st_size, MAX_RUN_BYTES) + 1)).hexdigest()
        if time.time() - status.st_ctime > SETTLED_S:
            self.seen[state] = digest
        return digest

    def read(self, file: Path, label: str) -> Snapshot:
        try:
            key = [*self.key, self._digest(file), label]
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}") from None
        if stored := cache.fetch(key):
            return cast(Snapshot, pickle.loads(stored))
        if (run := read_snapshot(file, label)).complete:  # a journal beside any other may still grow
            cache.store(key, pickle.dumps(run))
        return run

    def save_index(self) -> None:
        if self.seen != self.known:
            cache.store(self.index_key, pickle.dumps(self.seen))


def read_history(folder: Path, label: str = "") -> History:
    """`label` is the hardware of another project's files that lie outside any `hardware=` folder."""
    snapshots, damaged, unlabelled = _Snapshots(folder), list[str](), False
    entries: list[tuple[datetime, str, int, Snapshot]] = []
    for file, own_label in _files(folder, "", set(), damaged):
        try:
            run = snapshots.read(file, own_label or label)
        except InputError as error:
            damaged.append(str(error))
            continue
        place, unlabelled = run.time, unlabelled or not (own_label or run.format)
        if accepted := _ACCEPTED.match(file.name):
            with suppress(ValueError):
                place = datetime.fromisoformat(accepted[1])
        run = replace(run, accepted=bool(accepted), only=run.only if accepted else ())
        # Runs of one time go by name, with 9 before 10.
        entries.append(
            (place, re.sub(r"\d+", lambda number: number[0].zfill(20), str(file)), len(entries), run)
        )
    snapshots.save_index()
    if damaged and not entries:
        raise InputError(f"no entry of the history {folder} can be read; the first: {damaged[0]}")
    notes = [f"Entries outside a hardware=LABEL folder are taken to be from {label}."] * (
        unlabelled and bool(label)
    )
    return History(
        [entry[-1] for entry in sorted(entries)], damaged, notes, max((e[0] for e in entries), default=None)
    )
