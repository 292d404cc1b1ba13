"""A history as a tidy table: `history.csv` and `warpmeter.load`."""

from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from warpmeter.record.history import History
from warpmeter.record.snapshot import Benchmark
from warpmeter.reports.compare.history.units import in_unit, usual_cost

COLUMNS = ["time", "commit", "hardware", "driver", "id", "version", "value", "unit"]
DIGITS = 6  # which a history keeps of each value


def _values(
    units: NDArray[np.object_], costs: NDArray[np.intp], log_costs: NDArray[np.float32]
) -> NDArray[np.float64]:
    values = np.empty(len(units))
    for unit in set(units):
        is_in_unit = units == unit
        values[is_in_unit] = in_unit(unit, costs[is_in_unit][0], log_costs[is_in_unit])[0]
    return np.array([float(f"{value:.{DIGITS}g}") for value in values.tolist()])


def tidy_history(history: History) -> pd.DataFrame:
    """Make a table with one row for each measurement of each run, the oldest first."""

    @cache
    def described(benchmarks: tuple[Benchmark, ...]) -> NDArray[np.object_]:
        """The row, cost, hardware, id, version and unit of each measured one. Most runs have the same."""
        cells = [
            (row, usual_cost(b), b.series.hardware, b.id, b.series.version, b.unit)
            for row, b in enumerate(benchmarks)
            if not b.problem
        ]
        return np.array(cells, object).reshape(-1, 6)

    runs = history.measured_runs()
    parts = [described(run.benchmarks) for run in runs]
    log_costs = [
        run.measurements[part[:, 0].astype(int), part[:, 1].astype(int)]
        for run, part in zip(runs, parts, strict=True)
    ]
    of_runs = pd.DataFrame(
        {
            "time": pd.to_datetime(pd.Series([run.time if run.is_dated else None for run in runs]), utc=True),
            "commit": [run.commit.id for run in runs],
            "driver": [run.versions.get("driver") for run in runs],
        }
    )
    table = of_runs.loc[of_runs.index.repeat([len(part) for part in parts])].reset_index(drop=True)
    _, costs, hardware, ids, versions, units = np.concatenate(parts).T
    values = _values(units, costs.astype(np.intp), np.concatenate(log_costs))
    return table.assign(hardware=hardware, id=ids, version=versions.astype(int), value=values, unit=units)[
        COLUMNS
    ]
