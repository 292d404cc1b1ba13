"""The table under an answer, with a line for each result."""

import pandas as pd

from warpmeter.reports.analysis.rows import Row, Rows, describe, source_name
from warpmeter.reports.format import number, percent, scale
from warpmeter.reports.render.document import text_table


def _cells(rows: Rows, row: Row) -> dict[str, str]:
    divisor, _ = scale(row.result.value, row.result.unit)
    return {
        "Benchmark": describe(row.result),
        "On": source_name(rows.run, row.result),
        "Median": str(row),
        "95% interval": (row.estimate / divisor).interval,
        "Clock, MHz": str(row.clock_mhz) if row.has_clock else "",
        "Of the peak": percent(row.of_peak) if row.has_peak and not row.doubt else "",
        "Burst": str(row.burst) if row.has_burst else "",
        "Power, W": number(row.power_w) if row.power_w > 0 else "",
        "Flags": ", ".join(row.flags),
    }


def results_table(rows: Rows) -> pd.DataFrame:
    """Tabulate the rows, device by device. A column that no row fills is left out."""
    records = []
    for device in rows.devices():
        records += [_cells(device, row) for row in (*device, *device.doubted_beside())]
    return text_table(records)
