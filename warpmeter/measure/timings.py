"""Timing one function alone, and putting a result as the user gets it."""

import math
from collections.abc import Callable

from warpmeter.measure.function import TimedFunction
from warpmeter.measure.options import Options
from warpmeter.measure.schedule import ALONE, measure_alone
from warpmeter.measure.timing import Timing
from warpmeter.record import RATES, Result
from warpmeter.record.model import HOST_BOUND
from warpmeter.reports.format import Estimate, quantity
from warpmeter.reports.specs.peak_at_clock import PeakAtClock, peak_at_clock, share_of_peak_in_words
from warpmeter.reports.specs.peaks import GpuSpec

UNNAMED = Result(family="", name="", device="cpu", frontend="python")


def _known(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _in_words(result: Result, peak: PeakAtClock) -> str:
    """A result on one line, as `5.4 ms on gpu0, 620 GB/s, 19% of the DRAM peak`."""
    estimate = Estimate(*result.estimate)
    parts = [f"{quantity(Estimate(*result.call_seconds) * 1e9, 'ns')} on {result.device}"]
    if result.unit in RATES:
        parts.append(quantity(estimate, result.unit))
    if peak.is_known:
        share = share_of_peak_in_words(estimate / peak.value, peak.bound)
        if peak.theory.clock == "SM" and result.clocks_mhz:
            share += f" at {Estimate(*result.interval(result.clocks_mhz))} MHz"
        parts.append(share)
    if result.timer == "host":
        parts[0] += " with its launches"
    if "max_error" in result.evidence:
        parts.append(f"error {result.evidence['max_error']:.2g}")
    for flag in result.flags:
        if flag == HOST_BOUND:
            parts.append(f"{flag} ({quantity(result.evidence['launch_s'] * 1e9, 'ns')} to launch)")
        else:
            parts.append(flag)
    return ", ".join(parts)


def timing_of(function: TimedFunction, result: Result) -> Timing:
    """A function's result as the user gets it."""
    peak = peak_at_clock(result, GpuSpec(function.gpu) if function.gpu else None)
    low, seconds, high = result.call_seconds
    has_rate = result.unit in RATES
    evidence = result.evidence
    is_devices = result.timer == "device"
    return Timing(
        seconds=seconds,
        low=low,
        high=high,
        device=result.device,
        flags=result.flags,
        rate=result.value if has_rate else None,
        unit=result.unit if has_rate else None,
        clock_mhz=_known(result.clock_mhz),
        share_of_peak=_known(result.value / peak.value),
        device_seconds=seconds if is_devices else evidence.get("device_s"),
        caller_seconds=evidence["caller_s"] if is_devices else seconds,
        samples=result.call_samples_s,
        first_call_seconds=function.first_call_s,
        peak_memory_bytes=evidence.get("peak_memory_bytes"),
        max_error=evidence.get("max_error"),
        _text=_in_words(result, peak),
    )


def time_alone(function: Callable[..., object], options: Options) -> Timing:
    """Time one function."""
    timed = TimedFunction(function, options)
    result = measure_alone(timed, timed.declare(UNNAMED), ALONE)
    return timing_of(timed, result)
