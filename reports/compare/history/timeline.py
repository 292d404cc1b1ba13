"""When a benchmark changed: the gate's levels in the order of time, and the steps between them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from warpmeter.record.snapshot import CYCLES, Point
from warpmeter.reports.compare.change import Change, from_log
from warpmeter.reports.compare.history.steps import LEVEL_RUNS, STEP_RUNS, find_levels, level_of
from warpmeter.reports.compare.history.trend import Trend
from warpmeter.reports.format import exactly

JUDGED = -1  # in place of an index into the past


class Level(NamedTuple):
    """Some runs in a row, as indices into a timeline, and the logarithm of their usual cost."""

    runs: range
    cost: float


@dataclass(frozen=True, kw_only=True)
class Step:
    """One benchmark's move from a level to the next."""

    cost: int  # TIME or CYCLES
    old: Level
    new: Level
    before: Sequence[Point]  # the last ones at the old level
    after: Sequence[Point]  # the first ones at the new level
    is_gradual: bool = False  # then other runs lie between those
    is_accepted: bool = False

    @property
    def last_good(self) -> Point:
        return self.before[-1]

    @property
    def first_bad(self) -> Point:
        return self.after[0]

    @property
    def log_ratio(self) -> float:
        return self.new.cost - self.old.cost

    @property
    def is_per_cycle(self) -> bool:
        """Whether it is in the cycles of a result that is not itself a count of cycles."""
        return self.cost == CYCLES and self.first_bad.benchmark.unit != "cycles"

    @property
    def change(self) -> Change:
        return Change(ratio=exactly(from_log(self.log_ratio)), threshold=1, margin=0)


class Timeline:
    """A trend's points up to the judged run.

    The gate sees an accepted run at the time of its acceptance, and the judged run last. Here each is where
    it was measured, since that is what dates a step.
    """

    def __init__(self, trend: Trend) -> None:
        self.trend = trend
        self._judged = min(trend.now, key=lambda point: point.run.time)
        past = trend.past
        times = [run.time for run in past.snapshots] + [self._judged.run.time]
        costs = [*past.measurements[:, trend.cost].tolist(), self._judged.measurement[trend.cost]]
        accepted = [*past.accepted.tolist(), False]
        earlier = list(range(len(past)))
        if self._judged.run.is_dated:
            earlier = [index for index in earlier if times[index] <= times[JUDGED]]
        self._indices: list[int] = []
        self._accepted: set[int] = set()
        for index in [*sorted(earlier, key=times.__getitem__), JUDGED]:
            last = self._indices[-1] if self._indices else None
            is_copy = last is not None and (times[index], costs[index]) == (times[last], costs[last])
            if not (is_copy and (accepted[index] or len(self._indices) - 1 in self._accepted)):
                self._indices.append(index)
            if accepted[index]:
                self._accepted.add(len(self._indices) - 1)
        self._costs = [costs[index] for index in self._indices]

    def point(self, at: int) -> Point:
        index = self._indices[at]
        return self._judged if index == JUDGED else self.trend.past[index]

    def _is_beyond(self, cost: float) -> bool:
        """Whether a cost is outside the baseline's band, on the side of the judged run."""
        trend = self.trend
        return math.copysign(1, trend.log_ratio) * (cost - trend.baseline.level) > trend.limit

    @property
    def _has_moved(self) -> bool:
        return abs(self.trend.log_ratio) > self.trend.limit

    def _level(self, start: int, stop: int) -> Level:
        return Level(range(start, stop), level_of(self._costs, range(start, stop)))

    def _with_latest_step(self, levels: list[Level]) -> list[Level]:
        """Give the last runs a level of their own, if the verdict says that they moved and no level does."""
        runs = levels[-1].runs
        if not self._has_moved or (len(levels) > 1 and self._is_beyond(levels[-1].cost)):
            return levels
        start = runs.stop - 1
        while start > runs.start and self._is_beyond(self._costs[start - 1]):
            start -= 1
        if start == runs.start:
            return levels
        return [*levels[:-1], self._level(runs.start, start), self._level(start, runs.stop)]

    def _share(self, at: int, old: Level, new: Level) -> float:
        """How far a run is along the way from one level to the next, from 0 to 1."""
        return (self._costs[at] - old.cost) / (new.cost - old.cost)

    def _dated(self, old: Level, new: Level) -> tuple[Level, Level]:
        """Give the new level the runs just before it that were nearer to it, but inside the old band."""
        start = new.runs.start
        while start - 1 > old.runs.start and self._share(start - 1, old, new) > 1 / 2:
            start -= 1
        return Level(range(old.runs.start, start), old.cost), Level(range(start, new.runs.stop), new.cost)

    @cached_property
    def levels(self) -> list[Level]:
        found = find_levels(self._costs, self.trend.rule, self._accepted)
        levels = [self._level(runs.start, runs.stop) for runs in found]
        if len(levels) > 1 and len(found[0]) == 1 and 0 not in self._accepted:  # a lone first run may be luck
            levels[:2] = [Level(range(found[1].stop), levels[1].cost)]
        dated: list[Level] = []
        for level in self._with_latest_step(levels):
            if not dated:
                dated.append(level)
            elif level.cost == dated[-1].cost:
                dated[-1] = Level(range(dated[-1].runs.start, level.runs.stop), level.cost)
            else:
                dated[-1:] = self._dated(dated[-1], level)
        return dated

    def _step(self, old: Level, new: Level) -> Step:
        """Describe a step. It is a drift if the runs on its two sides make less than half of it."""
        after = new.runs[:STEP_RUNS]
        shares = [median(self._share(at, old, new) for at in runs) for runs in (old.runs[-STEP_RUNS:], after)]
        stop = old.runs.stop
        if shares[1] - shares[0] < 1 / 2:
            while stop - 1 > old.runs.start and self._share(stop - 1, old, new) > 1 / 8:
                stop -= 1
        return Step(
            cost=self.trend.cost,
            old=old,
            new=new,
            before=[self.point(at) for at in range(old.runs.start, stop)[-LEVEL_RUNS:]],
            after=[self.point(at) for at in after],
            is_gradual=stop < old.runs.stop,
            is_accepted=any(at in new.runs for at in self._accepted),
        )

    def steps(self) -> list[Step]:
        """Every step, the earliest first."""
        return [self._step(old, new) for old, new in pairwise(self.levels)]

    def steps_of_change(self) -> list[Step]:
        """The step that took the benchmark out of its baseline's band for good, and those that followed.

        There is none if it was never inside that band, as when the baseline is newer than the judged run.
        """
        count = len(self._costs)
        if not self._has_moved:  # then the gate is in doubt about the judged run alone
            if count < 2:
                return []
            old, new = self._level(0, count - 1), self._level(count - 1, count)
            return [self._step(old, new)] if old.cost != new.cost else []
        inside = [at for at, level in enumerate(self.levels[:-1]) if not self._is_beyond(level.cost)]
        if not inside:
            return []
        return [self._step(old, new) for old, new in pairwise(self.levels[inside[-1] :])]
