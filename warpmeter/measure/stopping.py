"""When there are samples enough. A stopping rule is anything with an `is_done`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from warpmeter.clock import perf_counter
from warpmeter.measure.timers import Sample
from warpmeter.stats import relative_width

MAX_SAMPLES = 200

_Taken = TypeVar("_Taken", contravariant=True)


class StoppingRule(Protocol[_Taken]):
    def is_done(self, samples: Sequence[_Taken], elapsed_s: float) -> bool:
        """Whether to stop, with these samples taken and this much of the host's time gone."""


@dataclass(frozen=True)
class Count:
    """Stop after a fixed number of samples."""

    count: int

    def is_done(self, samples: Sequence[object], elapsed_s: float) -> bool:
        return len(samples) >= self.count


@dataclass(frozen=True)
class WallTime:
    """Stop once this much of the host's time has gone."""

    seconds: float
    min_samples: int = 1

    def is_done(self, samples: Sequence[object], elapsed_s: float) -> bool:
        return len(samples) >= self.min_samples and elapsed_s >= self.seconds


@dataclass(frozen=True)
class Deadline:
    """Stop before a sample that would end after this time on the host's clock, but not before the first."""

    at_s: float

    def is_done(self, samples: Sequence[object], elapsed_s: float) -> bool:
        return bool(samples) and perf_counter() + elapsed_s / len(samples) > self.at_s


@dataclass(frozen=True)
class DeviceTime:
    """Stop once the samples add up to this long, by the device's own time."""

    seconds: float
    min_samples: int = 0

    def is_done(self, samples: Sequence[Sample], elapsed_s: float) -> bool:
        if len(samples) < self.min_samples:
            return False
        is_short = sum(sample.seconds for sample in samples) < self.seconds  # and not if a time is NaN
        return not is_short or len(samples) >= MAX_SAMPLES


@dataclass(frozen=True)
class Either:
    """Stop as soon as one of two rules says so."""

    first: StoppingRule[Any]
    second: StoppingRule[Any]

    def is_done(self, samples: Sequence[Any], elapsed_s: float) -> bool:
        return self.first.is_done(samples, elapsed_s) or self.second.is_done(samples, elapsed_s)


def width_of_times(samples: Sequence[Sample]) -> float:
    return relative_width([sample.seconds_each for sample in samples])


@dataclass(frozen=True, kw_only=True)
class Steady:
    """Stop once the median's interval is narrow, or the time has run out."""

    min_samples: int  # six is the fewest that give a 95% interval
    tolerance: float  # the interval's width, as a share of the median
    budget_s: float
    width: Callable[[Sequence[Any]], float] = width_of_times  # finds that share from the samples

    def is_done(self, samples: Sequence[Any], elapsed_s: float) -> bool:
        if len(samples) < self.min_samples:
            return False
        is_wide = self.width(samples) > self.tolerance  # and not if a time is NaN
        return not is_wide or elapsed_s >= self.budget_s or len(samples) >= MAX_SAMPLES
