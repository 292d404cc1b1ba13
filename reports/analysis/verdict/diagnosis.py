"""Whether one result is as fast as it should be, and why not. `docs/verdicts.md` explains each threshold."""

import math
from typing import NamedTuple

from warpmeter.reports.analysis.rows import Row
from warpmeter.reports.analysis.verdict.check import Status
from warpmeter.reports.analysis.verdict.health import (
    LikelyCause,
    contention,
    fault,
    power_lowered,
    underpowered_words,
)
from warpmeter.reports.format import number, percent, quantity
from warpmeter.reports.specs.peaks import GpuSpec

# What a kernel of ours must reach of its theoretical peak.
MIN_EFFICIENCY = 0.80
MIN_FP32_EFFICIENCY = 0.90
MIN_INTEGRATED_DRAM_SHARE = 0.65  # of the datasheet, since such a GPU has no theoretical peak
GDDR_ECC_DATA_SHARE = 7 / 8  # of the bus is left for data
TRIAD_SHARE_OF_READ = 0.85  # the triad also writes

# What the clock must reach of the datasheet's. The capped ones hold at the default power limit.
MIN_CLOCK_SHARE = 0.90
MIN_CAPPED_CLOCK_SHARE = 1 / 3
MIN_CAPPED_TENSOR_CLOCK_SHARE = 0.25
MIN_CAPPED_HBM_TENSOR_CLOCK_SHARE = 0.40  # cards with HBM have more power

# What a vendor's library must reach of the datasheet.
MIN_LIBRARY_SHARE = 0.55
MIN_CAPPED_LIBRARY_SHARE = 0.40  # at the default power limit

# What a copy to or from the host should reach of the link, and what it must. A lost generation leaves half.
USUAL_TRANSFER_SHARE = 0.60
MIN_TRANSFER_SHARE = 0.50

UNEXPLAINED = "unexplained"


class SpeedDiagnosis(NamedTuple):
    """The status of one result, with its cause and a clause that explains it."""

    status: Status
    cause: str = ""
    words: str = ""
    pass_mark: str = ""  # what a low result had to reach


def _low(likely: LikelyCause) -> SpeedDiagnosis:
    return SpeedDiagnosis("low", likely.cause, likely.words)


def _diagnose_power_cap(spec: GpuSpec, row: Row, is_tolerable: bool) -> SpeedDiagnosis:
    """Judge a result that a power cap slowed. Many GPUs normally run capped at their default limit."""
    is_tensor = row.bound.startswith("tensor")
    usual_share = MIN_LIBRARY_SHARE * row.result.bound.reach if is_tensor else MIN_CLOCK_SHARE
    low_limit = underpowered_words(spec)
    if low_limit and row.of_datasheet.value < usual_share:
        return SpeedDiagnosis("low", "power cap", f"it was capped at {low_limit}")
    if not is_tolerable:
        words = "it was power-capped, and slowed by more than is normal at the default power limit"
        return SpeedDiagnosis("low", "power cap", words)
    if power_lowered(spec.gpu) is None:
        words = "it was power-capped, and NVML does not give the default limit"
        return SpeedDiagnosis("unknown", "power cap", words)
    return SpeedDiagnosis("as expected", words="it was capped at its default power limit, which is normal")


def _diagnose_throttle(spec: GpuSpec, row: Row, is_tolerable: bool) -> SpeedDiagnosis | None:
    """Explain a shortfall by NVML's reasons for a lowered clock. None if it names no reason.

    `is_tolerable` says whether the shortfall is small enough for the default power limit to explain it.
    """
    reasons = row.result.throttle_reasons
    if likely := fault(spec.gpu, row.result):
        return _low(likely)
    if "power_cap" in reasons:
        return _diagnose_power_cap(spec, row, is_tolerable)
    if reasons & {"application_clocks", "sync_boost"}:
        return SpeedDiagnosis("low", "clock", "the clock is held down by a setting")
    return None


def _diagnose_inefficiency(spec: GpuSpec, row: Row) -> SpeedDiagnosis | None:
    """Explain a low share of the peak by contention, a fault or a doubt about the peak. None if none does."""
    if likely := contention(spec.gpu, row.result) or fault(spec.gpu, row.result):
        return _low(likely)
    if spec.architecture and not row.theory.confirmed:
        return SpeedDiagnosis("unknown", words="the peak rate that we assume for this model is unconfirmed")
    if not spec.datasheet and row.bound.startswith(("fp64", "tensor")):
        words = "some models have a reduced rate here, and this one has no datasheet"
        return SpeedDiagnosis("unknown", words=words)
    return None


def _unexplained(least_share: float) -> SpeedDiagnosis:
    words = (
        f"a healthy GPU gives {percent(least_share)} or more, and no sensor reading explains the shortfall"
    )
    return SpeedDiagnosis("low", UNEXPLAINED, words)


def _wanted_clock_mhz(spec: GpuSpec, row: Row) -> float:
    """The clock that this result should reach: its datasheet's, or else the driver's."""
    peak = row.theory
    if math.isnan(peak.datasheet_clock_mhz):
        return spec.boost_mhz if peak.clock == "SM" else peak.driver_clock_mhz
    if peak.clock == "SM" and peak.provenance != "yours" and spec.datasheet and spec.datasheet.boost_mhz:
        return min(
            peak.datasheet_clock_mhz, spec.boost_mhz
        )  # a published value may be out of the GPU's reach
    return peak.datasheet_clock_mhz


def _low_clock_words(spec: GpuSpec, row: Row) -> str:
    """Describe a clock that is well below the wanted one. Empty if it is not, or is unknown."""
    wanted_mhz = _wanted_clock_mhz(spec, row)
    if row.peak_clock_mhz / wanted_mhz < MIN_CLOCK_SHARE:
        name = "memory clock" if row.theory.clock == "memory" else "clock"
        return f"the {name} ran at {number(row.peak_clock_mhz)} MHz instead of {number(wanted_mhz)}"
    return ""


def _least_capped_clock_share(spec: GpuSpec, row: Row) -> float:
    """How far a healthy GPU's clock may fall at its default power limit, as a share of the wanted one."""
    if row.theory.clock != "SM":
        return MIN_CLOCK_SHARE
    if not row.meets_power_limit:
        return MIN_CAPPED_CLOCK_SHARE
    return MIN_CAPPED_HBM_TENSOR_CLOCK_SHARE if spec.memory == "hbm" else MIN_CAPPED_TENSOR_CLOCK_SHARE


def least_efficiency(spec: GpuSpec, row: Row) -> float:
    """The share of its peak that a kernel of ours must reach."""
    if row.bound == "fp32":
        return MIN_FP32_EFFICIENCY
    if row.bound != "dram":
        return MIN_EFFICIENCY
    least = MIN_INTEGRATED_DRAM_SHARE if spec.memory == "integrated" else MIN_EFFICIENCY
    if spec.memory == "gddr" and spec.gpu.ecc:
        least *= GDDR_ECC_DATA_SHARE
    if "trace" in row.result.evidence or row.result.params.get("op") == "triad":
        least *= TRIAD_SHARE_OF_READ
    return least


def _diagnose_clock(spec: GpuSpec, row: Row) -> SpeedDiagnosis:
    """Judge the clock at which a kernel came near its peak."""
    low_clock = _low_clock_words(spec, row)
    if not low_clock:
        return SpeedDiagnosis("as expected")
    wanted_mhz = _wanted_clock_mhz(spec, row)
    capped_share = _least_capped_clock_share(spec, row)
    is_tolerable = row.peak_clock_mhz >= capped_share * wanted_mhz
    if is_tolerable and row.meets_power_limit and "throttle" not in row.result.sensors:
        words = f"{low_clock}: NVML does not say whether the power limit did that"
        return SpeedDiagnosis("unknown", "power cap", words)
    found = _diagnose_throttle(spec, row, is_tolerable) or SpeedDiagnosis(
        "low", "clock", "NVML names no reason"
    )
    least_share = capped_share if found.cause == "power cap" and not is_tolerable else MIN_CLOCK_SHARE
    pass_mark = f"a clock of {number(round(least_share * wanted_mhz))} MHz or more"
    return found._replace(words=f"{low_clock}: {found.words}", pass_mark=pass_mark)


def _diagnose_kernel(spec: GpuSpec, row: Row) -> SpeedDiagnosis:
    """Judge a kernel of ours. It should be near the peak at whatever clock it gets, and that clock high."""
    least = least_efficiency(spec, row)
    shares = (row.of_peak.value, row.efficiency, row.of_datasheet.value)
    share = next(share for share in shares if not math.isnan(share))
    if share >= least * row.result.bound.reach:
        return _diagnose_clock(spec, row)
    pass_mark = quantity(row.result.value / share * least * row.result.bound.reach, row.result.unit)
    found = _diagnose_inefficiency(spec, row) or _unexplained(least)
    return found._replace(pass_mark=f"{pass_mark} or more")


def _diagnose_library(spec: GpuSpec, row: Row) -> SpeedDiagnosis:
    """Judge a vendor's library. Real work draws more power than any GPU is allowed at its boost clock."""
    share = row.of_datasheet.value if row.has_datasheet else row.of_peak.value
    if share >= MIN_LIBRARY_SHARE:
        return SpeedDiagnosis("as expected", words="that is usual for a library on real data")
    if inefficiency := _diagnose_inefficiency(spec, row):
        return inefficiency
    if throttle := _diagnose_throttle(spec, row, is_tolerable=share >= MIN_CAPPED_LIBRARY_SHARE):
        return throttle
    if low_clock := _low_clock_words(spec, row):
        return SpeedDiagnosis("low", "clock", low_clock)
    return _unexplained(MIN_LIBRARY_SHARE)


def _library_pass_mark(row: Row) -> str:
    share = MIN_CAPPED_LIBRARY_SHARE if "power_cap" in row.result.throttle_reasons else MIN_LIBRARY_SHARE
    top = row.datasheet if row.has_datasheet else row.peak
    if row.result.value >= share * top:  # so the power cap was no excuse
        share = MIN_LIBRARY_SHARE
    return f"{quantity(share * top, row.result.unit)} or more"


def _diagnose_transfer(spec: GpuSpec, row: Row) -> SpeedDiagnosis:
    """Judge a copy to or from the host by its share of the link. `host_link.py` judges the link itself."""
    share = row.of_peak.value
    if share >= USUAL_TRANSFER_SHARE:
        return SpeedDiagnosis("as expected")
    status: Status = "warning" if share >= MIN_TRANSFER_SHARE else "low"
    words = "the host's memory, a PCIe switch or a hypervisor may be holding it back"
    likely = contention(spec.gpu, row.result) or LikelyCause("host", words)
    return SpeedDiagnosis(
        status, *likely, f"{quantity(MIN_TRANSFER_SHARE * row.peak, row.result.unit)} or more"
    )


def diagnose(spec: GpuSpec, row: Row) -> SpeedDiagnosis:
    """Judge a row that has a datasheet or a theoretical peak."""
    if row.bound == "host_link":
        return _diagnose_transfer(spec, row)
    if row.result.library:
        return _diagnose_library(spec, row)._replace(pass_mark=_library_pass_mark(row))
    return _diagnose_kernel(spec, row)
