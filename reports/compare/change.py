"""How much slower or faster something is than its baseline, and whether that counts."""

import math
from dataclasses import dataclass
from enum import StrEnum

from warpmeter.record import Result
from warpmeter.reports.format import Estimate, number, percent


class Direction(StrEnum):
    """What a change shows. The words are those of `comparison.csv`."""

    SLOWER = "slower"
    FASTER = "faster"
    WITHIN_NOISE = "within noise"
    UNCLEAR = "cannot tell"


def cost_of(result: Result, in_cycles: bool = False) -> Estimate:
    """Give a result's cost: the median time, or cycles, for a fixed amount of work, with its interval.

    The judges that sample two sides in turn take the median of each round's ratio instead.
    """
    if in_cycles:
        return Estimate(*result.interval(result.samples_cycles))
    return Estimate(*result.cost)


def from_log(log_ratio: float) -> float:
    """Undo a logarithm. A ratio that no float holds becomes a very large one, and not an error."""
    if math.isinf(log_ratio):
        return math.exp(log_ratio)
    return math.exp(min(log_ratio, 700))


@dataclass(frozen=True, kw_only=True)
class Change:
    """A cost over its baseline's, with the limits that a judge's model of noise has set.

    With a `threshold` of 1.10 and a `margin` of 1.05, a ratio of 1.2 counts as slower if its interval
    begins above 1.05. If it begins at 1.02, the change is unclear.
    """

    ratio: Estimate  # 1.25 is 25% more time
    threshold: float  # which the ratio must pass
    margin: float  # which the nearer end of its interval must pass; 0 if the interval decides nothing
    per_cycle: bool = False  # whether the costs are cycles, and not seconds

    @property
    def direction(self) -> Direction:
        ratio = self.ratio
        if ratio.value > self.threshold and ratio.low > self.margin:
            return Direction.SLOWER
        if ratio.value < 1 / self.threshold and ratio.high * self.margin < 1:
            return Direction.FASTER
        if 1 / self.threshold <= ratio.low and ratio.high <= self.threshold:
            return Direction.WITHIN_NOISE
        return Direction.UNCLEAR

    @property
    def speedup(self) -> Estimate:
        """How many times as fast as the baseline it is."""
        return Estimate(1, 1, 1) / self.ratio

    def __str__(self) -> str:
        """As "35% slower" or "2.5x faster", to two digits."""
        way = Direction.SLOWER if self.ratio.value > 1 else Direction.FASTER
        size = max(self.ratio.value, self.speedup.value)
        if size < 1.0005:
            return "the same"
        if size < 1.995:
            return f"{percent(float(f'{size - 1:.2g}'))} {way}"
        return f"{number(float(f'{size:.2g}'))}x {way}"
