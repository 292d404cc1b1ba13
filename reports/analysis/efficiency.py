"""Each result beside its datasheet and its theoretical peak, with the gap split into factors.

measured = datasheet x sm_factor x clock_factor x efficiency
"""

import math

from warpmeter.hardware.devices import Gpu
from warpmeter.record import Bound, Result, Run
from warpmeter.reports.analysis.energy import power_w
from warpmeter.reports.analysis.rows import Row
from warpmeter.reports.specs.peaks import GpuSpec, Link, Peak

IMPOSSIBLE = 1.02  # of the peak at the measured clock
IMPOSSIBLE_UNCLOCKED = 2.0  # of the peak at the driver's clock, which GPUs boost far past


def spec_of(run: Run, gpu: Gpu) -> GpuSpec:
    """An idle PCIe link drops to a slower generation, so a copy's best reading is the one under load."""
    copies = [r for r in run.results if (r.device, r.bound.name) == (gpu.device, "host_link")]
    links = [Link(r.sensors.get("pcie_generation") or 0, r.sensors.get("pcie_width") or 0) for r in copies]
    return GpuSpec(gpu, run.sheets, max(filter(all, links), default=None))


def _clock_mhz(result: Result, peak: Peak) -> float:
    """The measured clock that the peak follows; NaN if there is none."""
    if peak.clock == "SM":
        return result.clock_mhz if 0 < result.clock_mhz < math.inf else math.nan
    # Memory does not boost, so the driver's clock holds unless NVML read one that fits the result.
    read = result.sensors.get("memory_clock_mhz") if peak.clock == "memory" else None
    stale = read and read < peak.driver_clock_mhz and result.value > IMPOSSIBLE * peak.per_mhz * read
    return read if read and not stale else peak.driver_clock_mhz


def _against(
    result: Result, spec: GpuSpec | None, bound: Bound, scale: float = 1, peak: Peak | None = None
) -> Row:
    peak = peak or (spec.peak(bound) if spec else Peak())
    clock_mhz, datasheet = _clock_mhz(result, peak), peak.datasheet * scale
    unclocked, clock_factor = math.isnan(clock_mhz), clock_mhz / (peak.datasheet_clock_mhz or math.nan)
    limit = peak.per_mhz * (peak.driver_clock_mhz if unclocked else clock_mhz) * scale
    beyond = result.value > limit * (IMPOSSIBLE_UNCLOCKED if unclocked else IMPOSSIBLE)
    unusable = "invalid" in result.flags or not 0 < result.value < math.inf
    # A user's kernel may well use the tensor cores or a cache, which its bound leaves out.
    invalid = unusable or (beyond and peak.confirmed and not result.own)
    return Row(
        result=result,
        bound=bound.name,
        theory=peak,
        datasheet=datasheet,
        peak=limit,
        peak_clock_mhz=clock_mhz,
        sm_factor=math.nan if math.isnan(clock_factor) else peak.sm_factor,
        clock_factor=clock_factor,
        efficiency=result.value / (datasheet * peak.sm_factor * clock_factor),
        invalid=invalid,
        power_w=math.nan if invalid else power_w(result, spec.gpu if spec else None),
    )


def row_of(result: Result, spec: GpuSpec | None, peak: Peak | None = None) -> Row:
    """The bound "roofline" is arithmetic or DRAM, whichever allows less at the kernel's FLOP per byte."""
    if result.bound.name != "roofline":
        return _against(result, spec, result.bound, peak=peak)
    flop_per_byte = result.evidence.get("flop_per_byte") or math.nan
    arithmetic = Bound(result.bound.arithmetic or "fp32")
    rows = _against(result, spec, arithmetic), _against(result, spec, Bound("dram"), flop_per_byte)
    return min(rows, key=lambda row: row.peak if row.has_peak else row.datasheet)
