"""The check `twins`: whether a GPU lags the identical ones in its node, and why."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from warpmeter.hardware.devices import Gpu
from warpmeter.record import Result
from warpmeter.reports.analysis.rows import Row
from warpmeter.reports.analysis.verdict.check import Check, passed
from warpmeter.reports.analysis.verdict.health import contention, fault
from warpmeter.reports.compare.fleet import MIN_SHARE_AT_STEADY_CLOCK, judge_identical
from warpmeter.reports.format import counted, listed

CHECK_NAME = "twins"
RowByCheck = Mapping[str, Row | None]  # the row that each check of speed goes by, where a GPU has one


def _counterparts(name: str, row: Row, identical: Sequence[RowByCheck]) -> list[Result]:
    """The other GPUs' results for a check, where they have the same bound as this row."""
    rows = [by_check.get(name) for by_check in identical]
    return [other.result for other in rows if other and other.result.bound == row.result.bound]


def _cause(gpu: Gpu, result: Result, other: Result) -> str:
    """The likely reason why a result lags another GPU's. Empty if no reading explains it."""
    likely = fault(gpu, result) or contention(gpu, result)
    if likely:
        return likely.cause
    if result.clock_mhz < MIN_SHARE_AT_STEADY_CLOCK * other.clock_mhz:
        return "clock"
    return ""


def beside_identical(
    gpu: Gpu, rows_by_gpu: Mapping[Gpu, RowByCheck], is_waived: Callable[[str, str], bool]
) -> Iterator[Check]:
    """Check a GPU against the others of its model, leaving out the checks that are waived on it."""
    identical = [rows for other, rows in rows_by_gpu.items() if other != gpu and other.model == gpu.model]
    was_compared = False
    lags = []
    cause = ""
    for name, row in rows_by_gpu[gpu].items():
        if row is None or is_waived(gpu.device, name):
            continue
        others = _counterparts(name, row, identical)
        if not others:
            continue
        was_compared = True
        finding = judge_identical(row.result, others, meets_power_limit=row.meets_power_limit)
        if finding.fails:
            lags.append(f"{name} is {finding.change}")
            cause = cause or _cause(gpu, row.result, others[0])

    group = counted(len(identical), "identical GPU")
    if lags:
        yield Check(
            CHECK_NAME,
            gpu.device,
            status="low",
            text=f"Lags {group}: {listed(lags)}. It is {gpu.uuid} at {gpu.pci_bus_id}.",
            cause=cause or "unexplained",
            measured=listed(lags),
            expected=f"level with {group}",
        )
    elif was_compared:
        yield passed(CHECK_NAME, gpu.device, text=f"Level with {group}.")
