"""The end of a sustained load, which is what the verdict judges."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from warpmeter.record import Bound
from warpmeter.reports.analysis.efficiency import row_of
from warpmeter.reports.analysis.rows import Row
from warpmeter.reports.specs.peaks import GpuSpec

_T = TypeVar("_T")


def _last_quarter(values: Sequence[_T]) -> tuple[_T, ...]:
    return tuple(values[len(values) * 3 // 4 :])


def _final_trace(row: Row, name: str) -> tuple[float | None, ...]:
    """The last quarter of one series of the row's trace. Empty if it has none."""
    return _last_quarter(row.result.evidence.get("trace", {}).get(name, []))


def final_row(row: Row, spec: GpuSpec) -> Row:
    """Cut a sustained load to its last quarter, since the median of the whole would hide a late fall.

    Any other row stays as it is.
    """
    result = row.result
    if "trace" not in result.evidence:
        return row
    samples_s = _last_quarter(result.samples_s)
    clocks_mhz = _last_quarter(result.clocks_mhz)
    return row_of(replace(result, samples_s=samples_s, clocks_mhz=clocks_mhz), spec)


def final_dram_row(row: Row, spec: GpuSpec) -> Row | None:
    """The last quarter of the stream through DRAM that alternated with a sustained load, if there was one."""
    rates_gbps = _final_trace(row, "dram_gbps")
    if not rates_gbps:
        return None
    samples_s = tuple(1 / gbps if gbps else 0 for gbps in rates_gbps)
    stream = replace(
        row.result, bound=Bound("dram"), unit="GB/s", library=False, samples_s=samples_s, clocks_mhz=()
    )
    return row_of(stream, spec)


def final_power_w(row: Row) -> float | None:
    """The mean power in the last quarter of a sustained load, or None if it was not read."""
    readings_w = [watts for watts in _final_trace(row, "power_w") if watts]
    return statistics.fmean(readings_w) if readings_w else None
