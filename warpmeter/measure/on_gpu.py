"""Timing a batch of calls on a GPU, by the device's time or by the caller's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from warpmeter.measure.call import Call
from warpmeter.measure.inputs import Arguments
from warpmeter.measure.stopwatch import TICK_S, Hold, Overhead, Span, Stopwatch
from warpmeter.measure.timers import Sample
from warpmeter.record.model import HOST_BOUND, SIDE_STREAMS, WAITS

KERNEL_S = 4e-7  # no launch takes the device less
WAKE_S = 5e-5  # how late the host may learn that the device has finished
STALL_S = 0.02  # how long a busy host may keep us from running
THREAD_START_S = 2e-4  # how soon another thread can take up work
LONGEST_LINGER_S = 0.002


def timeout_s(host_s: float) -> float:
    """When to give up on a host that usually takes `host_s` to queue the work, and then sets the flag."""
    return host_s + min(host_s, 0.25) + STALL_S


@dataclass(frozen=True, kw_only=True)
class GpuCall:
    """A function on one GPU, with all that is known of how to time it."""

    call: Call
    watch: Stopwatch
    overhead: Overhead
    launch_s: float  # the host's time for one call
    whole_s: float  # and its time until the device has finished, too
    batch: int  # the most calls between two events
    lingers: bool  # whether another thread may launch some of the work
    waits: bool = False  # whether a call cannot be queued whole, and so has no time of the device
    side_streams: bool = False
    flushes: bool = False  # L2, before each batch

    def hold(self, count: int) -> Hold:
        """How to hold the GPU while `count` calls are queued."""
        linger_s = min(count * self.whole_s + THREAD_START_S, LONGEST_LINGER_S) if self.lingers else 0
        return Hold(timeout_s=timeout_s(count * self.launch_s), linger_s=linger_s)

    def span(
        self, batch: Sequence[Arguments], hold: Hold | None, meanwhile: Callable[[], None] = lambda: None
    ) -> tuple[Span, object]:
        """Time a call for each of these arguments, and give the last one's result too."""
        *earlier, last = (arguments.bind(self.call.start) for arguments in batch)

        def launch() -> object:
            for start in earlier:
                start()
                if self.side_streams:  # or calls on different streams would overlap
                    self.watch.join()
            return last()

        if self.flushes:
            self.watch.flush_l2()
        return self.watch.time(launch, hold, self.call.wait, meanwhile)

    def has_tail(self, span: Span) -> bool:
        """Whether some stream went on after the default one had finished."""
        slack_s = 2 * TICK_S if span.queued else WAKE_S
        return span.tail_s > self.overhead.tail_s + slack_s

    def on_default_s(self, span: Span) -> float:
        """The time of the default stream's work, without the cost of the events."""
        return span.default_s - self.overhead.default_s

    def on_all_s(self, span: Span) -> float:
        """The same for all streams, where the driver can tell."""
        if not self.watch.joins:
            return self.on_default_s(span)
        return span.all_s - self.overhead.default_s - self.overhead.tail_s

    def work_s(self, span: Span) -> float:
        """The time of the work. The default stream's is the more exact, so it stands if no other had any."""
        if self.side_streams or self.call.wait or self.has_tail(span):
            return self.on_all_s(span)
        return self.on_default_s(span)

    def _callers_s(self, span: Span) -> float:
        """The same for a span without a hold. After a wait, our own last steps are in it too."""
        if self.call.wait or (self.waits and not self.has_tail(span)):
            return span.default_s - self.overhead.unheld_s
        return self.work_s(span)

    def time(
        self, batch: Sequence[Arguments], by_caller: bool, meanwhile: Callable[[], None]
    ) -> tuple[Sample, object]:
        """Time a call for each of these arguments, and give the last one's result too."""
        count = len(batch)
        span, result = self.span(batch, None if by_caller else self.hold(count), meanwhile)
        seconds = self._callers_s(span) if by_caller else self.work_s(span)
        seconds = max(seconds, count * KERNEL_S)  # a coarse tick can hide a short kernel
        return Sample(count, seconds, span.clock_mhz, host_s=0 if by_caller else span.host_s), result

    def flags(self, seconds: float, by_caller: bool) -> list[str]:
        """The function's flags, if a call took `seconds`."""
        flags = []
        if self.waits:
            flags.append(WAITS)
        if self.side_streams:
            flags.append(SIDE_STREAMS)
        if not by_caller and self.launch_s > seconds:
            flags.append(HOST_BOUND)
        return flags
