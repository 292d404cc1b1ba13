"""How long a sample is, and how many to take."""

import math
import time
from dataclasses import dataclass, replace

from warpmeter.measure.timers import Sample, Timer
from warpmeter.record import median_interval
from warpmeter.workload import Workload

SETTLED = 0.005  # the clock has settled when two samples in a row agree this well
MAX_GROWTH = 200  # from one calibrating launch to the next, so that none meets a display's watchdog
MAX_SAMPLES = 200
WINDOW_S, FULL_WINDOW_S = 0.2, 1.0


@dataclass(frozen=True)
class StoppingRule:
    sample_s: float
    min_samples: int  # six is the fewest that give a 95% interval
    tolerance: float  # stop once the interval is this narrow, as a share of the median
    budget_s: float  # or once this much time has gone
    settle_s: float  # wait at most this long for the clock to settle
    window_s: float = 0  # in place of the tolerance and the budget: a burst, and then windows this long
    reads_power: bool = False
    rounds: int = 0  # in place of the tolerance and the budget: this many times `min_samples`, over the run


TRIAL = StoppingRule(0.005, 3, math.inf, 0, 0)
SWEEP = StoppingRule(0.006, 7, 0.02, 0.05, 0.01)
HEADLINE = StoppingRule(0.010, 15, 0.004, 0.3, 0.1)
THOROUGH = StoppingRule(0.015, 21, 0.002, 1.0, 0.3)
CPU_SWEEP = replace(SWEEP, sample_s=0.004, budget_s=0.035)  # there is no launch to outlast
# On a shared host a noisy period lasts seconds, and more samples in a row would all fall into it.
IN_ROUNDS = StoppingRule(0.006, 3, math.inf, 0, 0.01, rounds=12)
THOROUGH_ROUNDS = replace(IN_ROUNDS, sample_s=0.015, rounds=20)


def stopping_rule(mode: str, headline: bool, sustained: bool = False, energy: bool = False) -> StoppingRule:
    if sustained:
        return replace(SWEEP, window_s=FULL_WINDOW_S if mode == "full" else WINDOW_S, reads_power=True)
    return replace((SWEEP, HEADLINE, THOROUGH)[headline + (mode == "full")], reads_power=energy)


def _grown(sample: Sample, workload: Workload, sample_s: float) -> int:
    """The iterations for the next sample: the same, unless this one was too short."""
    if not sample.seconds < 0.85 * sample_s:
        return sample.iterations
    growth = min(sample_s / sample.seconds, MAX_GROWTH) if sample.seconds > 0 else 2
    return min(math.ceil(sample.iterations * growth), workload.max_iterations)


def spread(samples: list[Sample]) -> float:
    """The width of the median's interval, as a share of the median."""
    low, median, high = median_interval([sample.seconds / sample.iterations for sample in samples])
    return (high - low) / median if median > 0 else math.inf


def warm_up(timer: Timer, workload: Workload, rule: StoppingRule) -> int:
    """Grow from one iteration to a sample's length, then go on until the caches and the clock have settled.

    Gives the iterations for a sample. Two samples in a row must be long enough, since one can be interrupted.
    """
    last, deadline = timer(1), math.inf
    done = last.iterations
    while True:
        previous, last = last, timer(_grown(last, workload, rule.sample_s))
        done += last.iterations
        sized = previous.iterations == last.iterations == _grown(last, workload, rule.sample_s)
        if sized and done >= workload.warm_iterations:
            deadline = min(deadline, time.perf_counter() + rule.settle_s)
            if not abs(last.clock_mhz / previous.clock_mhz - 1) > SETTLED or time.perf_counter() >= deadline:
                return last.iterations


def collect(timer: Timer, iterations: int, rule: StoppingRule) -> list[Sample]:
    """Samples until their median is steady, or the budget ends."""
    deadline = time.perf_counter() + rule.budget_s
    samples = [timer(iterations) for _ in range(rule.min_samples)]
    while spread(samples) > rule.tolerance and time.perf_counter() < deadline and len(samples) < MAX_SAMPLES:
        samples.append(timer(iterations))
    return samples
