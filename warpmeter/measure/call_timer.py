"""Sampling a user's function where each call is prepared outside the timer, or runs on a GPU."""

import statistics
from collections.abc import Callable, Sequence

from warpmeter.clock import perf_counter
from warpmeter.measure.call import Call
from warpmeter.measure.cpu_team import host_clock_mhz
from warpmeter.measure.inputs import Arguments
from warpmeter.measure.on_gpu import GpuCall
from warpmeter.measure.reference import Reference
from warpmeter.measure.timers import Sample, time_on_host


def _nothing() -> None:
    pass


class CallTimer:
    """Times calls in batches, which on the host are of one call.

    The last call of a sample is checked against any `reference`, as long as checking has taken less time than
    sampling. With `checks_all` it always is, so that the reference too is called a fixed number of times.
    """

    def __init__(
        self, call: Call, on_gpu: GpuCall | None, reference: Reference | None, checks_all: bool
    ) -> None:
        self.call = call
        self.on_gpu = on_gpu
        self.by_caller = not on_gpu or on_gpu.waits  # whether the time is the caller's, and not the device's
        self.checks_samples = False  # which those of a warm-up need not be
        self._reference = reference
        self._checks_all = checks_all
        self._sampling_s = 0.0
        self._checking_s = 0.0

    def _time(
        self, batch: Sequence[Arguments], by_caller: bool, meanwhile: Callable[[], None] = _nothing
    ) -> tuple[Sample, object]:
        """Time a call for each of these arguments. With `inputs`, give the last one's result too."""
        if self.on_gpu:
            return self.on_gpu.time(batch, by_caller, meanwhile)
        (arguments,) = batch
        function = arguments.bind(self.call.whole)
        if not self.call.inputs:
            return Sample(1, time_on_host(function)), None
        began = perf_counter()
        result = function()
        seconds = perf_counter() - began
        return Sample(1, seconds), result

    def time_batch(self, count: int, by_caller: bool, meanwhile: Callable[[], None] = _nothing) -> Sample:
        """Prepare and time one batch."""
        sample, _ = self._time([self.call.prepare() for _ in range(count)], by_caller, meanwhile)
        return sample

    def check(self, batch: Sequence[Arguments], meanwhile: Callable[[], None] = _nothing) -> Sample:
        """Time one batch, and check its last call. An earlier one's output may have been written over."""
        assert self._reference
        check = self._reference.begin(batch[-1])
        sample, result = self._time(batch, self.by_caller, meanwhile)
        self._reference.end(check, result)
        return sample

    def _is_check_due(self) -> bool:
        if not self._reference or not self.checks_samples:
            return False
        return self._checks_all or self._checking_s <= self._sampling_s

    def sample(self, meanwhile: Callable[[], None], count: int) -> Sample:
        """Take one sample of `count` calls."""
        batch = self.on_gpu.batch if self.on_gpu else 1
        last_count = min(count, batch)
        began = perf_counter()
        parts = []
        for left in range(count - last_count, 0, -batch):
            parts.append(self.time_batch(min(left, batch), self.by_caller))
        last_batch = [self.call.prepare() for _ in range(last_count)]
        wall_s = perf_counter() - began
        if self._is_check_due():
            parts.append(self.check(last_batch, meanwhile))
            self._checking_s += perf_counter() - began - wall_s - parts[-1].seconds
            wall_s += parts[-1].seconds
        else:
            parts.append(self._time(last_batch, self.by_caller, meanwhile)[0])
            wall_s = perf_counter() - began
        self._sampling_s += wall_s
        return Sample(
            iterations=count,
            seconds=sum(part.seconds for part in parts),
            clock_mhz=statistics.fmean(part.clock_mhz for part in parts) if self.on_gpu else host_clock_mhz(),
            host_s=sum(part.host_s for part in parts),
            wall_s=wall_s,
        )
