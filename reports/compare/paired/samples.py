"""What the pairs of processes measured.

A process keeps its memory layout, and so its luck, for life. Its samples are therefore no independent
evidence, and each pair gives one ratio.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from warpmeter.record import Result
from warpmeter.record.model import LONG_LAUNCH_S

TINY_S = 1e-12  # stands for a sample in which the timer did not tick


class CallTime(NamedTuple):
    """The times of one call, as the mean over a sample."""

    seconds: float  # on the device that it runs on
    launch_s: float  # that the host takes to launch it on a GPU; 0 where `seconds` includes that


@dataclass
class Ratios:
    """One way to time a call, with an entry for each pair of processes."""

    logs: list[float] = field(default_factory=list)  # of head over base
    base_s: list[float] = field(default_factory=list)

    def add_median(self, base_s: NDArray[np.float64], head_s: NDArray[np.float64]) -> None:
        self.logs.append(float(np.median(np.log(head_s / base_s))))
        self.base_s.append(float(np.median(base_s)))

    def add_total(self, base_s: NDArray[np.float64], head_s: NDArray[np.float64]) -> None:
        self.logs.append(math.log(head_s.sum() / base_s.sum()))
        self.base_s.append(float(base_s.mean()))


@dataclass(eq=False)
class PairedSamples:
    """One benchmark on the two sides. A side that does not have it is None."""

    base: Result | None
    head: Result | None
    on_device: Ratios = field(default_factory=Ratios)  # the median call, by the device's time
    whole: Ratios = field(default_factory=Ratios)  # the median call, by that or the launch if it is longer
    total: Ratios = field(default_factory=Ratios)  # all whole calls together, with the rare slow ones
    base_times: list[CallTime] = field(default_factory=list)  # the medians of each pair
    head_times: list[CallTime] = field(default_factory=list)
    reruns: list["Rerun"] = field(default_factory=list)

    def add(self, rounds: Sequence[Sequence[CallTime]]) -> None:
        """Add one pair's rounds. Each has a sample of the base, and then one of the head."""
        base, head = np.maximum(rounds, TINY_S).swapaxes(0, 1)
        self.on_device.add_median(base[:, 0], head[:, 0])
        # The host launches the next call while the GPU runs this one, so the slower of them sets the pace.
        self.whole.add_median(base.max(axis=1), head.max(axis=1))
        self.total.add_total(base.max(axis=1), head.max(axis=1))
        self.base_times.append(CallTime(*np.median(base, axis=0).tolist()))
        self.head_times.append(CallTime(*np.median(head, axis=0).tolist()))

    @property
    def pairs(self) -> int:
        return len(self.whole.logs)

    @property
    def usual_times(self) -> list[CallTime]:
        """The median times of the base and of the head."""
        sides = (self.base_times, self.head_times)
        return [CallTime(*map(statistics.median, zip(*times, strict=True))) for times in sides if times]

    @property
    def is_host_bound(self) -> bool:
        """Whether the host takes longer to launch it than the GPU to run it, on either side."""
        return any(times.launch_s > times.seconds for times in self.usual_times)

    @property
    def is_mostly_on_host(self) -> bool:
        """Whether it keeps the host far busier than launching does. Then the GPU's time says little."""
        return any(times.launch_s > max(times.seconds, LONG_LAUNCH_S) for times in self.usual_times)

    @property
    def has_unlike_times(self) -> bool:
        """Whether one side has the device's time, and the other only the caller's."""
        return len({times.launch_s > TINY_S for times in self.usual_times}) > 1

    @property
    def named(self) -> Result:
        """The result that gives it its name: the head's, if there is one."""
        found = self.head or self.base
        assert found
        return found

    @property
    def names(self) -> tuple[str, ...]:
        """What the settings may call it."""
        return self.named.id, *self.named.aliases

    def has_status(self, status: str) -> bool:
        """Whether both sides have it, with this status."""
        return bool(self.base and self.head and self.base.status == self.head.status == status)

    @property
    def has_new_version(self) -> bool:
        return bool(self.base and self.head and self.base.version != self.head.version)

    @property
    def is_compared(self) -> bool:
        """Whether it has a ratio, and neither side has failed or skipped it since."""
        return self.has_status("ok") and not self.has_new_version and bool(self.pairs)

    @property
    def has_left_the_gpu(self) -> bool:
        if not self.base or not self.head or not self.is_compared:
            return False
        return self.base.device != "cpu" and self.head.device == "cpu"

    @property
    def log_work_ratio(self) -> float:
        """The logarithm of the work that the head declares over the base's."""
        if not self.base or not self.head or self.base.unit != self.head.unit:
            return 0
        return math.log(self.head.work_per_call / self.base.work_per_call)

    @property
    def takes_reruns(self) -> bool:
        """Whether the base's benchmark ran, and the head neither fails, skips nor redefines it."""
        if not self.base or self.base.status != "ok" or self.has_new_version:
            return False
        return not self.head or self.head.status == "ok"

    @property
    def comparisons(self) -> list["PairedSamples"]:
        """The comparisons that its verdict rests on: of each side's own file, and then its reruns."""
        if not self.takes_reruns:
            return []
        reruns: list[PairedSamples] = [rerun for rerun in self.reruns if rerun.is_compared]
        is_replaced = any(rerun.replaces_own_file for rerun in self.reruns)
        if self.is_compared and (self.has_left_the_gpu or not is_replaced):
            return [self, *reruns]
        return reruns

    @property
    def can_pass(self) -> bool:
        """Whether it means anything if this comparison finds no slowdown."""
        return True


@dataclass(eq=False, kw_only=True)
class Rerun(PairedSamples):
    """The base's version of an edited benchmark, on the base's code and on the head's."""

    restored: frozenset[str]  # the base's files, which replace the head's for it
    file: str = ""  # of the benchmark
    has_helpers: bool = False  # whether those include data and helpers, which may be code under test

    def _files(self, key: str) -> set[str]:
        """A list of files in its evidence on the head."""
        if not self.head or not self.is_compared:
            return set()
        return set(self.head.evidence.get(key, ()))

    @property
    def can_pass(self) -> bool:
        """Whether it runs any code that is still the head's."""
        return bool(
            self._files("files_timed" if self.has_helpers else "files_used") - self.restored - {self.file}
        )

    @property
    def replaces_own_file(self) -> bool:
        """Whether the timed call runs only the head's code. If not, an edited file may be what is timed."""
        timed = self._files("files_timed")
        return not self.has_helpers and bool(timed) and timed.isdisjoint({*self.restored, self.file})
