"""The two roofs of a roofline, as measured and as stated: fp32 in GFLOP/s, and DRAM in GB/s."""

import math

from warpmeter.record import Bound
from warpmeter.reports.analysis.headlines import ARITHMETIC, MEMORY, leading
from warpmeter.reports.analysis.rows import Rows, Unmeasured
from warpmeter.reports.format import Estimate


def own_kernels(rows: Rows) -> Rows:
    """Users' benchmarks that declare both their FLOP and their bytes."""
    return rows.keep(lambda row: 0 < row.result.evidence.get("flop_per_byte", 0) < math.inf).where(own=True)


def measured_roofs(device: Rows, sweep: Rows) -> tuple[Estimate, Estimate]:
    """One device's headline results, or where it lacks them the best of its `sweep` over FLOP per byte."""
    peaks, reads = (
        device.everything().where(device=device.device, label=name) for name in (ARITHMETIC, MEMORY)
    )
    if not (sweep or (peaks and reads)):
        raise Unmeasured("roofs")
    gbps = [leading(reads).estimate] if reads else [row.estimate / row["flop_per_byte"] for row in sweep]
    flops = [leading(peaks).estimate] if peaks else [row.estimate for row in sweep]
    return max(flops, key=lambda estimate: estimate.value), max(gbps, key=lambda estimate: estimate.value)


def stated_roofs(gpu: Rows) -> tuple[float, float, str]:
    """The datasheet's, or else the theoretical peaks at the driver's clocks; and which of the two."""
    if gpu.device != "cpu":
        fp32, dram = gpu.spec.peak(Bound("fp32")), gpu.spec.peak(Bound("dram"))
        if fp32.datasheet * dram.datasheet > 0:
            return fp32.datasheet, dram.datasheet, "the datasheet's roofs"
        if fp32.per_mhz * dram.per_mhz * fp32.driver_clock_mhz * dram.driver_clock_mhz > 0:
            return (
                fp32.per_mhz * fp32.driver_clock_mhz,
                dram.per_mhz * dram.driver_clock_mhz,
                "theoretical peaks",
            )
    raise Unmeasured("roofs")
