"""A run as a tidy table: `results.csv` and `warpmeter.load`."""

import math
import statistics

import pandas as pd

from warpmeter.record import RATES, Result, Run
from warpmeter.record.files import as_utc
from warpmeter.record.snapshot import hardware_of
from warpmeter.reports.analysis import Analysis
from warpmeter.reports.analysis.energy import idle_power_w
from warpmeter.reports.analysis.rows import Row

COLUMNS_BEFORE_PARAMS = ["id", "family", "name", "device", "frontend", "value", "unit", "low", "high"]
COLUMNS_AFTER_PARAMS = [
    "clock_mhz",
    "per_cycle",
    "ns",
    "cycles",
    "sheet",
    "share_of_sheet",
    "limit",
    "share_of_limit",
    "sm_factor",
    "clock_factor",
    "efficiency",
    "sheet_clock_mhz",
    "invalid",
    "provenance",
    "flags",
    "headline",
    "share_of_ceiling",
    "burst",
    "burst_clock_mhz",
    "power_w",
    "idle_power_w",
    "work_per_joule",
    "time",
    "commit",
    "hardware",
    "driver",
]
OUR_COLUMNS = COLUMNS_BEFORE_PARAMS + COLUMNS_AFTER_PARAMS


def _cycle_cells(result: Result) -> dict[str, float]:
    """A rate's work in one cycle, or a time in both its units."""
    cycles = statistics.median(result.samples_cycles or [math.nan])
    if result.unit in RATES:
        return {"per_cycle": 1e9 / cycles if cycles else math.nan, "ns": math.nan, "cycles": math.nan}
    ns = statistics.median(result.samples_s or [math.nan]) * 1e9
    return {"per_cycle": math.nan, "ns": ns, "cycles": cycles}


def _cells(run: Run, row: Row) -> dict[str, object]:
    """One row's value for each of `OUR_COLUMNS`."""
    result = row.result
    low, value, high = result.estimate
    return {
        "id": result.id,
        "family": result.family,
        "name": result.name,
        "device": result.device,
        "frontend": result.frontend,
        "value": value,
        "unit": result.unit,
        "low": low,
        "high": high,
        "clock_mhz": result.clock_mhz,
        **_cycle_cells(result),
        "sheet": row.datasheet,
        "share_of_sheet": row.of_datasheet.value,
        "limit": row.peak,
        "share_of_limit": row.of_peak.value,
        "sm_factor": row.sm_factor,
        "clock_factor": row.clock_factor,
        "efficiency": row.efficiency,
        "sheet_clock_mhz": row.theory.datasheet_clock_mhz,
        "invalid": row.invalid,
        "provenance": row.theory.provenance,
        "flags": ";".join(row.flags),
        "headline": result.headline,
        "share_of_ceiling": row.of_ceiling.value,
        "burst": row.burst.result.value if row.has_burst else math.nan,
        "burst_clock_mhz": row.burst.result.clock_mhz if row.has_burst else math.nan,
        "power_w": row.power_w,
        "idle_power_w": idle_power_w(run.gpu(result.device)) if row.power_w > 0 else math.nan,
        "work_per_joule": row.per_joule,
        "time": as_utc(run.started),
        "commit": run.commit.id,
        "hardware": hardware_of(run)[result.device, result.timer == "host"],
        "driver": run.versions.get("driver"),
    }


def _prefix_clashes(params: pd.DataFrame) -> pd.DataFrame:
    """Put `param_` before a parameter that is named like a column of ours, as often as makes it unique."""
    for name in params.columns.intersection(OUR_COLUMNS):
        new_name = f"param_{name}"
        while new_name in params.columns:
            new_name = f"param_{new_name}"
        params = params.rename(columns={name: new_name})
    return params


def tidy(analysis: Analysis) -> pd.DataFrame:
    """Make a table with one row for each measurement. Skipped and failed benchmarks have none."""
    ours = pd.DataFrame([_cells(analysis.run, row) for row in analysis.measured], columns=OUR_COLUMNS)
    params = pd.DataFrame([row.result.params for row in analysis.measured], index=ours.index)
    params = _prefix_clashes(params.sort_index(axis="columns"))
    return pd.concat([ours[COLUMNS_BEFORE_PARAMS], params, ours[COLUMNS_AFTER_PARAMS]], axis="columns")
