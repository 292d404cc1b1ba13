"""A row of the comparison: pairs of measurements, taken in turns, and the ratio that they give."""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.measure.sampler import best_sampler, sample_in_turn
from warpmeter.measure.stopping import Count
from warpmeter.record import RATES
from warpmeter.stats import median_interval
from warpmeter.workload import Workload

TURN_S = 0.03  # how long either side runs at a time
SETTLE_S = 0.1

Side = Callable[[], float]


class Missing(Exception):
    """The peer cannot run here. The message names it, and says how to install it."""


@dataclass(frozen=True)
class Pairs:
    peer: str
    unit: str
    values: Sequence[tuple[float, float]]  # ours and theirs

    @property
    def ratio(self) -> tuple[float, float, float]:
        """Ours over theirs: the median of the pairs, between the ends of its 95% interval."""
        return median_interval([ours / theirs for ours, theirs in self.values])

    @property
    def medians(self) -> tuple[float, float]:
        ours, theirs = zip(*self.values, strict=True)
        return statistics.median(ours), statistics.median(theirs)


@dataclass(frozen=True)
class Row:
    name: str
    measure: Callable[[int], Pairs]  # takes the number of pairs, and may raise `Missing`
    least: float  # the target for the ratio
    most: float = math.inf

    @property
    def target(self) -> str:
        return (
            f"{self.least:.2f} or more" if self.most == math.inf else f"{self.least:.2f} to {self.most:.2f}"
        )

    def verdict(self, pairs: Pairs) -> str:
        """A row misses only if its whole interval does."""
        low, median, high = pairs.ratio
        if self.least <= median <= self.most:
            return "holds"
        return "within noise" if low <= self.most and high >= self.least else "misses"


def in_turns(ours: Side, theirs: Side, count: int) -> list[tuple[float, float]]:
    """Each side goes first in every other pair, so that a drift favours neither."""
    rounds = sample_in_turn([ours, theirs], Count(count), reorder=list.reverse)
    return [(our_value, their_value) for our_value, their_value in rounds]


@contextmanager
def our_side(
    shapes: Workload | Sequence[Workload], device: Cpu | Gpu, per_cycle: bool = False
) -> Iterator[Side]:
    """One sample of the best shape, as a run takes it: a rate or ns, or the same by the measured clock."""
    with best_sampler([shapes] if isinstance(shapes, Workload) else shapes, device) as sampler:
        sampler.warm_up(TURN_S, SETTLE_S)

        def side() -> float:
            sampler.rewarm()
            sample = sampler.take()
            cost = sampler.seconds_per_unit(sample) * (sample.clock_mhz / 1e3 if per_cycle else 1)
            return 1 / cost if sampler.workload.unit in RATES else cost * 1e9

        yield side
        sampler.check()
