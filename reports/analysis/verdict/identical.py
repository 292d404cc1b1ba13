"""The check `twins`: whether a GPU lags the identical ones in its node or its fleet, and why."""

import statistics
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from warpmeter.hardware.devices import Gpu
from warpmeter.record import Result
from warpmeter.reports.analysis.rows import Row
from warpmeter.reports.analysis.verdict.check import Check, failed, passed
from warpmeter.reports.analysis.verdict.fleet import OtherNodes
from warpmeter.reports.analysis.verdict.health import contention, fault
from warpmeter.reports.compare.change import cost_of
from warpmeter.reports.compare.fleet import MIN_SHARE_AT_STEADY_CLOCK, judge_identical
from warpmeter.reports.format import counted, listed, percent, quantity

MOST_EXAMPLES = 3  # of a GPU's slow results, in its check's text
CHECK_NAME = "twins"
ALIKE_COPIES = 0.1  # two rates that are this near each other
ComparedRows = Mapping[Hashable, Row]  # as `compared_rows` gives them


def _cause(gpu: Gpu, result: Result, others: Sequence[Result]) -> str:
    """The likely reason why a result lags other GPUs'. Empty if no reading explains it."""
    likely = fault(gpu, result) or contention(gpu, result)
    if likely:
        return likely.cause
    if result.clock_mhz < MIN_SHARE_AT_STEADY_CLOCK * statistics.median(other.clock_mhz for other in others):
        return "clock"
    return ""


class Lag(NamedTuple):
    """One result that is slower than on identical GPUs."""

    words: str  # as "fp32 is 10% slower (...)"
    group: str  # whom it lags
    least_share: float  # of their speed, which is the pass mark
    cause: str
    fails: bool


def _is_hosts_doing(row: Row, in_node: Sequence[Result]) -> bool:
    """Whether another GPU's copy is as slow, as those behind one socket or one PCIe switch are."""
    if row.bound != "host_link":
        return False
    return any(abs(other.value / row.result.value - 1) < ALIKE_COPIES for other in in_node)


def _lag(gpu: Gpu, row: Row, group: str, others: Sequence[Result]) -> Lag | None:
    """Hold a result to the others' median, and then to their two fastest, since most may be slow.

    Behind the fastest, it fails only at twice the usual margin.
    """
    result = row.result
    fastest = sorted(others, key=lambda other: cost_of(other).value)[:2]
    for rivals, margins in ((others, 1), (fastest, 2)):
        finding = judge_identical(result, rivals, meets_power_limit=row.meets_power_limit)
        if not finding.fails or not finding.change or not finding.before:
            continue
        threshold = finding.change.threshold**margins
        is_hosts = _is_hosts_doing(row, others)
        usual = quantity(finding.before, result.unit)
        return Lag(
            words=f"{result.label or result.check} is {finding.change} ({row} against {usual})",
            group=group if rivals is others else f"the fastest of {group}",
            least_share=1 / threshold,
            cause="host" if is_hosts else _cause(gpu, result, rivals),
            fails=not is_hosts and (rivals is others or finding.change.ratio.low > threshold),
        )
    return None


def _lag_check(gpu: Gpu, lags: Sequence[Lag]) -> Check:
    worst = [lag for lag in lags if lag.fails] or lags
    measured = listed((lag.words for lag in worst), most=4)
    groups = listed(dict.fromkeys(lag.group for lag in worst))
    examples = " ".join(f"Its {lag.words}." for lag in worst[:MOST_EXAMPLES])
    place = f"The slow GPU is {gpu.uuid} at {gpu.pci_bus_id}."
    text = f"Lags {groups} in {counted(len(worst), 'result')}. {examples} {place}"
    cause = next((lag.cause for lag in worst if lag.cause), "unexplained")
    if not worst[0].fails:
        return Check(CHECK_NAME, gpu.device, status="warning", text=text, cause=cause)
    expected = f"at least {percent(worst[0].least_share)} of the speed of {worst[0].group}"
    return failed(CHECK_NAME, gpu.device, text=text, cause=cause, measured=measured, expected=expected)


def beside_identical(
    gpu: Gpu,
    rows_by_gpu: Mapping[Gpu, ComparedRows],
    other_nodes: OtherNodes,
    is_waived: Callable[[str, str], bool],
) -> Iterator[Check]:
    """Check a GPU against the others of its model, leaving out the results whose check is waived on it."""
    identical = [rows for other, rows in rows_by_gpu.items() if other != gpu and other.model == gpu.model]
    in_node = counted(len(identical), "identical GPU")
    compared_with = set()
    lags: dict[str, Lag] = {}  # by label
    for name, row in rows_by_gpu[gpu].items():
        result = row.result
        if is_waived(gpu.device, result.check_name):
            continue
        groups = {in_node: [rows[name].result for rows in identical if name in rows]}
        if row.bound != "host_link":  # which differs with the host
            groups["the identical GPUs of the other nodes"] = other_nodes.results(gpu, name)
        label = result.label or result.check
        for group, others in groups.items():
            if not others:
                continue
            compared_with.add(group)
            lag = _lag(gpu, row, group, others)
            if lag and not (label in lags and lags[label].fails):
                lags[label] = lag
    if lags:
        yield _lag_check(gpu, list(lags.values()))
    elif compared_with:
        yield passed(CHECK_NAME, gpu.device, text=f"It keeps up with {listed(sorted(compared_with))}.")
