"""Each result beside its datasheet and its theoretical peak, with the gap split into factors.

measured = datasheet x sm_factor x clock_factor x efficiency
"""

import math

from warpmeter.hardware.devices import Gpu
from warpmeter.record import Result, Run
from warpmeter.reports.analysis.energy import power_w
from warpmeter.reports.analysis.rows import Row
from warpmeter.reports.specs.peak_at_clock import IMPOSSIBLE, PeakAtClock, peak_at_clock
from warpmeter.reports.specs.peaks import GpuSpec, Link, Peak

IMPOSSIBLE_UNCLOCKED = 2.0  # of the peak at the driver's clock, which GPUs boost far past


def spec_of(run: Run, gpu: Gpu) -> GpuSpec:
    """Find what a GPU should do, with the best PCIe link that its copies saw. An idle link slows down."""
    links = []
    for result in run.results:
        if result.device != gpu.device or result.bound.name != "host_link":
            continue
        generation = result.sensors.get("pcie_generation")
        width = result.sensors.get("pcie_width")
        if generation and width:
            links.append(Link(generation, width))
    return GpuSpec(gpu, run.sheets, max(links, default=None))


def row_of(result: Result, spec: GpuSpec | None, theory: Peak | None = None) -> Row:
    """Set a result beside its peak. `theory` is for a bound that no single GPU's `spec` knows."""
    peak = peak_at_clock(result, spec, theory)
    clock_factor = peak.clock_mhz / (peak.theory.datasheet_clock_mhz or math.nan)
    invalid = _is_invalid(result, peak)
    gpu = spec.gpu if spec else None
    return Row(
        result=result,
        bound=peak.bound,
        theory=peak.theory,
        datasheet=peak.datasheet,
        peak=peak.value,
        peak_clock_mhz=peak.clock_mhz,
        sm_factor=math.nan if math.isnan(clock_factor) else peak.theory.sm_factor,
        clock_factor=clock_factor,
        efficiency=result.value / (peak.datasheet * peak.theory.sm_factor * clock_factor),
        invalid=invalid,
        power_w=math.nan if invalid else power_w(result, gpu),
    )


def _is_invalid(result: Result, peak: PeakAtClock) -> bool:
    """Whether a result is no number, or more than the hardware can do."""
    if "invalid" in result.flags or not 0 < result.value < math.inf:
        return True
    # A user's kernel may well use the tensor cores or a cache, which its bound leaves out.
    if result.own or not peak.theory.confirmed:
        return False
    max_share = IMPOSSIBLE_UNCLOCKED if math.isnan(peak.clock_mhz) else IMPOSSIBLE
    return result.value > peak.value * max_share
