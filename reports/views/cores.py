"""What a CPU's cores are worth: how they scale, and how its two kinds differ."""

from contextlib import suppress

from warpmeter.reports.analysis.rows import Row, Rows, Unmeasured
from warpmeter.reports.format import Estimate, counted, percent

LINEAR_SCALING_SHARE = 0.85  # cores whose speed-up is this share of their number need no remark


def _fp32_rows(rows: Rows) -> Rows:
    """The CPU's rows of fp32 FMAs, from the whole run."""
    return rows.everything().where(device="cpu", family="fma", dtype="fp32")


def one_core(rows: Rows, dtype: str = "fp32") -> Row:
    """The peak measured on one core. All cores over their number is less, where they share or differ."""
    return rows.everything().where(device="cpu", family="fma").get("peak", dtype=dtype, threads=1)


def scaling(rows: Rows) -> Estimate:
    """All cores' fp32 over one's, in cycles, so that a lower clock does not count."""
    on_all = _fp32_rows(rows).get("peak")
    if on_all["threads"] == 1:
        raise Unmeasured("cores")
    return on_all.per_cycle / one_core(rows).per_cycle


def _two_kinds(rows: Rows) -> str:
    """Count the performance and the efficiency cores, and compare their speed if that was measured."""
    cpu = rows.run.cpu
    efficiency_cores = counted(len(cpu.efficiency_cores), "efficiency core")
    performance_cores = counted(len(cpu.cores) - len(cpu.efficiency_cores), "performance core")
    sentence = f"The CPU has {performance_cores} and {efficiency_cores}"
    with suppress(Unmeasured):
        share = _fp32_rows(rows).get("efficiency_core").estimate / one_core(rows).estimate
        sentence += f", each at {percent(share)} of a performance core's fp32"
    return f"{sentence}."


def cores_in_words(rows: Rows) -> list[str]:
    """A sentence on cores that differ or scale badly. Cores that are alike and scale well get none."""
    cpu = rows.run.cpu
    if cpu.efficiency_cores:
        return [_two_kinds(rows)]
    try:
        speed_up = scaling(rows)
    except Unmeasured:
        return []
    count = len(cpu.cores)
    if speed_up.high >= LINEAR_SCALING_SHARE * count:
        return []
    only = f"are only {speed_up} times as fast as one"
    if cpu.virtual:
        return [f"Together the {count} virtual CPUs {only}, so some share a physical core."]
    return [f"Together the CPU's {count} cores {only}, so some share a physical core or are busy."]
