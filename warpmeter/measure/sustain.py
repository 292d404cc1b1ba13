"""Sustained load: one workload for a set time, with a trace of its rate and the sensors."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil

from warpmeter.clock import perf_counter
from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.measure.power import add_energy
from warpmeter.measure.sampler import Sampler, best_sampler, sample_in_turn, sample_until
from warpmeter.measure.stopping import WallTime
from warpmeter.measure.timers import Sample
from warpmeter.record import Result
from warpmeter.workload import Workload

SAMPLE_S = 0.04
BESIDE_S = 0.01  # of DRAM after each sample: the power limit averages over longer than that
MAX_POINTS = 1000
KEEP_EVERY_POINTS = 40
POWERCAP = Path("/sys/class/powercap")


class CpuSensors:
    """The packages' temperature and power, where the system lets an ordinary user read them."""

    def __init__(self) -> None:
        self.last_s = perf_counter()
        self.last_joules = self._joules()

    @staticmethod
    def _joules() -> float:
        """The packages' energy counters, or 0."""
        with suppress(OSError):
            return sum(int(file.read_text()) for file in POWERCAP.glob("intel-rapl:?/energy_uj")) / 1e6
        return 0

    def read(self) -> dict[str, Any]:
        """The temperature now, and the mean power since the last call."""
        now_s = perf_counter()
        joules = self._joules()
        power_w = None
        if 0 < self.last_joules < joules:
            power_w = (joules - self.last_joules) / (now_s - self.last_s)
        self.last_s = now_s
        self.last_joules = joules
        chips = {}
        with suppress(AttributeError, OSError):  # Windows and macOS lack the call, and a container the files
            chips = psutil.sensors_temperatures()
        degrees = [s.current for chip in ("coretemp", "k10temp", "cpu_thermal") for s in chips.get(chip, [])]
        return {"power_w": power_w, "temperature_c": max(degrees, default=None)}


def _mean(samples: Sequence[Sample]) -> Sample:
    seconds = statistics.fmean(sample.seconds for sample in samples)
    clock_mhz = statistics.fmean(sample.clock_mhz for sample in samples)
    return Sample(samples[0].iterations, seconds, clock_mhz)


class Load:
    """A load that is being held, from now on. Its second sampler, if any, streams through DRAM."""

    def __init__(self, declared: Result, samplers: Sequence[Sampler], duration_s: float) -> None:
        self.declared = declared
        self.samplers = samplers
        self.duration_s = duration_s
        self.watch = samplers[0].watch
        self.watch.reads_state = True
        self.watch.reads_power = True
        self.cpu_sensors = CpuSensors()
        self.points: list[Sample] = []
        self.trace: dict[str, list[Any]] = defaultdict(list)
        self.began = perf_counter()

    def take_point(self) -> None:
        """Run for one step of the trace, check the output, and note the mean rate and the sensors."""
        elapsed_s = perf_counter() - self.began
        step_s = max(self.duration_s / MAX_POINTS, min(0.25, self.duration_s / 8))
        self.watch.readings = {}
        self.watch.watts = []
        earlier_polls = len(self.watch.throttles)
        rule = WallTime(min(step_s, self.duration_s - elapsed_s))
        rounds = sample_in_turn([sampler.take for sampler in self.samplers], rule, reorder=list.sort)
        for sampler in self.samplers:
            check = sampler.workload.check or sampler.workload.verify
            check()
        self.points.append(_mean([samples[0] for samples in rounds]))
        if len(self.samplers) > 1:
            seconds = self.samplers[1].seconds_per_unit(_mean([samples[1] for samples in rounds]))
            self.trace["dram_gbps"].append(round(1 / seconds, 3) if 0 < seconds < 1 else None)
        readings = self._readings(elapsed_s)
        polls = self.watch.throttles[earlier_polls:]
        self.trace["time_s"].append(round(perf_counter() - self.began, 3))
        self.trace["power_w"].append(readings.get("power_w"))
        self.trace["temperature_c"].append(readings.get("temperature_c"))
        self.trace["throttle"].append(sorted(set().union(*polls)) if polls else None)

    def _readings(self, elapsed_s: float) -> dict[str, Any]:
        """The device's power and temperature. After a second, NVML's mean power is this load's own too."""
        if not self.watch.sensors:
            return self.cpu_sensors.read()
        power_w = self.watch.watts[-1] if self.watch.watts else None
        if not power_w and elapsed_s > 1:
            power_w = self.watch.sensors.mean_power_w()
        return self.watch.readings | {"power_w": power_w}

    def result(self) -> Result:
        """The result so far. It has no energy if a stream through DRAM had a part in the power."""
        sampler = self.samplers[0]
        sampler.evidence["trace"] = dict(self.trace)
        if len(self.samplers) == 1:
            last_quarter = self.points[len(self.points) * 3 // 4 :]
            add_energy(sampler, last_quarter, self.trace["power_w"])
        return sampler.result(self.declared, self.points)


def sustain(
    declared: Result,
    candidates: Sequence[Workload],
    device: Cpu | Gpu,
    duration_s: float,
    ready: Callable[[], object],
    keep: Callable[[Result], None],
) -> Result:
    """Hold a load for `duration_s` from when `ready` returns.

    `keep` gets the result so far now and then, so that an interrupted run is not lost.
    """
    samplers = [best_sampler(candidates, device)]
    if beside := samplers[0].workload.beside:
        beside.verify()
        samplers.append(Sampler(beside, device, samplers[0].watch))
    with ExitStack() as stack:
        for sampler, sample_s in zip(samplers, (SAMPLE_S, BESIDE_S), strict=False):
            stack.enter_context(sampler)
            sampler.warm_up(sample_s)
        ready()
        load = Load(declared, samplers, duration_s)

        def take_point() -> None:
            load.take_point()
            if len(load.points) % KEEP_EVERY_POINTS == 0:
                keep(load.result())

        sample_until(take_point, WallTime(duration_s))
    return load.result()
