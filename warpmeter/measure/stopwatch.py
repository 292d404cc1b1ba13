"""Timing work on every stream of one context, with nothing but the driver and NVRTC.

On an idle GPU the first event would fire before Python had enqueued the work. So a kernel holds the GPU until
the host has queued everything and sets a flag, as nvbench's does.
"""

import statistics
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from warpmeter.clock import perf_counter, sleep
from warpmeter.hardware import driver
from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.machine import usable_driver
from warpmeter.hardware.probe import NoGpu, contexts
from warpmeter.kernels._cuda.program import Program, load_bare
from warpmeter.kernels._support.gpu import FILL, HOLD, ONE_THREAD, TIMING, TimingKernel, fill_random, fit
from warpmeter.workload import BadTiming, Unsupported

CONTEXT_EVENTS = (12, 5)  # the first CUDA with cuCtxRecordEvent and cuCtxWaitEvent
LONGEST_KERNEL_S = 0.5  # a card that drives a display ends kernels of 2 s
TICK_S = 1.1e-6  # events can be this coarse: before Hopper they tick every 1,024 ns
OVERHEAD_TRIALS = 16
UNHELD_TRIALS = 5
LAUNCHES_BLOCK = (
    "launches return only once they have run, so the GPU's time cannot be told from the host's. "
    'Unset CUDA_LAUNCH_BLOCKING, or leave the profiler that causes it; for CPU code, pass device="cpu"'
)


@dataclass(frozen=True, kw_only=True)
class Hold:
    """How the GPU is held while work is queued."""

    timeout_s: float  # after which it starts by itself, as it must if the host waits for it
    linger_s: float = 0  # how long other threads then have to add their launches


@dataclass(frozen=True, kw_only=True)
class Span:
    """The device's times for some work, with the cost of the events that take them."""

    default_s: float  # until the default stream had finished
    all_s: float  # until every stream had
    late_s: float  # from then until a lazy result was ready, where the GPU was held
    ahead: bool  # whether the host had queued all of it before the device began
    queued: bool  # and at least the join of the streams, before the default one had finished
    host_s: float  # for the calls
    clock_mhz: float

    @property
    def tail_s(self) -> float:
        return self.all_s - self.default_s


@dataclass(frozen=True)
class Overhead:
    """What the stopwatch shows for no work."""

    default_s: float
    tail_s: float
    noise_s: float  # how much more than these a span of no work can take
    unheld_s: float  # `default_s` without a hold, when it has our own calls to the driver too


def _nothing(*_: object) -> None:
    pass


def _undisturbed_mean(times_s: Sequence[float]) -> float:
    """The mean, which sees between the events' ticks, of the times that nothing interrupted."""
    longest_s = statistics.median(times_s) + TICK_S
    return statistics.fmean(seconds for seconds in times_s if not seconds > longest_s)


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
            self._hold = load_bare(self.gpu, HOLD)
            self._release = driver.HostFlag()
            self._timing = TimingKernel(load_bare(self.gpu, TIMING))
            self._start = driver.Event()
            self._end = driver.Event()  # of the default stream's work
            self._last = driver.Event()  # of all streams' work
            self._ready = driver.Event()  # when a lazy result is
            self._stream = driver.call(
                "cuStreamCreate", driver.api().CUstream_flags.CU_STREAM_NON_BLOCKING.value
            )
            self._joined = driver.call("cuEventCreate", driver.api().CUevent_flags.CU_EVENT_DISABLE_TIMING)

    def synchronize(self) -> None:
        with driver.current(self.context):
            driver.call("cuCtxSynchronize")

    def free_bytes(self) -> int:
        with driver.current(self.context):
            return driver.free_bytes()

    def join(self) -> None:
        """Let no stream go on before all have finished what they hold."""
        with driver.current(self.context):
            driver.call("cuCtxRecordEvent", self.context, self._joined)
            driver.call("cuCtxWaitEvent", self.context, self._joined)

    @cached_property
    def _fill(self) -> Program:
        return load_bare(self.gpu, FILL)

    @cached_property
    def _flush_buffer(self) -> driver.Buffer:
        try:
            return driver.Buffer(fit(self.gpu, 3 * self.gpu.l2_bytes, self.gpu.l2_bytes), np.uint8)
        except Unsupported as reason:
            raise BadTiming(f"emptying L2 {reason}; free some, or pass cold_l2=False") from None

    def flush_l2(self) -> None:
        """Overwrite L2, once all streams have finished. The buffer is kept until `free_flush_buffer`."""
        with driver.current(self.context):
            driver.call("cuCtxSynchronize")
            with suppress(driver.DriverError):  # GPUs before Ampere have no persisting lines
                driver.call("cuCtxResetPersistingL2Cache")
            fill_random(self._fill, self._flush_buffer)

    def free_flush_buffer(self) -> None:
        vars(self).pop("_flush_buffer", None)

    def _begin(self, hold: Hold | None) -> None:
        """Queue the first event. With a `hold`, no stream gets past that until the flag is set."""
        with driver.current(self.context):
            driver.call("cuCtxSynchronize")
            self._release.clear()
            self._timing.open()
            if hold:
                for left_s in np.arange(hold.timeout_s + hold.linger_s, 0, -LONGEST_KERNEL_S):
                    self._hold(ONE_THREAD, self._release, 1e9 * min(left_s, LONGEST_KERNEL_S))
            self._start.record()
            if hold and self.joins:
                driver.call("cuCtxWaitEvent", self.context, self._start.handle)

    def _finish(self, meanwhile: Callable[[], None]) -> tuple[bool, bool]:
        """Queue the last events, and release the GPU. Give a span's `ahead` and `queued`."""
        with driver.current(self.context):
            if self.joins:
                driver.call("cuCtxRecordEvent", self.context, self._joined)
            self._end.record()
            if self.joins:
                # In a stream of its own, or the cost of `_end` would hide short work of other streams.
                driver.call("cuStreamWaitEvent", self._stream, self._joined, 0)
                self._last.record(self._stream)
                driver.call("cuStreamWaitEvent", 0, self._joined, 0)
            ahead = not self._start.reached
            queued = self.joins and not self._end.reached
            self._release.set()
            driver.api().cuStreamQuery(0)  # Windows and WSL hold launches back until something asks
            if not self.joins:  # only the host can wait for all streams, which takes microseconds more
                meanwhile()
                driver.call("cuCtxSynchronize")
                self._last.record()
            self._timing.close()
            if self.joins:
                meanwhile()
        return ahead, queued

    def time(
        self,
        launch: Callable[[], object],
        hold: Hold | None,
        wait: Callable[[object], object] | None = None,
        meanwhile: Callable[[], None] = _nothing,
    ) -> tuple[Span, object]:
        """Time the work of `launch`, and give its result too.

        With a `hold` that is the device's time. Without one it is the caller's, launches included.
        `wait` takes what `launch` returns, and gives the result once that is ready.
        """
        try:
            self._begin(hold)
            began = perf_counter()
            result = launch()
            host_s = perf_counter() - began
            if wait and not hold:
                result = wait(result)
            if hold and hold.linger_s:
                sleep(hold.linger_s)
            ahead, queued = self._finish(meanwhile)
        finally:
            self._release.set()
        late_s = 0.0
        if wait and hold:
            result = wait(result)
            with driver.current(self.context):
                self._ready.record()
                late_s = self._ready.seconds_since(self._last)
        with driver.current(self.context):
            span = Span(
                all_s=self._last.seconds_since(self._start),
                default_s=self._end.seconds_since(self._start),
                late_s=late_s,
                ahead=ahead,
                queued=queued,
                host_s=host_s,
                clock_mhz=self._timing.counters().clock_mhz,
            )
        return span, result

    def overhead(self, hold: Hold) -> Overhead:
        """Measure the stopwatch's own cost. It may grow with the context's streams, so it is not kept."""
        spans = [self.time(_nothing, hold)[0] for _ in range(OVERHEAD_TRIALS)]
        held = [span for span in spans if span.ahead]
        if not held:
            raise BadTiming(LAUNCHES_BLOCK)
        times_s = sorted(span.all_s if self.joins else span.default_s for span in held)
        # Ticks alone keep a span within one tick of the mean. The longest trial may have been interrupted.
        jitter_s = max(times_s[:-1], default=0) - _undisturbed_mean(times_s)
        unheld = [self.time(_nothing, None)[0] for _ in range(UNHELD_TRIALS)]
        return Overhead(
            default_s=_undisturbed_mean([span.default_s for span in held]),
            tail_s=_undisturbed_mean([span.tail_s for span in held]),
            noise_s=min(max(TICK_S, 1.5 * jitter_s), 3 * TICK_S),
            unheld_s=statistics.median(span.default_s for span in unheld),
        )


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
