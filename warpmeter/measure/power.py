"""Measuring a GPU benchmark together with its power, and one that meets the power limit."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from warpmeter.clock import sleep
from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.measure.sampler import SWEEP, Plan, Sampler, best_sampler, sample_until
from warpmeter.measure.stopping import DeviceTime
from warpmeter.measure.timers import Sample
from warpmeter.measure.watch import POWER_LAG_S
from warpmeter.record import Result
from warpmeter.record.model import UNSETTLED
from warpmeter.workload import Workload

REST_S = 0.25
BURST_S = 0.04
WINDOW_S = 0.2
FULL_WINDOW_S = 1.0
MIN_WINDOWS = 4
MAX_WINDOWS = 6
MIN_WINDOW_SAMPLES = 3  # so that two windows give a 95% interval
WINDOW_TOLERANCE = 0.02  # how well the last two windows' clocks must agree
SUSTAINED_SAMPLE_FACTOR = 3  # over a sample of the burst, so that the GPU seldom waits for the host


def add_energy(sampler: Sampler, samples: Sequence[Sample], watts: Sequence[float | None]) -> None:
    """Put these samples' power and rate in the evidence, if each has one of the last `watts`."""
    readings = [reading for reading in watts[-len(samples) :] if reading]
    seconds = statistics.fmean(map(sampler.seconds_per_unit, samples))
    sampler.evidence.pop("energy", None)
    if len(readings) == len(samples) and 0 < seconds < math.inf:
        power_w = round(statistics.fmean(readings), 3)
        sampler.evidence["energy"] = {"power_w": power_w, "rate": float(f"{1 / seconds:.7g}")}


def measure_with_power(
    declared: Result, candidates: Sequence[Workload], device: Cpu | Gpu, plan: Plan
) -> Result:
    """Take the usual samples, and then go on until NVML's lagging power reading is this work's own."""
    with best_sampler(candidates, device) as sampler:
        samples = sampler.run(plan)
        watch = sampler.watch
        if watch.sensors and watch.sensors.power_w():
            watch.reads_state = False
            sampler.take_until(DeviceTime(POWER_LAG_S - sum(sample.seconds for sample in samples)))
            watch.reads_power = True
            metered = sampler.take_until(DeviceTime(POWER_LAG_S, min_samples=1))
            add_energy(sampler, metered, watch.watts)
        sampler.check()
    return sampler.result(declared, samples)


def _clock_has_settled(windows: Sequence[Sequence[Sample]]) -> bool:
    before = statistics.fmean(sample.clock_mhz for sample in windows[-2])
    last = statistics.fmean(sample.clock_mhz for sample in windows[-1])
    return abs(last - before) <= WINDOW_TOLERANCE * last


class SettledClock:
    """A stopping rule for windows of samples: stop once the last two agree on the clock.

    The power controller overshoots before it settles, so two early windows that agree prove nothing.
    """

    def is_done(self, samples: Sequence[Sequence[Sample]], elapsed_s: float) -> bool:
        if len(samples) < MIN_WINDOWS:
            return False
        return _clock_has_settled(samples) or len(samples) >= MAX_WINDOWS


def _take_windows(sampler: Sampler, window_s: float) -> list[list[Sample]]:
    """Sample until the clock settles. Sensors are read once the effects of earlier work have gone."""
    numbers = count(1)

    def take_window() -> list[Sample]:
        number = next(numbers)
        sampler.watch.reads_power = number >= MIN_WINDOWS - 1
        sampler.watch.reads_state = number >= MIN_WINDOWS
        return sampler.take_until(DeviceTime(window_s, MIN_WINDOW_SAMPLES))

    return sample_until(take_window, SettledClock())


def measure_at_power_limit(
    declared: Result, candidates: Sequence[Workload], device: Cpu | Gpu, window_s: float
) -> Result:
    """Take a burst after a rest, and then the result's own samples once the clock has settled."""
    with best_sampler(candidates, device, per_cycle=True) as sampler:
        sampler.warm_up(SWEEP.sample_s, SWEEP.settle_s)
        sleep(REST_S)
        burst = sampler.take_until(DeviceTime(BURST_S, MIN_WINDOW_SAMPLES))
        if burst[-1].seconds < BURST_S / MIN_WINDOW_SAMPLES:
            sampler.iterations *= SUSTAINED_SAMPLE_FACTOR
        windows = _take_windows(sampler, window_s)
        sampler.check()
    samples = windows[-2] + windows[-1]
    burst_s, burst_mhz = sampler.as_stored(burst)
    sampler.evidence["burst"] = {"samples_s": list(burst_s), "clocks_mhz": list(burst_mhz)}
    add_energy(sampler, samples, sampler.watch.watts)
    if not _clock_has_settled(windows):
        declared = replace(declared, flags=(*declared.flags, UNSETTLED))
    return sampler.result(declared, samples, earlier=burst)
