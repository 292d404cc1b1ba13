"""The two roofs of a roofline, as measured and as stated: fp32 in GFLOP/s, and DRAM in GB/s."""

import math
from collections.abc import Iterable

from warpmeter.record import Bound
from warpmeter.reports.analysis.headlines import ARITHMETIC, MEMORY
from warpmeter.reports.analysis.rows import Rows, Unmeasured
from warpmeter.reports.format import Estimate


def own_kernels(rows: Rows) -> Rows:
    """Users' benchmarks that declare both their FLOP and their bytes."""
    return rows.keep(
        lambda row: 0 < row.result.evidence.get("flop_per_byte", 0) < math.inf and not row.doubt
    ).where(own=True)


def _highest(estimates: Iterable[Estimate]) -> Estimate:
    return max(estimates, key=lambda estimate: estimate.value)


def measured_roofs(device: Rows, sweep: Rows) -> tuple[Estimate, Estimate]:
    """One device's two roofs: the best of its headline results and of its `sweep` over FLOP per byte."""
    all_rows = device.everything().where(device=device.device).without_stand_ins()
    gflops = [row.estimate for row in (*all_rows.where(label=ARITHMETIC), *sweep)]
    gbps = [row.estimate for row in all_rows.where(label=MEMORY)]
    gbps += [row.estimate / row["flop_per_byte"] for row in sweep]
    if not gflops or not gbps:
        raise Unmeasured("roofs")
    return _highest(gflops), _highest(gbps)


def stated_roofs(gpu: Rows) -> tuple[float, float, str]:
    """The datasheet's roofs, or else the theoretical peaks at the driver's clocks, with their name."""
    if gpu.device == "cpu":
        raise Unmeasured("roofs")
    fp32 = gpu.spec.peak(Bound("fp32"))
    dram = gpu.spec.peak(Bound("dram"))
    if fp32.datasheet > 0 and dram.datasheet > 0:
        return fp32.datasheet, dram.datasheet, "the datasheet's roofs"
    peak_gflops = fp32.per_mhz * fp32.driver_clock_mhz
    peak_gbps = dram.per_mhz * dram.driver_clock_mhz
    if peak_gflops > 0 and peak_gbps > 0:
        return peak_gflops, peak_gbps, "theoretical peaks"
    raise Unmeasured("roofs")
