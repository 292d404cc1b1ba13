"""The check `twins`: whether a GPU lags the identical ones in its node or its fleet, and why."""

import statistics
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

from warpmeter.hardware.devices import Gpu
from warpmeter.record import Result
from warpmeter.reports.analysis.rows import Row
from warpmeter.reports.analysis.verdict.check import Check, failed, passed
from warpmeter.reports.analysis.verdict.fleet import OtherNodes
from warpmeter.reports.analysis.verdict.health import contention, fault
from warpmeter.reports.compare.fleet import MIN_SHARE_AT_STEADY_CLOCK, judge_identical
from warpmeter.reports.format import counted, listed, percent, quantity

CHECK_NAME = "twins"
ComparedRows = Mapping[Hashable, Row]  # as `compared_rows` gives them


def _cause(gpu: Gpu, result: Result, others: Sequence[Result]) -> str:
    """The likely reason why a result lags other GPUs'. Empty if no reading explains it."""
    likely = fault(gpu, result) or contention(gpu, result)
    if likely:
        return likely.cause
    if result.clock_mhz < MIN_SHARE_AT_STEADY_CLOCK * statistics.median(other.clock_mhz for other in others):
        return "clock"
    return ""


def beside_identical(
    gpu: Gpu,
    rows_by_gpu: Mapping[Gpu, ComparedRows],
    other_nodes: OtherNodes,
    is_waived: Callable[[str, str], bool],
) -> Iterator[Check]:
    """Check a GPU against the others of its model, leaving out the results whose check is waived on it."""
    identical = [rows for other, rows in rows_by_gpu.items() if other != gpu and other.model == gpu.model]
    in_node = counted(len(identical), "identical GPU")
    in_fleet = "the identical GPUs of the other nodes"
    compared_with = set()
    lagged: dict[str, str] = {}  # whom it lags, and the pass mark
    lags: dict[str, str] = {}  # by label
    cause = ""
    for name, row in rows_by_gpu[gpu].items():
        result = row.result
        if is_waived(gpu.device, result.check or result.family):
            continue
        groups = {in_node: [rows[name].result for rows in identical if name in rows]}
        if row.bound != "host_link":  # which differs with the host
            groups[in_fleet] = other_nodes.results(gpu, name)
        for group, others in groups.items():
            if not others:
                continue
            compared_with.add(group)
            finding = judge_identical(result, others, meets_power_limit=row.meets_power_limit)
            if finding.fails and finding.change and finding.before:
                usual = quantity(finding.before, result.unit)
                lags.setdefault(result.label or result.check, f"is {finding.change} ({row} against {usual})")
                lagged.setdefault(group, percent(1 / finding.change.threshold))
                cause = cause or _cause(gpu, result, others)
                break

    if lags:
        measured = listed((f"{label} {lag}" for label, lag in lags.items()), most=4)
        group, share = next(iter(lagged.items()))
        yield failed(
            CHECK_NAME,
            gpu.device,
            text=f"Lags {listed(lagged)}: {measured}. It is {gpu.uuid} at {gpu.pci_bus_id}.",
            cause=cause or "unexplained",
            measured=measured,
            expected=f"at least {share} of the speed of {group}",
        )
    elif compared_with:
        yield passed(CHECK_NAME, gpu.device, text=f"Level with {listed(sorted(compared_with))}.")
