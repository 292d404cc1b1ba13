"""Work that meets the power limit: its burst after a rest, and its samples once the clock has settled."""

import statistics
from time import sleep
from typing import NamedTuple

from warpmeter.measure.sampling import MAX_SAMPLES
from warpmeter.measure.timers import Sample, Timer
from warpmeter.measure.watch import Watch

REST_S, BURST_S = 0.25, 0.04
LEAST_WINDOWS, MOST_WINDOWS = 4, 6
LEAST_SAMPLES = 3  # in a window, so that two give a 95% interval
SETTLED = 0.02  # how well the last two windows' clocks must agree
LONGER = 3  # than a sample of the burst, so that the GPU waits for the host for little of the time


class Settled(NamedTuple):
    burst: list[Sample]
    samples: list[Sample]  # of the last two windows
    steady: bool


def run_for(timer: Timer, iterations: int, seconds: float, least: int = 0) -> list[Sample]:
    """Samples that take that long together, by the device's own time."""
    samples: list[Sample] = []
    while len(samples) < least or (sum(s.seconds for s in samples) < seconds and len(samples) < MAX_SAMPLES):
        samples.append(timer(iterations))
    return samples


def settle(timer: Timer, iterations: int, window_s: float, watch: Watch) -> Settled:
    """The power controller overshoots before it settles, so two early windows that agree prove nothing."""
    sleep(REST_S)
    burst = run_for(timer, iterations, BURST_S, LEAST_SAMPLES)
    longer = iterations * (LONGER if burst[-1].seconds < BURST_S / LEAST_SAMPLES else 1)
    windows: list[list[Sample]] = []
    while True:
        watch.metering = len(windows) >= LEAST_WINDOWS - 2
        watch.sampling = len(windows) >= LEAST_WINDOWS - 1  # by when earlier work's throttle reasons are gone
        windows.append(run_for(timer, longer, window_s, LEAST_SAMPLES))
        if len(windows) >= LEAST_WINDOWS:
            before, last = (statistics.fmean(s.clock_mhz for s in window) for window in windows[-2:])
            steady = abs(last - before) <= SETTLED * last
            if steady or len(windows) == MOST_WINDOWS:
                return Settled(burst, windows[-2] + windows[-1], steady)
