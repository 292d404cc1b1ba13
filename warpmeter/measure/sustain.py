"""Sustained load: one workload for a set time, with a trace of its rate and the sensors."""

import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.measure import sampling
from warpmeter.measure.measurement import energy, fastest, seconds_per_unit, to_result
from warpmeter.measure.timers import Sample, open_timer
from warpmeter.measure.watch import Watch
from warpmeter.record import Result
from warpmeter.workload import Workload

SAMPLE_S = 0.04
BESIDE_S = 0.01  # of DRAM after each sample: the power limit averages over longer than that
MAX_POINTS = 1000
POWERCAP = Path("/sys/class/powercap")


class CpuSensors:
    """The packages' temperature and power, where the system lets an ordinary user read them."""

    def __init__(self) -> None:
        self.last = time.perf_counter(), self._joules()

    @staticmethod
    def _joules() -> float | None:
        with suppress(OSError):
            return (
                sum(int(file.read_text()) for file in POWERCAP.glob("intel-rapl:?/energy_uj")) / 1e6 or None
            )
        return None

    def read(self) -> dict[str, Any]:
        (then, before), self.last = self.last, (time.perf_counter(), self._joules())
        now, after = self.last
        chips = {}
        with suppress(AttributeError, OSError):  # Windows and macOS lack the call, and a container the files
            chips = psutil.sensors_temperatures()
        degrees = [s.current for chip in ("coretemp", "k10temp", "cpu_thermal") for s in chips.get(chip, [])]
        return {
            "power_w": (after - before) / (now - then) if before and after and after > before else None,
            "temperature_c": max(degrees, default=None),
        }


def _mean(samples: Sequence[Sample]) -> Sample:
    seconds, clock_mhz = (statistics.fmean(getattr(s, f) for s in samples) for f in ("seconds", "clock_mhz"))
    return Sample(samples[0].iterations, seconds, clock_mhz)


def sustain(
    declared: Result,
    candidates: Sequence[Workload],
    device: Cpu | Gpu,
    duration_s: float,
    ready: Callable[[], None],
    keep: Callable[[Result], None],
) -> Result:
    """Run for `duration_s` from when `ready` returns, checking the output at every point of the trace.

    `keep` gets the result so far now and then, so that an interrupted run is not lost.
    """
    workload, watch, cpu_sensors = fastest(candidates, device), Watch(device), CpuSensors()
    loads = [workload, *filter(None, [beside := workload.beside])]
    for load in loads:
        load.verify()
    step_s = max(duration_s / MAX_POINTS, min(0.25, duration_s / 8))
    points: list[Sample] = []
    trace: dict[str, list[Any]] = {"time_s": [], "power_w": [], "temperature_c": [], "throttle": []}

    def so_far() -> Result:
        info = watch.evidence([point.clock_mhz for point in points]) | {"trace": trace}
        if not beside:  # which would have a part in the power
            info |= energy(points[len(points) * 3 // 4 :], trace["power_w"], workload)
        return to_result(declared, workload, device, points, info)

    with ExitStack() as stack:
        turns = []
        for load, sample_s in zip(loads, (SAMPLE_S, BESIDE_S), strict=False):
            timer = stack.enter_context(open_timer(load, device, watch.poll))
            turns.append(
                partial(timer, sampling.warm_up(timer, load, replace(sampling.TRIAL, sample_s=sample_s)))
            )
        ready()
        began, watch.sampling, watch.metering = time.perf_counter(), True, True
        while (elapsed_s := time.perf_counter() - began) < duration_s:
            watch.readings, watch.watts, polled = {}, [], len(watch.throttles)
            rounds = [[turn() for turn in turns]]
            while time.perf_counter() - began < min(elapsed_s + step_s, duration_s):
                rounds.append([turn() for turn in turns])
            for load in loads:
                (load.check or load.verify)()
            point, *streamed = map(_mean, zip(*rounds, strict=True))
            points.append(point)
            if beside:
                seconds = seconds_per_unit(streamed[0], beside)
                trace.setdefault("dram_gbps", []).append(round(1 / seconds, 3) if 0 < seconds < 1 else None)
            readings = watch.readings | {"power_w": watch.watts[-1]} if watch.watts else cpu_sensors.read()
            if watch.sensors and not readings["power_w"] and elapsed_s > 1:
                readings["power_w"] = watch.sensors.mean_power_w()
            reasons = watch.throttles[polled:]
            trace["time_s"].append(round(time.perf_counter() - began, 3))
            trace["throttle"].append(
                sorted({reason for some in reasons for reason in some}) if reasons else None
            )
            for name in ("power_w", "temperature_c"):
                trace[name].append(readings.get(name))
            if len(points) % 40 == 0:
                keep(so_far())
    return so_far()
