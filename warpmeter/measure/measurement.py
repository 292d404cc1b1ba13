"""From a workload to a result: tune it, verify it, sample it, and say what to distrust."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.measure import sampling, settling
from warpmeter.measure.timers import Sample, open_timer
from warpmeter.measure.watch import POWER_LAG_S, Watch
from warpmeter.record import RATES, Result, median_interval
from warpmeter.record.model import UNSCHEDULED, UNSETTLED
from warpmeter.workload import CpuWorkload, HostWorkload, Workload

NOISY, AS_SCHEDULED = 0.05, 0.10


def seconds_per_unit(sample: Sample, workload: Workload) -> float:
    """Seconds for a fixed amount of work, whatever the launch was sized to."""
    return (
        sample.seconds
        / (sample.iterations * workload.work_per_iteration)
        * (1e9 if workload.unit in RATES else 1)
    )


def fastest(candidates: Sequence[Workload], device: Cpu | Gpu, per_cycle: bool = False) -> Workload:
    """Try each launch configuration briefly, there and back, so that a rising clock favours none.

    A clock that falls under the power limit would favour the first, so such work is compared `per_cycle`.
    """
    if len(candidates) == 1:
        return candidates[0]
    best = [math.inf] * len(candidates)
    iterations: dict[int, int] = {}
    for index in [*range(len(candidates)), *reversed(range(len(candidates)))]:
        workload = candidates[index]
        with open_timer(workload, device) as timer:
            if index not in iterations:
                iterations[index] = sampling.warm_up(timer, workload, sampling.TRIAL)
            samples = sampling.collect(timer, iterations[index], sampling.TRIAL)
        costs = (seconds_per_unit(s, workload) * (s.clock_mhz if per_cycle else 1) for s in samples)
        best[index] = min(best[index], statistics.median(costs))
    return candidates[best.index(min(best))]


def _series(samples: Sequence[Sample], workload: Workload) -> dict[str, tuple[float, ...]]:
    """As a result stores them."""
    clocks = tuple(round(sample.clock_mhz, 2) for sample in samples if 0 < sample.clock_mhz < math.inf)
    return {
        "samples_s": tuple(float(f"{seconds_per_unit(sample, workload):.7g}") for sample in samples),
        "clocks_mhz": clocks if len(clocks) == len(samples) else (),
    }


def energy(samples: Sequence[Sample], watts: Sequence[float | None], workload: Workload) -> dict[str, Any]:
    """The evidence of these samples' power, from the last readings. Nothing unless each sample has one."""
    read = [each for each in watts[-len(samples) :] if each]
    seconds = statistics.fmean(seconds_per_unit(sample, workload) for sample in samples)
    if len(read) < len(samples) or not 0 < seconds < math.inf:
        return {}
    return {"energy": {"power_w": round(statistics.fmean(read), 3), "rate": float(f"{1 / seconds:.7g}")}}


def to_result(
    declared: Result, workload: Workload, device: Cpu | Gpu, samples: list[Sample], info: dict[str, Any]
) -> Result:
    """`declared` names the benchmark, and `info` add to the workload's evidence."""
    evidence = {**workload.evidence, "trips": samples[0].iterations, **info}
    series = _series(samples, workload)
    seconds = series["samples_s"]
    low, median, high = median_interval(seconds, info.get("rounds", 1))
    cycles = median * statistics.median(series["clocks_mhz"] or [math.nan]) * 1e6
    flags = {
        "invalid": not 0 < median < math.inf or any(map(math.isnan, seconds)),
        "throttled": evidence.get("sensors", {}).get("throttled_samples"),
        "unsteady": not high - low <= NOISY * median,
        "unpinned": isinstance(workload, CpuWorkload) and isinstance(device, Cpu) and not device.can_pin,
        "shrunk": evidence.pop("shrunk", False),
        UNSCHEDULED: abs(cycles / evidence.get("scheduled_cycles", math.nan) - 1) > AS_SCHEDULED,
        "not audited": evidence.get("audit") == [],
    }
    return replace(
        declared,
        unit=workload.unit,
        timer="cpu"
        if isinstance(device, Cpu)
        else "host"
        if isinstance(workload, HostWorkload)
        else "device",
        samples_s=seconds,
        clocks_mhz=series["clocks_mhz"],
        flags=(*declared.flags, *(flag for flag, raised in flags.items() if raised)),
        evidence=evidence,
    )


def measure(
    declared: Result, candidates: Sequence[Workload], device: Cpu | Gpu, rule: sampling.StoppingRule
) -> Result:
    """The result of the fastest candidate. Raises `WrongOutput` rather than time a wrong kernel."""
    workload, watch = fastest(candidates, device, per_cycle=bool(rule.window_s)), Watch(device)
    workload.verify()
    info: dict[str, Any] = {"shapes_tried": len(candidates)} if len(candidates) > 1 else {}
    burst: list[Sample] = []
    with open_timer(workload, device, watch.poll) as timer:
        iterations = sampling.warm_up(timer, workload, rule)
        if rule.window_s:
            burst, samples, steady = settling.settle(timer, iterations, rule.window_s, watch)
            info |= {"burst": {name: list(values) for name, values in _series(burst, workload).items()}}
            info |= energy(samples, watch.watts, workload)
            declared = replace(declared, flags=(*declared.flags, *[UNSETTLED] * (not steady)))
        else:
            watch.sampling = True
            samples = sampling.collect(timer, iterations, rule)
            if rule.reads_power and watch.sensors and watch.sensors.power_w():
                watch.sampling = False
                settling.run_for(timer, iterations, POWER_LAG_S - sum(sample.seconds for sample in samples))
                watch.metering = True
                info |= energy(settling.run_for(timer, iterations, POWER_LAG_S, 1), watch.watts, workload)
        if workload.check:
            workload.check()
    info |= watch.evidence([sample.clock_mhz for sample in burst + samples])
    return to_result(declared, workload, device, samples, info)
