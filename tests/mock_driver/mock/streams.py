"""A clock for each stream, and one for the host, which waiting moves on, and `Plan.call_ns` if given."""

import ctypes
import math
import random
from collections import deque
from dataclasses import dataclass, field

from tests.mock_driver.mock import log, plan

START_NS = 1e9
QUEUE_DEPTH = 1024  # launches that a stream holds before the next one blocks the host


@dataclass(eq=False)
class Stream:
    context: int
    blocking: bool
    done_ns: float = 0  # when its last work ends
    pending: deque = field(default_factory=lambda: deque(maxlen=QUEUE_DEPTH))
    captured: list | None = None
    mode: int = 0
    spoilt: bool = False


@dataclass
class Hold:
    """A kernel that spins until the host sets its flag."""

    flag: ctypes.c_uint32
    timeout_at_ns: float


class Clocks:
    def __init__(self):
        self.host_ns = START_NS
        self.streams = []
        self.defaults = {}  # each context's default stream
        self.gates = {}  # by context, the time before which none of its work starts
        self.holds = []  # that have neither been released nor timed out

    def new(self, context, blocking):
        self.streams.append(Stream(context, blocking))
        return self.streams[-1]

    def default(self, context):
        if context not in self.defaults:
            self.defaults[context] = self.new(context, blocking=True)
        return self.defaults[context]

    def start_ns(self, stream):
        """When new work could start. The default stream and the blocking ones wait for each other."""
        default = self.default(stream.context)
        if stream is default:
            before = [other for other in self.streams if other.context == stream.context and other.blocking]
        else:
            before = [stream, default] if stream.blocking else [stream]
        return _latest(self.host_ns, self.gates.get(stream.context, 0), *(other.done_ns for other in before))

    def done_ns(self, context):
        """When all of a context's work has ended."""
        return _latest(
            self.host_ns, *(stream.done_ns for stream in self.streams if stream.context == context)
        )

    def gate(self, context, at_ns):
        self.gates[context] = max(self.gates.get(context, 0), at_ns)

    def note_hold(self, flag_address, timeout_at_ns):
        self.holds.append(Hold(ctypes.c_uint32.from_address(flag_address), timeout_at_ns))

    def notice_releases(self):
        """End the holds whose flag is set.

        The work behind one already has its times, so the host is taken to have set it at the last moment.
        """
        for hold in self.holds:
            if hold.flag.value:
                self.host_ns = _latest(self.host_ns, hold.timeout_at_ns)
        self.holds = [hold for hold in self.holds if not hold.flag.value]

    def wait_until(self, at_ns):
        """Let the host wait for the device. If it waits behind a hold, that is logged as a "timeout"."""
        self.notice_releases()
        if any(hold.timeout_at_ns <= at_ns for hold in self.holds):
            log("timeout", "the host waited behind a kernel that waits for the host")
            self.holds = [hold for hold in self.holds if hold.timeout_at_ns > at_ns]
        if not at_ns <= self.host_ns:
            self.host_ns = _latest(self.host_ns, at_ns) + plan().wake_ns

    def in_whole_ticks(self, began_ns, ended_ns):
        """The time between two events, by a clock that ticks. The first falls anywhere within a tick."""
        tick_ns = plan().event_tick_ns
        if not tick_ns:
            return ended_ns - began_ns
        phase_ns = random.Random(began_ns).uniform(0, tick_ns)
        return (ended_ns - began_ns + phase_ns) // tick_ns * tick_ns

    def make_room(self, stream):
        """Add a launch to the stream's queue. If that is full, the host waits for the oldest."""
        if len(stream.pending) == QUEUE_DEPTH:
            self.wait_until(stream.pending[0])
        stream.pending.append(stream.done_ns)

    def restart(self):
        self.host_ns = START_NS
        self.gates = {}
        self.holds = []
        for stream in self.streams:
            stream.done_ns = 0
            stream.pending.clear()


def _latest(*times_ns):
    """The latest of these times. NaN, which a synthetic fault can give, is later than any."""
    return math.nan if any(map(math.isnan, times_ns)) else max(times_ns)
