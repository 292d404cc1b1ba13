"""The statistics that results and comparisons are made of."""

import math
import statistics
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

TRIMMED_SHARE = 0.2  # of the values at each end


@cache
def _interval_rank(count: int) -> int:
    """How many of `count` ordered values can go from each end, and leave a 95% interval of the median."""
    tail = 0
    term = 1
    for rank in range(count):
        tail += term
        if tail * 40 > 1 << count:
            return max(rank - 1, 0)
        term = term * (count - rank) // (rank + 1)
    return 0


def median_of_ordered(ordered: Sequence[float]) -> float:
    """The median of values that are already sorted."""
    middle = len(ordered) // 2
    if len(ordered) % 2:
        return ordered[middle]
    return (ordered[middle - 1] + ordered[middle]) / 2


def median_interval(values: Sequence[float], rounds: int = 1) -> tuple[float, float, float]:
    """Give low, median and high, where the ends are order statistics that hold the median 95% of the time.

    This is the sign test's interval, as in `scipy.stats.quantile_test`, and assumes no distribution.
    If the values came in equal `rounds`, those of one round share their noise. The interval then also covers
    that of the rounds' own medians.
    """
    ordered = sorted(values)
    rank = _interval_rank(len(ordered))
    low = ordered[rank]
    high = ordered[-1 - rank]
    if 1 < rounds <= len(values):
        size = len(values) // rounds
        medians = [statistics.median(values[start : start + size]) for start in range(0, rounds * size, size)]
        lowest, _, highest = median_interval(medians)
        low = min(low, lowest)
        high = max(high, highest)
    return low, median_of_ordered(ordered), high


def relative_width(values: Sequence[float]) -> float:
    """The width of the median's interval, as a share of the median."""
    low, median, high = median_interval(values)
    return (high - low) / median if median > 0 else math.inf


class TrimmedMean(NamedTuple):
    """A 20% trimmed mean with its standard error, after Yuen (Biometrika 61, 1974)."""

    value: float
    error: float
    degrees_of_freedom: int

    @classmethod
    def of(cls, values: Sequence[float]) -> "TrimmedMean":
        cut = int(TRIMMED_SHARE * len(values))
        kept = sorted(values)[cut : len(values) - cut]
        if len(kept) < 2:
            return cls(kept[0], math.inf, 1)
        winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
        squares = statistics.variance(winsorized) * (len(values) - 1)
        error = math.sqrt(squares / (len(kept) * (len(kept) - 1)))
        return cls(statistics.fmean(kept), error, len(kept) - 1)

    def half_width(self, tail: float = 0.025) -> float:
        """How far the interval reaches each way, if it leaves out `tail` on either side."""
        from scipy.special import stdtrit

        return -float(stdtrit(self.degrees_of_freedom, tail)) * self.error
