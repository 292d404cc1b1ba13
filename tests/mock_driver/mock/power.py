"""A card's power: what each kind of work draws, the clock that the limit leaves, and how late NVML tells."""

from collections import deque

# The share of the power limit that each kind of work draws.
DRAWN = {"idle": 0.1, "dram": 0.7, "zeros": 0.8, "tensor": 1.0, "other": 0.6}
BOOST_NS = 1e8  # under tensor work the clock holds for this long,
FALL_NS = 2e8  # then falls over this long,
REST_NS = 2e8  # and recovers after a rest of this long
READING_LAG_NS = 1.5e8
REASON_LAG_NS = 1e9


class Power:
    def __init__(self, card):
        self.card = card
        self.work = deque(maxlen=4096)  # the start, end and kind of the latest work
        self.hot_since_ns = self.hot_until_ns = self.capped_until_ns = -1e18

    def run(self, kind, start_ns, seconds):
        """Record work that takes `seconds` at the full clock. Returns the share of that clock it gets."""
        share = 1
        if kind == "tensor" and self.card.capped_mhz:
            if start_ns - self.hot_until_ns > REST_NS:
                self.hot_since_ns = start_ns
            fallen = min(max(start_ns - self.hot_since_ns - BOOST_NS, 0) / FALL_NS, 1)
            share -= fallen * (1 - self.card.capped_mhz / self.card.held_mhz)
            self.hot_until_ns = start_ns + 1e9 * seconds / share
            if fallen:
                self.capped_until_ns = self.hot_until_ns + REASON_LAG_NS
        if seconds > 1e-5:
            self.work.append((start_ns, start_ns + 1e9 * seconds / share, kind))
        return share

    def watts(self, now_ns):
        """What NVML reads now, which is what the card drew a little earlier."""
        then_ns = now_ns - READING_LAG_NS
        kinds = (kind for start, end, kind in reversed(self.work) if start <= then_ns < end + 1e6)
        return self.card.power_limit_w * DRAWN[next(kinds, "idle")]


_BY_CARD = {}


def of(card):
    return _BY_CARD.setdefault(id(card), Power(card))
