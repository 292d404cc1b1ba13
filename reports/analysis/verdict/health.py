"""The checks of a GPU that need no speed, and the faults that can explain a low one."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from warpmeter.hardware.devices import Gpu
from warpmeter.record import Result
from warpmeter.reports.analysis.verdict.check import Check, failed, passed
from warpmeter.reports.format import counted, number
from warpmeter.reports.specs.catalog import datasheets_named
from warpmeter.reports.specs.peaks import GpuSpec

MIN_SHARE_OF_DEFAULT_POWER = 0.98
MIN_SHARE_OF_RATED_POWER = 0.88  # stock H100 PCIe boards have 310 W of 350
HOT_C = 75
MAX_BRIEF_SLOWDOWNS = 2  # benchmarks with one sample each of a hardware slowdown


class LikelyCause(NamedTuple):
    """What may have slowed a result."""

    cause: str  # as `Check.cause`
    words: str  # a clause that explains it


def power_lowered(gpu: Gpu) -> bool | None:
    """Whether the power limit is below the default. None where NVML does not say."""
    limit_w = gpu.board.power_limit_w
    default_w = gpu.board.default_power_limit_w
    if not limit_w or not default_w:
        return None
    return limit_w < MIN_SHARE_OF_DEFAULT_POWER * default_w


def underpowered_words(spec: GpuSpec) -> str:
    """Describe a power limit that is well below the model's rating, even if it is the board's default.

    Empty for any other limit.
    """
    limit_w = spec.gpu.board.power_limit_w
    if limit_w and limit_w < MIN_SHARE_OF_RATED_POWER * spec.rated_power_w:
        return f"{number(limit_w)} W, where this model is rated at {number(spec.rated_power_w)} W"
    return ""


def _hottest_c(results: Sequence[Result]) -> float:
    """The highest temperature that was read during these results, or 0."""
    readings_c = []
    for result in results:
        readings_c.append(result.sensors.get("temperature_c"))
        readings_c += result.evidence.get("trace", {}).get("temperature_c", ())
    return max(filter(None, readings_c), default=0)


def _slowdown_samples(result: Result) -> int:
    """Count the samples that named a hardware slowdown. Without that count, each throttled one may have."""
    counted_by_sensors = result.sensors.get("slowdown_samples", result.sensors.get("throttled_samples", 1))
    trace = result.evidence.get("trace", {}).get("throttle", ())
    in_trace = [reasons for reasons in trace if reasons and "hardware_slowdown" in reasons]
    return max(counted_by_sensors, len(in_trace))


def _is_brief_slowdown(result: Result) -> bool:
    """Whether the only throttle, beside the power cap, was one sample of a hardware slowdown on a cool GPU.

    A change of power state can set that bit for a moment, so it is no fault.
    """
    is_only_reason = result.throttle_reasons - {"power_cap"} == {"hardware_slowdown"}
    return is_only_reason and _slowdown_samples(result) <= 1 and _hottest_c([result]) < HOT_C


def _slowed_for_heat(result: Result) -> bool:
    """Whether the GPU slowed itself down. The power brake sets the same bit, and is a fault of its own."""
    reasons = result.throttle_reasons
    if "power_brake" in reasons or _is_brief_slowdown(result):
        return False
    return "thermal" in reasons or "hardware_slowdown" in reasons


def fault(gpu: Gpu, result: Result) -> LikelyCause | None:
    """Find a throttle during this result that a healthy GPU does not have."""
    if "power_brake" in result.throttle_reasons:
        return LikelyCause("power brake", "the power brake was on")
    if _slowed_for_heat(result):
        return LikelyCause("heat", "the GPU slowed itself down, most likely for heat")
    if "power_cap" in result.throttle_reasons and power_lowered(gpu):
        limit_w = gpu.board.power_limit_w or 0
        return LikelyCause("power cap", f"it was capped at a lowered limit of {number(limit_w)} W")
    return None


def contention(gpu: Gpu, result: Result) -> LikelyCause | None:
    """Find a sign that someone else may have had some of the GPU's cycles."""
    if "shared" in result.flags:
        return LikelyCause("shared GPU", "another process was using the GPU")
    if re.search(r"^GRID |-\d+[ABCQ]$", gpu.name):
        return LikelyCause("a slice", "a virtual GPU gets only a share of the card's time")
    return None


def _slice_words(spec: GpuSpec) -> str:
    """Say how this device is less than a whole card. Empty if it is a whole one."""
    gpu = spec.gpu
    card_name, *mig_profile = re.split(r" MIG\b", gpu.name, maxsplit=1)
    datasheets = [spec.datasheet] if spec.datasheet else datasheets_named(card_name)
    card_sms = min((datasheet.sms or 0 for datasheet in datasheets), default=0)
    if gpu.sms < card_sms:
        part = f"{gpu.sms} of the card's {card_sms} SMs"
        return f"A MIG slice, with {part}" if mig_profile or gpu.board.mig else f"Only {part}"
    if mig_profile or (gpu.board.mig and not card_sms):
        return f"A MIG slice, with {counted(gpu.sms, 'SM')}"
    return ""


def _slice_checks(spec: GpuSpec, slice_ordered: bool) -> Iterator[Check]:
    words = _slice_words(spec)
    if not words:
        return
    if slice_ordered:
        yield passed("slice", spec.gpu.device, text=f"{words}, as asked for.")
    else:
        yield failed(
            "slice",
            spec.gpu.device,
            text=f"{words}.",
            cause="a slice",
            measured=words,
            expected="a whole card",
        )


def _power_checks(spec: GpuSpec, results: Sequence[Result]) -> Iterator[Check]:
    device = spec.gpu.device
    board = spec.gpu.board
    if any("power_brake" in result.throttle_reasons for result in results):
        yield failed(
            "power",
            device,
            text="The power brake was on: the machine's power supply asked the GPU to slow down.",
            cause="power brake",
            measured="power brake on",
            expected="off",
        )
        return
    if not board.power_limit_w or not board.default_power_limit_w:
        return
    limit = f"{number(board.power_limit_w)} W"
    default = f"{number(board.default_power_limit_w)} W"
    text = f"The power limit is {limit}, and the default is {default}."
    if power_lowered(spec.gpu):
        measured = f"a limit of {limit}"
        yield failed("power", device, text=text, cause="power cap", measured=measured, expected=default)
    elif words := underpowered_words(spec):
        warning = f"The default power limit is {words}."
        yield Check("power", device, status="warning", text=warning, cause="power cap")
    else:
        yield passed("power", device, text=text)


def _heat_checks(device: str, results: Sequence[Result]) -> Iterator[Check]:
    hottest_c = _hottest_c(results)
    reached = f", at up to {number(hottest_c)} C" if hottest_c else ""
    slowed = [result for result in results if _slowed_for_heat(result)]
    briefly_slowed = [result for result in results if _is_brief_slowdown(result)]
    if len(briefly_slowed) > MAX_BRIEF_SLOWDOWNS:
        slowed += briefly_slowed
    if slowed:
        is_thermal = any("thermal" in result.throttle_reasons for result in slowed)
        kind = "thermal" if is_thermal else "hardware"
        measured = f"{kind} slowdown in {counted(len(slowed), 'benchmark')}{reached}"
        yield failed(
            "heat",
            device,
            text=f"A {measured}.",
            cause="heat",
            measured=measured,
            expected="none",
        )
    elif hottest_c:
        yield passed("heat", device, text=f"No thermal slowdown{reached}.")


def health_checks(spec: GpuSpec, results: Sequence[Result], slice_ordered: bool) -> Iterator[Check]:
    """Check what can be wrong with a GPU however fast it ran. What NVML did not answer gets no check."""
    yield from _slice_checks(spec, slice_ordered)
    yield from _power_checks(spec, results)
    yield from _heat_checks(spec.gpu.device, results)
