"""The gate's costs in the units that people read."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from warpmeter.record import RATES
from warpmeter.record.snapshot import CYCLES, TIME, Benchmark
from warpmeter.reports.compare.change import from_log

MAX_LOG_COST = 600  # so that every value and its reciprocal are finite


def usual_cost(benchmark: Benchmark) -> int:
    """The cost that gives a benchmark's value in its own unit."""
    return CYCLES if benchmark.unit == "cycles" else TIME


def in_unit(unit: str, cost: int, log_costs: ArrayLike) -> tuple[NDArray[np.float64], str]:
    """Give the values of a result that has this unit. From costs in cycles, they are in or per cycle."""
    costs = np.exp(np.clip(np.asarray(log_costs, np.float64), -MAX_LOG_COST, MAX_LOG_COST))
    if unit not in RATES:
        return (costs, "cycles") if cost == CYCLES else (costs * 1e9, "ns")
    if cost == CYCLES:
        return 1e9 / costs, unit.removeprefix("G").replace("/s", "/cycle")
    return 1 / costs, unit


def as_people_know_it(benchmark: Benchmark, cost: int, log_cost: float) -> tuple[float, str]:
    """Give a call's time for a user's function, and otherwise the result's value."""
    if cost == TIME and benchmark.unit in RATES and benchmark.work_per_call:
        return from_log(log_cost) * benchmark.work_per_call, "ns"
    value, unit = in_unit(benchmark.unit, cost, log_cost)
    return float(value), unit
