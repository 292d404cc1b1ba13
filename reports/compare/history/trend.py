"""One benchmark against its own past."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

import numpy as np

from warpmeter.record.snapshot import CYCLES, IS_SHARED, TIME, Point
from warpmeter.reports.compare.change import Change, Direction, cost_of, from_log
from warpmeter.reports.compare.history.past import Past
from warpmeter.reports.compare.history.rules import rule_for
from warpmeter.reports.compare.history.steps import LEVEL_RUNS, STEP_RUNS, Baseline, Rule, fit
from warpmeter.reports.compare.settings import Setting
from warpmeter.reports.format import Estimate

SHORT_HISTORY = 5  # fewer runs than this cannot show their noise
# The least change that counts then: with too few runs for a step, and with enough.
LEAST_AT_FIRST = math.log(1.5)
LEAST_WHILE_SHORT = math.log(1.25)
MAX_OWN_GAP = math.log(1.5)  # the most that the noise within the judged run adds to those


@dataclass(frozen=True, eq=False, kw_only=True)
class Trend:
    """One benchmark's change from its baseline."""

    cost: int  # TIME or CYCLES
    rule: Rule
    past: Past
    now: Sequence[Point]  # one for each time that it was measured
    baseline: Baseline
    least: float  # the least change that a short history shows; 0 in a longer one

    @property
    def limit(self) -> float:
        """How far from the baseline's level a cost must be to count."""
        return max(self.baseline.band, self.least)

    def shift(self, point: Point) -> float:
        """How far a point's cost is above the baseline's level."""
        return point.measurement[self.cost] - self.baseline.level

    def _ratio(self, point: Point) -> Estimate:
        """A point's cost over the baseline's, in the interval of its samples where those are at hand."""
        ratio = from_log(self.shift(point))
        if not point.result:
            return Estimate(ratio, ratio, ratio)
        cost = cost_of(point.result, in_cycles=self.cost == CYCLES)
        return Estimate(ratio * cost.low / cost.value, ratio, ratio * cost.high / cost.value)

    def _did_fastest_samples_move(self, point: Point) -> bool:
        """Whether a point's tenth percentile has moved beyond the floor too, the same way as its median."""
        usual_gap = median(each.measurement.log_median_over_p10 for each in self.usual)
        shift_of_p10 = self.shift(point) - point.measurement.log_median_over_p10 + usual_gap
        return abs(shift_of_p10) > self.rule.floor and shift_of_p10 * self.shift(point) > 0

    def _as_change(self, ratio: Estimate, points: Sequence[Point]) -> Change:
        """Make the change of these points.

        On a host, neighbours can slow half of a run's samples. So there the median needs support: from its
        interval, or from the fastest samples, which neighbours disturb least.
        """
        is_on_host = self.now[0].benchmark.timer != "device"
        margin = 0.0
        if is_on_host and not all(map(self._did_fastest_samples_move, points)):
            margin = from_log(self.rule.floor)
        threshold = from_log(self.limit)
        return Change(ratio=ratio, threshold=threshold, margin=margin, per_cycle=self.cost == CYCLES)

    def direction(self, point: Point) -> Direction:
        """Where one point lies. The band holds the noise already, so a median inside it is within noise."""
        if abs(self.shift(point)) <= self.limit:
            return Direction.WITHIN_NOISE
        return self._as_change(self._ratio(point), [point]).direction

    @cached_property
    def directions(self) -> set[Direction]:
        return {self.direction(point) for point in self.now}

    @cached_property
    def log_ratio(self) -> float:
        """The logarithm of the change: the median over the times that it was measured."""
        return median(self.shift(point) for point in self.now)

    @property
    def change(self) -> Change:
        ratios = [self._ratio(point) for point in self.now]
        value = from_log(self.log_ratio)
        low = min(ratio.low for ratio in ratios)
        high = max(ratio.high for ratio in ratios)
        return self._as_change(Estimate(low, value, high), self.now)

    @cached_property
    def usual(self) -> list[Point]:
        """The latest points of the baseline."""
        return [self.past[index] for index in self.baseline.runs[-LEVEL_RUNS:]]

    def is_newly(self, flag: str) -> bool:
        """Whether every measurement now has a flag that most of the baseline's runs lack."""
        if not all(getattr(point.measurement, flag) for point in self.now):
            return False
        flagged: float = sum(getattr(point.measurement, flag) for point in self.usual)
        return flagged < len(self.usual) / 2


def _drop_contended_runs(past: Past, cost: int) -> Past:
    """Leave out the runs without this cost, and those on a busy device once there are enough others.

    A busy device only adds time, so such a run does count if it beats the last one that had it alone.
    """
    costs = past.measurements[:, cost]
    is_known = ~np.isnan(costs)
    was_alone = past.accepted | (past.measurements[:, IS_SHARED] == 0)
    if was_alone.sum() < SHORT_HISTORY:
        return past.where(is_known)
    last_alone = np.maximum.accumulate(np.arange(len(past)) * was_alone)
    return past.where(is_known & (was_alone | (costs < costs[last_alone])))


def _least_change(now: Sequence[Point], past: Past, setting: Setting) -> float:
    """The least change that counts in a short history. The noise within runs stands in for that between."""
    if len(past) >= SHORT_HISTORY or setting.threshold_percent:
        return 0
    least = LEAST_AT_FIRST if len(past) < STEP_RUNS else LEAST_WHILE_SHORT
    if now[0].benchmark.timer == "device":
        return least
    gaps = [past[index].measurement.log_median_over_p10 for index in range(len(past))]
    # A regression that spares a few samples widens the judged run's own gap, and must not hide in that.
    gaps += [min(point.measurement.log_median_over_p10, MAX_OWN_GAP) for point in now]
    return least + float(np.nanmax([0, *gaps]))


def _strength(trend: Trend) -> tuple[bool, bool, bool, bool, bool, float]:
    """Rank trends by how much they say: a slowdown first, then a speed-up, then the narrower band."""
    directions = trend.directions
    return (
        directions == {Direction.SLOWER},
        Direction.SLOWER in directions,
        directions == {Direction.FASTER},
        Direction.FASTER in directions,
        Direction.UNCLEAR in directions,
        -trend.limit,
    )


def find_trends(now: Sequence[Point], past: Past, setting: Setting, job_size: int) -> list[Trend]:
    """Compare a benchmark in time and in cycles. The trend that says more comes first, and decides."""
    trends = []
    for cost in (TIME, CYCLES):
        if any(math.isnan(point.measurement[cost]) for point in now):
            continue
        known = _drop_contended_runs(past, cost)
        if not known:
            continue
        rule = rule_for(now[0].benchmark, setting, per_cycle=cost == CYCLES, job_size=job_size)
        accepted = set(np.flatnonzero(known.accepted).tolist())
        baseline = fit(known.measurements[:, cost].tolist(), rule, accepted)
        least = _least_change(now, known, setting)
        trends.append(Trend(cost=cost, rule=rule, past=known, now=now, baseline=baseline, least=least))
    return sorted(trends, key=_strength, reverse=True)
