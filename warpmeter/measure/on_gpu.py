"""Whether a function gives a GPU work, and how to sample it if so.

Each finding takes several trials, since a busy host or another process can spoil any one.
"""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from warpmeter.clock import perf_counter
from warpmeter.measure.call import Call
from warpmeter.measure.stopwatch import Overhead, Span, Stopwatch
from warpmeter.measure.timers import Sample, time_on_host
from warpmeter.record.model import HOST_BOUND, SIDE_STREAMS, WAITS
from warpmeter.workload import BadTiming

BATCH = 256  # calls queued at once; far more would fill the driver's queue, and block the host
BATCH_S = 0.016  # and the longest that they may take, on the host or on the device
TRIALS = 3
TRIAL_CALLS = 8
TICK_S = 1.1e-6  # events can be this coarse
KERNEL_S = 4e-7  # no launch takes the device less
WAKE_S = 5e-5  # how late the host may learn that the device has finished
RETRY_BLOCK_S = 0.002  # added to the block at each further trial


def _block_s(host_s: float) -> float:
    """How long to block the device, for the host to do what usually takes it `host_s`."""
    return host_s + min(host_s, 0.25) + 3e-4


@dataclass(frozen=True)
class GpuCall:
    """A function on one GPU, with all that is known of how to time it."""

    call: Call
    watch: Stopwatch
    overhead: Overhead
    launch_s: float  # the host's time for one call
    whole_s: float  # and its time until the device has finished, too
    batch: int  # the most calls in one sample
    waits: bool = False
    side_streams: bool = False
    flush: Callable[[], None] | None = None

    @property
    def alone(self) -> bool:
        """Whether something must be done between any two calls."""
        return bool(self.flush or self.call.setup)

    def _launch(self, count: int) -> object:
        result = self.call.start()
        for _ in range(count - 1):
            del result  # or the next call would need a second output's memory
            if self.side_streams:  # or calls on different streams would overlap
                self.watch.join()
            result = self.call.start()
        return result

    def span(self, count: int, block_s: float, meanwhile: Callable[[], None] = lambda: None) -> Span:
        """Time `count` calls, queued while the device is blocked for `block_s`."""
        self.call.prepare()
        if self.flush:
            self.watch.synchronize()
            self.flush()
        return self.watch.time(partial(self._launch, count), block_s, self.call.wait, meanwhile)

    def has_tail(self, span: Span) -> bool:
        """Whether some stream went on after the default one had finished."""
        slack_s = 2 * TICK_S if self.watch.joins and span.queued else WAKE_S
        return span.tail_s > self.overhead.tail_s + slack_s

    def is_idle(self, span: Span, count: int) -> bool:
        """Whether the device had nothing to do for that many calls."""
        least_s = max(self.overhead.kernel_s, TICK_S) / 2 + (count - 1) * KERNEL_S
        elsewhere = self.watch.joins and self.has_tail(span)
        return span.ahead and span.default_s < self.overhead.default_s + least_s and not elsewhere

    def sample(self, meanwhile: Callable[[], None], count: int) -> Sample:
        """Take one sample of `count` calls. It covers every stream if any but the default one had work."""
        block_s = 0 if self.waits else _block_s(count * self.launch_s)
        span = self.span(count, block_s, meanwhile)
        joined = self.watch.joins and (self.side_streams or self.has_tail(span))
        host_s = 0 if self.waits or self.call.wait else span.host_s
        return Sample(count, span.all_s if joined else span.default_s, span.clock_mhz, host_s)

    def flags(self, seconds: float) -> list[str]:
        """The function's flags, if a call took the device `seconds`."""
        flags = []
        if self.waits:
            flags.append(WAITS)
        if self.side_streams:
            flags.append(SIDE_STREAMS)
        if not self.waits and self.launch_s > seconds:
            flags.append(HOST_BOUND)
        return flags


def _host_times(call: Call, watches: Sequence[Stopwatch]) -> tuple[float, float]:
    """The host's median time to launch one call, and to see it finished."""
    launches: list[float] = []
    wholes: list[float] = []
    deadline = perf_counter() + 0.05
    while len(wholes) < 2 or (len(wholes) < TRIAL_CALLS and perf_counter() < deadline):
        call.prepare()
        for watch in watches:
            watch.synchronize()
        began = perf_counter()
        result = call.start()
        launches.append(perf_counter() - began)
        if call.wait:
            call.wait(result)
        for watch in watches:
            watch.synchronize()
        wholes.append(perf_counter() - began)
        del result
    return statistics.median_low(launches), statistics.median_low(wholes)


def _escapes(trial: GpuCall) -> bool:
    """Whether work outlasts the default stream, or runs during its block. For drivers that cannot join."""
    bare = replace(trial, call=replace(trial.call, wait=None))
    count = trial.batch
    free = [bare.span(count, 0) for _ in range(TRIALS)]
    if all(map(trial.has_tail, free)):
        return True
    # The least of each, or one stall of the host would excuse work that escaped.
    default_s = min(span.default_s for span in free)
    host_s = min(span.host_s for span in free)
    block_s = _block_s(max(count * trial.whole_s, default_s))
    blocked = (bare.span(count, block_s) for _ in range(TRIALS))
    return all(default_s > host_s + 1.25 * span.default_s + WAKE_S for span in blocked)


def _examine(trial: GpuCall) -> GpuCall | None:
    """Find what the function does on this GPU. None if it neither gives it work nor waits for it."""
    watch = trial.watch
    count = trial.batch
    if not watch.joins and _escapes(trial):
        if trial.call.wait:
            return replace(trial, waits=True)
        raise BadTiming(
            "the function has work on a non-blocking stream, which a driver for CUDA {}.{} cannot time; make "
            "that stream wait for the default one before the work, and the default one for it afterwards, "
            "or use driver 555 or later".format(*watch.cuda_version)
        )
    votes: Counter[str] = Counter()
    spans: list[Span] = []
    host_s = count * trial.whole_s
    # A function that waits outlasts any block. One that is only slow at times does not outlast a longer one.
    while votes["busy"] < 2 and votes["outlasted"] < TRIALS:
        span = trial.span(count, _block_s(host_s) + RETRY_BLOCK_S * votes["outlasted"])
        if trial.is_idle(span, count):
            votes["idle"] += 1
        elif not span.ahead or (trial.call.wait and span.host_s > _block_s(host_s)):
            votes["outlasted"] += 1
        else:
            votes["busy"] += 1
        if votes["idle"] == 2:
            return None
        spans.append(span)
        host_s = max(host_s, span.host_s)
    with_tail = [span for span in spans if trial.has_tail(span)]
    return replace(trial, side_streams=watch.joins and len(with_tail) > len(spans) / 2)


def _largest_batch(found: GpuCall) -> tuple[int, Span] | None:
    """The most calls that the host can queue while the device is blocked, with their span. None for none."""
    count = 1
    if not found.alone:
        device_s = found.span(found.batch, _block_s(found.batch * found.launch_s)).all_s / found.batch
        count = min(BATCH, math.ceil(BATCH_S / max(1.5 * found.launch_s, device_s)))
    while count:
        for attempt in range(TRIALS):
            span = found.span(count, _block_s(count * found.launch_s) + attempt * RETRY_BLOCK_S)
            if span.ahead:
                return count, span
        count //= 4 if count > 4 else 2
    return None


def _overlap(found: GpuCall, batch: Span) -> bool:
    """Whether calls run side by side, as on several streams that the default one waits for."""
    if found.batch == 1 or found.side_streams or found.call.wait:
        return False
    alone_s = min(found.span(1, _block_s(found.launch_s)).default_s for _ in range(TRIALS))
    work_s = alone_s - found.overhead.default_s - 2 * found.overhead.kernel_s
    return batch.default_s / found.batch < 0.8 * work_s


def _with_batch_size(found: GpuCall) -> GpuCall:
    """Find how many calls a sample can hold. If the host cannot queue even one, the function waits."""
    if found.side_streams and not found.alone:
        found = replace(found, launch_s=found.launch_s + time_on_host(found.watch.join))
    largest = None if found.waits else _largest_batch(found)
    if not largest:
        return replace(found, waits=True, batch=1 if found.alone else BATCH)
    count, span = largest
    sized = replace(found, batch=count)
    if not _overlap(sized, span):
        return sized
    found = replace(found, side_streams=True)
    return _with_batch_size(found) if found.watch.joins else replace(found, batch=1)


def locate(call: Call, watches: Sequence[Stopwatch], cold_l2: bool) -> GpuCall | None:
    """Find the one GPU that the function uses, and how to time it there. None if it uses none."""
    if not watches:
        return None
    launch_s, whole_s = _host_times(call, watches)
    count = 1 if call.setup else min(TRIAL_CALLS, math.ceil(BATCH_S / 2 / whole_s))
    used = []
    for watch in watches:
        trial = GpuCall(call, watch, watch.overhead(), launch_s=launch_s, whole_s=whole_s, batch=count)
        if found := _examine(trial):
            used.append(found)
    if not used:
        return None
    if len(used) > 1:
        names = " and ".join(sorted(found.watch.gpu.device for found in used))
        raise BadTiming(
            f"the function uses {names}, and only one can be timed; "
            'for the host\'s time, wait for them inside it and pass device="cpu"'
        )
    (found,) = used
    if cold_l2:
        found = replace(found, flush=found.watch.l2_flush())
    return _with_batch_size(found)
