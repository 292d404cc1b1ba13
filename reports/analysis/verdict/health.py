"""The checks of a GPU that need no speed, and the faults that can explain a low one."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from warpmeter.hardware.devices import Gpu
from warpmeter.record import Result
from warpmeter.reports.analysis.verdict.check import Check
from warpmeter.reports.format import counted, number
from warpmeter.reports.specs.catalog import datasheets_named
from warpmeter.reports.specs.peaks import GpuSpec

LOWERED = 0.98  # of the default power limit
UNDERPOWERED = 0.88  # of the rated power: stock H100 PCIe boards have 310 W of 350
HOT_C = 75
MOST_BLIPS = 2  # benchmarks with one sample each of a hardware slowdown


def power_lowered(gpu: Gpu) -> bool | None:
    """Whether the power limit is below the default; None where NVML does not say."""
    limit_w, default_w = gpu.board.power_limit_w, gpu.board.default_power_limit_w
    return limit_w < LOWERED * default_w if limit_w and default_w else None


def underpowered(spec: GpuSpec) -> str:
    """Words for a power limit well below the model's rating, whatever the board calls its default."""
    limit_w, rated_w = spec.gpu.board.power_limit_w, spec.rated_power_w
    low = limit_w and limit_w < UNDERPOWERED * rated_w
    return f"{number(limit_w or 0)} W, where this model is rated at {number(rated_w)} W" if low else ""


def _hottest_c(results: Sequence[Result]) -> float:
    readings = [result.sensors.get("temperature_c") for result in results]
    readings += [c for result in results for c in result.evidence.get("trace", {}).get("temperature_c", ())]
    return max(filter(None, readings), default=0)


def _is_blip(result: Result) -> bool:
    """A change of power state sets the bit for a hardware slowdown too, for a moment and on a cool GPU."""
    sensors, trace = result.sensors, result.evidence.get("trace", {}).get("throttle", ())
    samples = sensors.get("slowdown_samples", sensors.get("throttled_samples", 1))
    samples = max(samples, sum("hardware_slowdown" in (reasons or ()) for reasons in trace))
    alone = result.throttle_reasons - {"power_cap"} == {"hardware_slowdown"}
    return alone and samples <= 1 and _hottest_c([result]) < HOT_C


def fault(gpu: Gpu, result: Result) -> tuple[str, str] | None:
    """The cause and the words for a throttle that a healthy GPU does not have."""
    reasons = result.throttle_reasons
    if "power_brake" in reasons:
        return "power brake", "the power brake was on"
    if reasons & {"thermal", "hardware_slowdown"} and not _is_blip(result):
        return "heat", "the GPU slowed itself down, most likely for heat"
    if "power_cap" in reasons and power_lowered(gpu):
        return "power cap", f"it was capped at a lowered limit of {number(gpu.board.power_limit_w or 0)} W"
    return None


def contention(gpu: Gpu, result: Result) -> tuple[str, str] | None:
    """The cause and the words, if someone else may have had some of the GPU's cycles."""
    if "shared" in result.flags:
        return "shared GPU", "another process was using the GPU"
    if re.search(r"^GRID |-\d+[ABCQ]$", gpu.name):
        return "a slice", "a virtual GPU gets only a share of the card's time"
    return None


def _slice(spec: GpuSpec) -> str:
    """How this device is less than a whole card, if it is."""
    parent, *profile = re.split(r" MIG\b", (gpu := spec.gpu).name, maxsplit=1)
    sheets = [spec.datasheet] if spec.datasheet else datasheets_named(parent)
    whole = min((sheet.sms or 0 for sheet in sheets), default=0)
    sms = f"{gpu.sms} of the card's {whole} SMs" if gpu.sms < whole else ""
    if profile or (gpu.board.mig and (sms or not whole)):
        return f"A MIG slice, with {sms or counted(gpu.sms, 'SM')}"
    return sms and f"Only {sms}"


def _power(spec: GpuSpec, results: Sequence[Result]) -> Iterator[Check]:
    board, check = spec.gpu.board, partial(Check, "power", spec.gpu.device)
    if any("power_brake" in result.throttle_reasons for result in results):
        text = "The power brake was on: the machine's power supply asked the GPU to slow down."
        yield check("low", text, "power brake", measured="power brake on", expected="off")
    elif board.power_limit_w and board.default_power_limit_w:
        limit_w, default_w = f"{number(board.power_limit_w)} W", f"{number(board.default_power_limit_w)} W"
        text = f"The power limit is {limit_w}, and the default is {default_w}."
        if power_lowered(spec.gpu):
            yield check("low", text, "power cap", measured=f"a limit of {limit_w}", expected=default_w)
        elif low := underpowered(spec):
            yield check("warning", f"The default power limit is {low}.", "power cap")
        else:
            yield check("as expected", text)


def _heat(gpu: Gpu, results: Sequence[Result]) -> Iterator[Check]:
    hottest_c, blips = _hottest_c(results), list(filter(_is_blip, results))
    reached = f", at up to {number(hottest_c)} C" if hottest_c else ""
    hot = [result for result in results if "heat" in (fault(gpu, result) or ())]
    if hot := hot + blips * (len(blips) > MOST_BLIPS):
        kind = "thermal" if any("thermal" in result.throttle_reasons for result in hot) else "hardware"
        seen = f"{kind} slowdown in {counted(len(hot), 'benchmark')}{reached}"
        yield Check("heat", gpu.device, "low", f"A {seen}.", "heat", measured=seen, expected="none")
    elif hottest_c:
        yield Check("heat", gpu.device, "as expected", f"No thermal slowdown{reached}.")


def health(spec: GpuSpec, results: Sequence[Result], slice_wanted: bool) -> Iterator[Check]:
    """What is wrong with a GPU however fast it ran. What NVML did not answer gets no check."""
    device = spec.gpu.device
    if (part := _slice(spec)) and slice_wanted:
        yield Check("slice", device, "as expected", f"{part}, as asked for.")
    elif part:
        yield Check("slice", device, "low", f"{part}.", "a slice", measured=part, expected="a whole card")
    yield from _power(spec, results)
    yield from _heat(spec.gpu, results)
