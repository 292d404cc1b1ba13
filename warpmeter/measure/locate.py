"""Whether a function gives a GPU work, and how many of its calls can be queued there at once.

Each finding takes several trials, since a busy host or another process can spoil any one.
"""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from warpmeter.clock import perf_counter
from warpmeter.measure.call import Call
from warpmeter.measure.inputs import Arguments
from warpmeter.measure.on_gpu import KERNEL_S, WAKE_S, GpuCall, timeout_s
from warpmeter.measure.peak_memory import peak_bytes
from warpmeter.measure.stopwatch import TICK_S, Hold, Span, Stopwatch
from warpmeter.measure.timers import time_on_host
from warpmeter.workload import BadTiming

BATCH = 256  # calls queued at once; far more would fill the driver's queue, and block the host
BATCH_S = 0.016  # and the longest that they may take, on the host or on the device
TRIALS = 3
TRIAL_CALLS = 8
HOST_TRIALS_S = 0.05
LONG_WAIT_S = 0.1  # for the device, which nothing but the function's own work explains
LATE_S = 1e-3  # a lazy result that is ready this long after the queued work had more work to come


class HostTimes(NamedTuple):
    """What the host sees of one call."""

    launch_s: float
    whole_s: float  # until every GPU has finished
    peak_bytes: int | None  # of the GPU's memory


def host_times(call: Call, watches: Sequence[Stopwatch], most_calls: int = TRIAL_CALLS) -> HostTimes:
    """The host's median time to launch one call, and to see it finished."""
    launches: list[float] = []
    wholes: list[float] = []

    def run(arguments: Arguments) -> object:
        for watch in watches:
            watch.synchronize()
        began = perf_counter()
        result = arguments.bind(call.start)()
        launches.append(perf_counter() - began)
        if call.wait:
            call.wait(result)
        for watch in watches:
            watch.synchronize()
        wholes.append(perf_counter() - began)
        return result

    deadline = perf_counter() + HOST_TRIALS_S
    peak = peak_bytes(partial(run, call.prepare()), watches)
    while len(wholes) < most_calls and perf_counter() < deadline:
        run(call.prepare())
    return HostTimes(statistics.median_low(launches), statistics.median_low(wholes), peak)


def _try(trial: GpuCall, count: int, hold: Hold | None) -> Span:
    span, _ = trial.span([trial.call.prepare() for _ in range(count)], hold)
    return span


def _escapes(trial: GpuCall) -> bool:
    """Whether work outlasts the default stream, or runs while that is held. For drivers that cannot join."""
    bare = replace(trial, call=replace(trial.call, wait=None))
    count = trial.batch
    free = [_try(bare, count, None) for _ in range(TRIALS)]
    if all(map(trial.has_tail, free)):
        return True
    # The least of each, or one stall of the host would excuse work that escaped.
    default_s = min(span.default_s for span in free)
    host_s = min(span.host_s for span in free)
    hold = replace(trial.hold(count), linger_s=2 * max(count * trial.whole_s, default_s))
    held = (_try(bare, count, hold) for _ in range(TRIALS))
    return all(default_s > host_s + 1.25 * span.default_s + WAKE_S for span in held)


def _vote(trial: GpuCall, span: Span) -> str:
    """What one held span shows: "idle", "busy" or "outlasted"."""
    if not span.ahead:
        return "outlasted"
    if trial.on_all_s(span) <= trial.overhead.noise_s + (trial.batch - 1) * KERNEL_S:
        return "idle"
    return "outlasted" if span.late_s > LATE_S + span.all_s / 4 else "busy"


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
    if trial.whole_s - trial.launch_s > LONG_WAIT_S:
        votes["busy"] += 1
    spans: list[Span] = []
    hold = trial.hold(count)
    # A function that waits outlasts any hold. One that is only slow at times does not outlast a longer one.
    while votes["busy"] < 2 and votes["outlasted"] < TRIALS:
        span = _try(trial, count, hold)
        votes[_vote(trial, span)] += 1
        if votes["idle"] == 2:
            return None
        spans.append(span)
        hold = replace(hold, timeout_s=max(hold.timeout_s, timeout_s(span.host_s)))
    elsewhere = [span for span in spans if trial.has_tail(span) or trial.on_default_s(span) <= TICK_S]
    # JAX has a stream of its own, in which its calls follow each other.
    side_streams = watch.joins and not trial.call.wait and len(elsewhere) > len(spans) / 2
    return replace(trial, side_streams=side_streams, waits=votes["busy"] < 2)


def _queued_span(found: GpuCall, count: int) -> Span | None:
    """A span of that many calls, all queued while the GPU was held. None if the host cannot queue them."""
    spans = (_try(found, count, found.hold(count)) for _ in range(TRIALS))
    return next((span for span in spans if span.ahead), None)


def _overlap(found: GpuCall, batch: Span) -> bool:
    """Whether calls run side by side, as on several streams that the default one waits for."""
    if found.side_streams or found.call.wait:
        return False
    alone_s = min(found.work_s(_try(found, 1, found.hold(1))) for _ in range(TRIALS))
    return found.work_s(batch) / found.batch < 0.8 * alone_s - 4 * TICK_S


def _with_batch_size(found: GpuCall, most_calls: int) -> GpuCall:
    """Find how many calls can be queued between two events, given that one can."""
    if found.side_streams:
        found = replace(found, launch_s=found.launch_s + time_on_host(found.watch.join))
    count = min(most_calls, math.ceil(BATCH_S / max(1.5 * found.launch_s, found.whole_s - found.launch_s)))
    while count > 1 and not (span := _queued_span(found, count)):
        count //= 4 if count > 4 else 2
    sized = replace(found, batch=count)
    if count == 1 or not span or not _overlap(sized, span):
        return sized
    if not found.watch.joins:
        return replace(found, side_streams=True, batch=1)
    return _with_batch_size(replace(found, side_streams=True), most_calls)


def _on_one_gpu(trial: GpuCall) -> GpuCall | None:
    found = _examine(trial)
    if found and found.waits and trial.batch > 1:  # several calls may fill a queue that holds one
        return _examine(replace(trial, batch=1))
    return found


def locate(
    call: Call, watches: Sequence[Stopwatch], times: HostTimes, *, most_calls: int, lingers: bool
) -> GpuCall | None:
    """Find the one GPU that the function uses, and how to time it there. None if it uses none.

    `most_calls` can be prepared at once. With `lingers`, other threads get time to launch their work.
    """
    count = min(most_calls, TRIAL_CALLS, math.ceil(BATCH_S / 2 / times.whole_s))
    used = []
    for watch in watches:
        trial = GpuCall(
            call=call,
            watch=watch,
            overhead=watch.overhead(Hold(timeout_s=timeout_s(0))),
            launch_s=times.launch_s,
            whole_s=times.whole_s,
            batch=count,
            lingers=lingers,
        )
        if found := _on_one_gpu(trial):
            used.append(found)
    if len(used) > 1:
        names = " and ".join(sorted(found.watch.gpu.device for found in used))
        raise BadTiming(
            f"the function uses {names}, and only one can be timed; "
            'for the host\'s time, wait for them inside it and pass device="cpu"'
        )
    return used[0] if used else None


def with_batch_size(found: GpuCall, most_calls: int) -> GpuCall:
    """Let the function have as many calls between two events as it can, up to `most_calls`."""
    if found.waits or most_calls == 1:
        return replace(found, batch=most_calls)
    return _with_batch_size(found, most_calls)
