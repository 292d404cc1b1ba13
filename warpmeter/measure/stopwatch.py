"""Timing work on every stream of one context, with nothing but the driver and NVRTC."""

import statistics
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from warpmeter.clock import perf_counter
from warpmeter.hardware import driver
from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.machine import usable_driver
from warpmeter.hardware.probe import NoGpu, contexts
from warpmeter.kernels._cuda.program import Program, load_bare
from warpmeter.kernels._support.gpu import BLOCKING, FILL, ONE_THREAD, TIMING, TimingKernel, fill_random, fit
from warpmeter.workload import MIB, BadTiming

CONTEXT_EVENTS = (12, 5)  # the first CUDA with cuCtxRecordEvent and cuCtxWaitEvent
LONGEST_KERNEL_S = 0.5  # a card that drives a display ends kernels of 2 s
EMPTY_BLOCK_S = 5e-4
OVERHEAD_TRIALS = 7


@dataclass(frozen=True)
class Span:
    """The device's times for some work."""

    default_s: float  # until the default stream had finished
    all_s: float  # until every stream had
    ahead: bool  # whether the host had queued all of it before the device began
    queued: bool  # and at least the join of the streams, before the default one had finished
    host_s: float  # for the calls, and any wait for their result
    clock_mhz: float

    @property
    def tail_s(self) -> float:
        return self.all_s - self.default_s


@dataclass(frozen=True)
class Overhead:
    """What the stopwatch shows for no work, and what an empty kernel adds."""

    default_s: float
    tail_s: float
    kernel_s: float


def _nothing(*_: object) -> None:
    pass


class Stopwatch:
    """Times work on all streams of one context.

    Its calls push the context and pop it again, so the user's code runs with its own current device.
    """

    def __init__(self, context: int) -> None:
        found = usable_driver(suite=False)
        self.context = context
        self.cuda_version = found.cuda_version
        self.joins = found.cuda_version >= CONTEXT_EVENTS and hasattr(driver.api(), "cuCtxRecordEvent")
        with driver.current(context):
            self.gpu = Gpu(**found.gpus[int(driver.call("cuCtxGetDevice"))])
            self._blocking = load_bare(self.gpu, BLOCKING)
            self._timing = TimingKernel(load_bare(self.gpu, TIMING))
            self._start = driver.Event()
            self._end = driver.Event()  # of the default stream's work
            self._last = driver.Event()  # of all streams' work
            self._joined = driver.call("cuEventCreate", driver.api().CUevent_flags.CU_EVENT_DISABLE_TIMING)

    def synchronize(self) -> None:
        with driver.current(self.context):
            driver.call("cuCtxSynchronize")

    def join(self) -> None:
        """Let no stream go on before all have finished what they hold."""
        with driver.current(self.context):
            driver.call("cuCtxRecordEvent", self.context, self._joined)
            driver.call("cuCtxWaitEvent", self.context, self._joined)

    @cached_property
    def _fill(self) -> Program:
        return load_bare(self.gpu, FILL)

    def l2_flush(self) -> Callable[[], None]:
        """A call that overwrites L2. Its buffer lives as long as it does."""
        with driver.current(self.context):
            fill = self._fill
            buffer = driver.Buffer(fit(self.gpu, 3 * self.gpu.l2_bytes, MIB), np.uint8)

        def flush() -> None:
            with driver.current(self.context):
                with suppress(driver.DriverError):  # GPUs before Ampere have no persisting lines
                    driver.call("cuCtxResetPersistingL2Cache")
                fill_random(fill, buffer)

        return flush

    def time(
        self,
        launch: Callable[[], object],
        block_s: float,
        wait: Callable[[object], None] | None = None,
        meanwhile: Callable[[], None] = _nothing,
    ) -> Span:
        """Keep the device blocked for `block_s`, so that the work of `launch` can be queued before it starts.

        `wait` takes what `launch` returns, and ends when a lazy result is ready.
        """
        self.synchronize()
        with driver.current(self.context):
            self._timing.open()
            for left_s in np.arange(block_s, 0, -LONGEST_KERNEL_S):
                self._blocking(ONE_THREAD, 1e9 * min(left_s, LONGEST_KERNEL_S))
            self._start.record()
            if self.joins:
                driver.call("cuCtxWaitEvent", self.context, self._start.handle)
        began = perf_counter()
        result = launch()
        if wait:
            with driver.current(self.context):
                ahead = not self._start.reached
            wait(result)
        host_s = perf_counter() - began
        with driver.current(self.context):
            self._end.record()
            if not wait:
                ahead = not self._start.reached
            if self.joins:
                driver.call("cuCtxRecordEvent", self.context, self._joined)
                driver.call("cuStreamWaitEvent", 0, self._joined, 0)
            else:  # only the host can wait for all streams, which takes microseconds more
                meanwhile()
                driver.call("cuCtxSynchronize")
            self._last.record()
            queued = not self._end.reached
            self._timing.close()
            driver.api().cuStreamQuery(0)  # Windows and WSL hold launches back until something asks
            if self.joins:
                meanwhile()
            all_s = self._last.seconds_since(self._start)
            default_s = self._end.seconds_since(self._start)
            clock_mhz = self._timing.counters().clock_mhz
        return Span(
            default_s=default_s, all_s=all_s, ahead=ahead, queued=queued, host_s=host_s, clock_mhz=clock_mhz
        )

    def overhead(self) -> Overhead:
        """Measure the stopwatch's own cost. It may grow with the context's streams, so it is not kept."""

        def empty_kernel() -> None:
            with driver.current(self.context):
                self._blocking(ONE_THREAD, 1)

        idle = [self.time(_nothing, EMPTY_BLOCK_S) for _ in range(OVERHEAD_TRIALS)]
        busy = [self.time(empty_kernel, EMPTY_BLOCK_S) for _ in range(OVERHEAD_TRIALS)]
        idle_s = statistics.median(span.default_s for span in idle)
        busy_s = statistics.median(span.default_s for span in busy)
        tail_s = statistics.median(span.tail_s for span in idle)
        return Overhead(default_s=idle_s, tail_s=tail_s, kernel_s=busy_s - idle_s)


@cache
def _stopwatch(context: int, identity: int) -> Stopwatch:
    """The stopwatch of one context. Its handle may be used again for another, and its `identity` is not."""
    return Stopwatch(context)


def stopwatches() -> list[Stopwatch]:
    """A stopwatch for each context of this process."""
    try:
        found = sorted(contexts())
        if found:
            usable_driver(suite=False)
    except NoGpu as reason:
        raise BadTiming(f'this process uses a GPU, but {reason}; for CPU code, pass device="cpu"') from None
    return [_stopwatch(context, int(driver.call("cuCtxGetId", context))) for context in found]
