"""A clock for each stream, and one for the host, which waiting moves on, and `Plan.call_ns` if given."""

import math
from collections import deque
from dataclasses import dataclass, field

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


class Clocks:
    def __init__(self):
        self.host_ns = START_NS
        self.streams = []
        self.defaults = {}  # each context's default stream
        self.gates = {}  # by context, the time before which none of its work starts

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

    def wait_until(self, at_ns):
        self.host_ns = _latest(self.host_ns, at_ns)

    def make_room(self, stream):
        """Add a launch to the stream's queue. If that is full, the host waits for the oldest."""
        if len(stream.pending) == QUEUE_DEPTH:
            self.wait_until(stream.pending[0])
        stream.pending.append(stream.done_ns)

    def restart(self):
        self.host_ns = START_NS
        self.gates = {}
        for stream in self.streams:
            stream.done_ns = 0
            stream.pending.clear()


def _latest(*times_ns):
    """The latest of these times. NaN, which a synthetic fault can give, is later than any."""
    return math.nan if any(map(math.isnan, times_ns)) else max(times_ns)
