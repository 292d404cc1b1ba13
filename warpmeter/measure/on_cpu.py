"""Sampling a function by the host's clock."""

import time
from collections.abc import Callable

from warpmeter.measure.call import Call
from warpmeter.measure.cpu_team import host_clock_mhz
from warpmeter.measure.timers import Sample
from warpmeter.workload import repeat

SAMPLE_WITH_SETUP_S = 0.01


def sample(call: Call, meanwhile: Callable[[], None], count: int) -> Sample:
    """With a setup each call is timed alone, so one reading of the clock is in its time."""
    seconds, whole, clock = 0.0, call.whole, time.perf_counter
    if call.setup:
        for _ in range(count):
            call.prepare()
            began = clock()
            whole()
            seconds += clock() - began
    else:
        calls, began = repeat(whole), clock()
        calls(count)
        seconds = clock() - began
    return Sample(count, seconds, host_clock_mhz())


def most_calls(call: Call) -> int:
    """In one sample. A slow setup of a quick function would otherwise run for minutes."""
    if not call.setup:
        return 1 << 30
    count, deadline = 0, time.perf_counter() + SAMPLE_WITH_SETUP_S
    while time.perf_counter() < deadline:
        call.prepare()
        call.whole()
        count += 1
    return count
