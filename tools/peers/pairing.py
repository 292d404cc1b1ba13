"""A cross-check with a reference tool: pairs of measurements, taken in turn, and the ratio that they give."""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass

from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.measure.sampler import best_sampler, sample_in_turn
from warpmeter.measure.stopping import Count
from warpmeter.record import RATES
from warpmeter.stats import median_interval
from warpmeter.workload import Workload

SAMPLE_S = 0.03  # how long either side runs at a time
SETTLE_S = 0.1

TakeValue = Callable[[], float]


class ToolMissing(Exception):
    """The reference tool cannot run here. The message names it, and says how to install it."""


@dataclass(frozen=True)
class ValuePairs:
    """What warpmeter and a reference tool measured, in the same unit."""

    tool: str
    unit: str
    values: Sequence[tuple[float, float]]  # ours and theirs

    @property
    def ratio(self) -> tuple[float, float, float]:
        """Ours over theirs: the median of the pairs, between the ends of its 95% interval."""
        return median_interval([ours / theirs for ours, theirs in self.values])

    @property
    def medians(self) -> tuple[float, float]:
        """Our median and theirs."""
        ours, theirs = zip(*self.values, strict=True)
        return statistics.median(ours), statistics.median(theirs)


@dataclass(frozen=True)
class CrossCheck:
    """One quantity to measure both ways, and the range in which ours over theirs should lie."""

    name: str
    measure: Callable[[int], ValuePairs]  # takes the number of pairs, and may raise `ToolMissing`
    _: KW_ONLY
    min_ratio: float
    max_ratio: float = math.inf

    @property
    def target(self) -> str:
        """The range in words."""
        if self.max_ratio == math.inf:
            return f"{self.min_ratio:.2f} or more"
        return f"{self.min_ratio:.2f} to {self.max_ratio:.2f}"

    def verdict(self, pairs: ValuePairs) -> str:
        """Hold the pairs' ratio to the target. It misses only if its whole interval does."""
        low, median, high = pairs.ratio
        if self.min_ratio <= median <= self.max_ratio:
            return "holds"
        if low <= self.max_ratio and high >= self.min_ratio:
            return "within noise"
        return "misses"


def take_pairs(ours: TakeValue, theirs: TakeValue, count: int) -> list[tuple[float, float]]:
    """Take `count` pairs of values. Each side goes first in every other pair, so a drift favours neither."""
    rounds = sample_in_turn([ours, theirs], Count(count), reorder=list.reverse)
    return [(our_value, their_value) for our_value, their_value in rounds]


@contextmanager
def sampled(
    candidates: Sequence[Workload], device: Cpu | Gpu, per_cycle: bool = False
) -> Iterator[TakeValue]:
    """Give a function that takes one sample of the fastest candidate, as a run does.

    Its value is the workload's rate, or its time in ns. With `per_cycle` it is work a cycle, or cycles.
    """
    with best_sampler(candidates, device) as sampler:
        sampler.warm_up(SAMPLE_S, SETTLE_S)

        def take_value() -> float:
            sampler.rewarm()
            sample = sampler.take()
            cost = sampler.seconds_per_unit(sample)
            if per_cycle:
                cost *= sample.clock_mhz / 1e3
            return 1 / cost if sampler.workload.unit in RATES else cost * 1e9

        yield take_value
        sampler.check()
