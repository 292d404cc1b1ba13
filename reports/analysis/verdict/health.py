"""The checks of a GPU that need no speed, and the faults that can explain a low one."""

import re
from collections.abc import Iterator, Sequence

from warpmeter.devices import Gpu
from warpmeter.record import Result
from warpmeter.reports.analysis.verdict.check import Check
from warpmeter.reports.format import counted, number
from warpmeter.reports.specs.catalog import datasheets_named
from warpmeter.reports.specs.peaks import GpuSpec

LOWERED = 0.98  # of the default power limit


def power_lowered(gpu: Gpu) -> bool | None:
    """Whether the power limit is below the default; None where NVML does not say."""
    limit_w, default_w = gpu.board.power_limit_w, gpu.board.default_power_limit_w
    return limit_w < LOWERED * default_w if limit_w and default_w else None


def fault(gpu: Gpu, result: Result) -> tuple[str, str] | None:
    """The cause and the words for a throttle that a healthy GPU does not have."""
    reasons = result.throttle_reasons
    if "power_brake" in reasons:
        return "power brake", "the power brake was on"
    if reasons & {"thermal", "hardware_slowdown"}:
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


def health(spec: GpuSpec, results: Sequence[Result], slice_wanted: bool) -> Iterator[Check]:
    """What is wrong with a GPU however fast it ran. What NVML did not answer gets no check."""
    gpu, board = spec.gpu, spec.gpu.board

    def check(name: str, cause: str, text: str) -> Check:
        return Check(name, gpu.device, "low" if cause else "as expected", text, cause)

    if part := _slice(spec):
        yield (
            check("slice", "", f"{part}, as asked for.")
            if slice_wanted
            else check("slice", "a slice", f"{part}.")
        )
    if any("power_brake" in result.throttle_reasons for result in results):
        text = "The power brake was on: the machine's power supply asked the GPU to slow down."
        yield check("power", "power brake", text)
    elif board.power_limit_w and board.default_power_limit_w:
        limit_w, default_w = number(board.power_limit_w), number(board.default_power_limit_w)
        text = f"The power limit is {limit_w} W, and the default is {default_w} W."
        yield check("power", "power cap" if power_lowered(gpu) else "", text)
    readings = [result.sensors.get("temperature_c") for result in results]
    readings += [c for result in results for c in result.evidence.get("trace", {}).get("temperature_c", ())]
    hottest_c = max(filter(None, readings), default=None)
    reached = f", at up to {number(hottest_c)} C" if hottest_c else ""
    if hot := [result for result in results if "heat" in (fault(gpu, result) or ())]:
        kind = "thermal" if any("thermal" in result.throttle_reasons for result in hot) else "hardware"
        yield check("heat", "heat", f"A {kind} slowdown in {counted(len(hot), 'benchmark')}{reached}.")
    elif hottest_c:
        yield check("heat", "", f"No thermal slowdown{reached}.")
    if errors := board.ecc_uncorrected:
        yield check("ecc", "memory errors", f"The memory has had {counted(errors, 'uncorrected ECC error')}.")
    elif errors == 0:
        yield check("ecc", "", "No uncorrected ECC errors.")
