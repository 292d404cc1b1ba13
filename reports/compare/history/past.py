"""Finding each benchmark's earlier measurements in a history."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from warpmeter.record.snapshot import IS_SHARED, TIME, Benchmark, Measurement, Point, Series, Snapshot
from warpmeter.reports.compare.settings import matches

# A run was disturbed if a third of its benchmarks were 10% slower than just before and just after it.
DISTURBED_SHARE = 1 / 3
DISTURBED_BY = math.log(1.1)
MIN_DISTURBED_OF = 30  # it takes this many benchmarks to tell that from their own noise
ABSENT = -1  # in place of a row


@dataclass(frozen=True)
class Past:
    """The earlier points of one series, oldest first. Each array has an entry for each point."""

    history: Sequence[Snapshot]
    runs: NDArray[np.intp]  # where its run is in `history`
    rows: NDArray[np.int32]  # where it is in that run
    accepted: NDArray[np.bool_]
    measurements: NDArray[np.float32]  # the first fields of a `Measurement`, at least up to `IS_SHARED`

    def __len__(self) -> int:
        return len(self.runs)

    def __getitem__(self, index: int) -> Point:
        return self.history[int(self.runs[index])].point(int(self.rows[index]))

    def where(self, kept: NDArray[np.bool_]) -> "Past":
        if kept.all():
            return self
        return Past(
            self.history, self.runs[kept], self.rows[kept], self.accepted[kept], self.measurements[kept]
        )

    @property
    def snapshots(self) -> list[Snapshot]:
        """The run of each point."""
        return [self.history[at] for at in self.runs.tolist()]

    def is_on_card(self, card: str) -> NDArray[np.bool_]:
        """Which of the points were measured on the GPU with this UUID."""
        return np.array([each == card for each in self.cards], bool)

    @property
    def cards(self) -> list[str]:
        """The UUID of each point's GPU. It is empty on the CPU."""
        pairs = zip(self.snapshots, self.rows.tolist(), strict=True)
        return [run.card_of(run.benchmarks[row]) for run, row in pairs]


def covers(patterns: Sequence[str], benchmark: Benchmark) -> bool:
    """Whether an acceptance that is limited to these patterns, or to none, applies to a benchmark."""
    return not patterns or any(matches(pattern, benchmark.names) for pattern in patterns)


def _lookup_keys(benchmark: Benchmark, card: str) -> Iterator[tuple[Series, str | None]]:
    """The keys by which a benchmark is found in another run, the best first.

    Those are its own card, the card that had its device's number, and any card, for which None stands.
    """
    places = (card, benchmark.device, None)
    yield from ((benchmark.series, place) for place in places)
    if benchmark.origin:
        by_origin = benchmark.series._replace(key=benchmark.origin)
        yield from ((by_origin, place) for place in places)


def _find_rows(run: Snapshot, wanted: Sequence[Point]) -> list[int]:
    """Find each point's row in `run`. Of several identical GPUs, it is the same card's if that is there."""
    rows: dict[tuple[Series, str | None], int] = {}
    for row, benchmark in enumerate(run.benchmarks):
        if benchmark.problem:
            continue
        is_covered = covers(run.accepted_only, benchmark)
        for series, card in _lookup_keys(benchmark, run.card_of(benchmark)):
            if is_covered:
                rows.setdefault((series, card), row)
            elif card is not None:  # another card's acceptance is not this one's
                rows[series, card] = ABSENT
    return [
        next((rows[key] for key in _lookup_keys(point.benchmark, point.card) if key in rows), ABSENT)
        for point in wanted
    ]


def _rows_by_run(history: Sequence[Snapshot], wanted: Sequence[Point]) -> NDArray[np.int32]:
    """Find each point's row in each run. Runs with the same benchmarks and cards are searched only once."""
    cards = {point.card for point in wanted}
    rows = np.empty((len(history), len(wanted)), np.int32)
    first_alike: dict[object, int] = {}
    for at, run in enumerate(history):
        known_cards = frozenset((device, card) for device, card in run.cards.items() if card in cards)
        first = first_alike.setdefault((run.benchmarks, run.accepted_only, known_cards), at)
        rows[at] = _find_rows(run, wanted) if first == at else rows[first]
    return rows


def _find_disturbed(rows: NDArray[np.int32], log_times: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Find the runs in which the whole machine was briefly slow. Both arrays are by benchmark and run."""
    spikes = np.zeros(rows.shape[1])
    seen = np.zeros(rows.shape[1])
    for own_rows, own_times in zip(rows, log_times, strict=True):
        runs = np.flatnonzero(own_rows != ABSENT)
        times = own_times[runs]
        spikes[runs[1:-1]] += times[1:-1] - np.maximum(times[:-2], times[2:]) > DISTURBED_BY
        seen[runs[1:-1]] += 1
    return (seen >= MIN_DISTURBED_OF) & (spikes > DISTURBED_SHARE * seen)


def _look_up(
    history: Sequence[Snapshot], wanted: Sequence[Point], fields: int
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Find each point's row in each run, and its measurement's first fields. Both go by point and run."""
    rows = _rows_by_run(history, wanted).T.copy()
    measurements = np.zeros((len(wanted), len(history), fields), np.float32)
    for at, run in enumerate(history):
        if run.benchmarks:
            measurements[:, at] = run.measurements[rows[:, at], :fields]
    return rows, measurements


def find_all_points(history: Sequence[Snapshot], wanted: Sequence[Point]) -> Iterator[Past]:
    """Give every point of each one's series, with every field of its measurement."""
    rows, measurements = _look_up(history, wanted, len(Measurement._fields))
    accepted = np.array([run.accepted for run in history], bool)
    for own_rows, own in zip(rows, measurements, strict=True):
        yield Past(history, np.arange(len(history)), own_rows, accepted, own).where(own_rows != ABSENT)


def find_pasts(history: Sequence[Snapshot], wanted: Sequence[Point]) -> Iterator[Past]:
    """Give the past of each point, without the runs in which the whole machine was briefly slow."""
    rows, measurements = _look_up(history, wanted, IS_SHARED + 1)
    accepted = np.array([run.accepted for run in history], bool)
    is_usable = accepted | ~_find_disturbed(rows, measurements[:, :, TIME])
    for own_rows, own in zip(rows, measurements, strict=True):
        # A run on a busy device stays, since only a few of those in a row are excused.
        runs = np.flatnonzero((own_rows != ABSENT) & (is_usable | (own[:, IS_SHARED] > 0)))
        yield Past(history, runs, own_rows[runs], accepted[runs], own[runs])
