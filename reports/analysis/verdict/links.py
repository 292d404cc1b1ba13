"""The checks of what passes between GPUs: copies for each pair, and the all-reduce."""

import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

from warpmeter.hardware.devices import SWITCH
from warpmeter.record import Result
from warpmeter.record.model import WRONG_OUTPUT
from warpmeter.reports.analysis.links import COLLECTIVE, HOST_LINKS, LINKS, PEER_LINK, pair_in_words
from warpmeter.reports.analysis.rows import Row, Rows
from warpmeter.reports.analysis.verdict.check import RUN_AGAIN, Check, failed, passed, severity, unchecked
from warpmeter.reports.format import binary, counted, listed, percent, quantity
from warpmeter.reports.specs.peaks import GpuSpec

# By kind of link: what a copy must reach of the link, and of the median of pairs that have the same link.
MIN_SHARE_OF_LINK = {"nvlink": 0.65, "pcie": 0.20, "host": 0.10}
MIN_SHARE_OF_OTHER_PAIRS = {"nvlink": 0.90, "pcie": 1 / 3, "host": 1 / 3}
MIN_BUS_SHARE_OF_NVLINK = 0.50
LARGE_ALL_REDUCE_BYTES = 256 << 20  # a smaller one has no pass mark
MIN_SHARE_OF_COPY_ALONE = 0.25  # when all GPUs copy to or from the host at once

GpuPair = frozenset[str]


def _low(name: str, *, subject: str, cause: str, measured: str, expected: str) -> Check:
    """A failed check of the node. `_copy_checks` moves that of a pair to one of its GPUs."""
    text = f"{subject}: {measured}; expected {expected}."
    return failed(name, "", text=text, cause=cause, measured=measured, expected=expected)


def _without_valid_result(name: str, subject: str, result: Result) -> Check:
    """The check of a benchmark that gave no valid row: low if it failed, and else unchecked."""
    if WRONG_OUTPUT in result.flags:
        measured = result.reason.partition(": ")[2]
        return _low(name, subject=subject, cause="corrupt data", measured=measured, expected="no wrong word")
    if result.fails:
        return _low(
            name, subject=subject, cause="failed", measured=result.reason.rstrip("."), expected="a result"
        )
    return unchecked(name, "", why=f"{subject.lower()}: {result.reason or 'the result was invalid'}")


def _rated_nvlink_gbps(spec: GpuSpec) -> float:
    """What all of a module's NVLinks carry one way, by its datasheet. 0 for a card or a GPU before the A100.

    From the A100 on, every pair of modules has a third of these links or more.
    """
    if spec.gpu.arch >= 80 and spec.architecture and spec.datasheet and spec.datasheet.nvlinks:
        return spec.datasheet.nvlinks * spec.architecture.nvlink_gbps
    return 0


def _link_gbps(row: Row, spec: GpuSpec) -> float:
    """The rate that a pair's link is held to, or 0 if that is unknown."""
    if not row.has_peak:  # a virtual machine may hide how many links a pair has
        return _rated_nvlink_gbps(spec) * int(row["ways"]) / 3
    if row["link"] == "nvlink":
        return row.peak
    return row.peak / int(row["ways"])  # only NVLink must give twice as much both ways


def _slow_copy(row: Row, least_share: float, whose: str, gbps: float) -> Check | None:
    """The failed check of a copy whose whole interval is under `least_share` of `gbps`, or else None."""
    if row.estimate.high < least_share * gbps:
        return _low(
            "interconnect",
            subject="A slow copy",
            cause="slow link",
            measured=f"{row} {pair_in_words(row.result)} {LINKS[row['link']]}",
            expected=f"{percent(least_share)} of {whose} {quantity(gbps, 'GB/s')} or more",
        )
    return None


def _copy_fault(row: Row, alike: Rows) -> Check | None:
    """Find what is wrong with one copy. `alike` has all copies over the same kind of link."""
    link = row["link"]
    spec = alike.specs[row.result.device]
    subject = f"The copy {pair_in_words(row.result)}"
    measured = f"{row} {LINKS[link]}"
    if link == "host" and row["nvlinks"]:
        return _low(
            "interconnect", subject=subject, cause="no peer access", measured=measured, expected="NVLink"
        )
    if link != "nvlink" and _rated_nvlink_gbps(spec):
        expected = "NVLink, as this model has"
        return _low("interconnect", subject=subject, cause="dead link", measured=measured, expected=expected)
    if fault := _slow_copy(row, MIN_SHARE_OF_LINK[link], "the link's", _link_gbps(row, spec)):
        return fault
    others_gbps = [other.result.value for other in alike if set(other["gpus"]) != set(row["gpus"])]
    if not others_gbps:
        return None
    return _slow_copy(row, MIN_SHARE_OF_OTHER_PAIRS[link], "the other pairs'", statistics.median(others_gbps))


def _is_described_copy(row: Row) -> bool:
    """Whether it is a copy between two GPUs, with all the evidence that its check needs."""
    has_evidence = row.result.evidence.keys() >= {"link", "gpus", "nvlinks"}
    return row.bound == PEER_LINK and has_evidence and "ways" in row.result.params


def _kind_of_link(row: Row) -> tuple[str, int, float | None]:
    return row["link"], row["ways"], row.peak if row.has_peak else None


def _one_way_copies(rows: Rows) -> Rows:
    return rows.keep(lambda row: row.bound == PEER_LINK and row.result.params.get("ways") == 1)


def _faults_by_pair(rows: Rows, results: list[Result]) -> dict[GpuPair, Check]:
    """The worst fault of each pair that has one."""
    fault_by_id = {}
    for alike in rows.keep(_is_described_copy).groups(_kind_of_link).values():
        for row in alike:
            fault_by_id[row.result.id] = _copy_fault(row, alike)
    faults: dict[GpuPair, Check] = {}
    for result in results:
        if result.id in fault_by_id:
            fault = fault_by_id[result.id]
        else:
            fault = _without_valid_result("interconnect", f"The copy {pair_in_words(result)}", result)
        if fault:
            pair = frozenset(str(result.params.get("pair")).split("-"))
            faults[pair] = max(faults.get(pair, fault), fault, key=severity)
    return faults


def _blame_gpus(faults: dict[GpuPair, Check]) -> list[Check]:
    """Turn the faults of pairs into checks of GPUs.

    A GPU with a bad link spoils all of its pairs, so the one in most bad pairs answers for them.
    """
    checks = []
    while faults:
        bad_pairs = Counter(device for pair in faults for device in sorted(pair))
        device = bad_pairs.most_common(1)[0][0]
        first, *others = [fault for pair, fault in faults.items() if device in pair]
        text = first.text
        if others:
            state = "fail" if first.fails else "are unchecked"
            text += f" Its copies with {counted(len(others), 'other GPU')} {state} too."
        checks.append(replace(first, device=device, text=text))
        faults = {pair: fault for pair, fault in faults.items() if device not in pair}
    return checks


def _copy_checks(rows: Rows, results: list[Result]) -> Iterator[Check]:
    """Fail each GPU that has a bad link, and pass the copies among the others."""
    faults = _faults_by_pair(rows, results)
    failing = _blame_gpus({pair: check for pair, check in faults.items() if check.fails})
    failing += _blame_gpus({pair: check for pair, check in faults.items() if not check.fails})
    yield from failing
    blamed = {check.device for check in failing}
    sound = _one_way_copies(rows).keep(lambda row: blamed.isdisjoint(row.result.evidence.get("gpus", ())))
    for copies in sound.on("gpu").devices():
        slowest = min(copies, key=lambda row: row.result.value)
        links = dict.fromkeys(LINKS.get(row.result.evidence.get("link", ""), "") for row in copies)
        text = f"Copies to {counted(len(copies), 'GPU')} {listed(links)} reach {slowest} or more."
        yield passed("interconnect", copies.device, text=text)


def _host_warnings(rows: Rows) -> Iterator[Check]:
    """Warn if copies to or from the host are far slower when all GPUs make them at once.

    Hosts differ too much in how many GPUs share a switch for this to fail a node.
    """
    alone_gbps = [row.result.value for row in rows if row.bound == "host_link" and row.result.check]
    together = rows.keep(lambda row: row.bound == HOST_LINKS and len(row.result.evidence.get("gpus", ())) > 1)
    if not alone_gbps or not together:
        return
    slowest = min(together, key=lambda row: row.result.value)
    share = slowest.result.value / len(slowest["gpus"]) / statistics.median(alone_gbps)
    if share < MIN_SHARE_OF_COPY_ALONE:
        text = (
            f"When all GPUs copy to or from the host at once, each gets only {percent(share)} of the rate "
            "that it gets alone."
        )
        yield Check("interconnect", "", status="warning", text=text, cause="host")


def _all_links_gbps(copies: Rows) -> float:
    """What one GPU's NVLinks carry together, by its one-way copies to the others."""
    if not all(row.has_peak for row in copies):
        return _rated_nvlink_gbps(copies.spec) / 3
    peaks_gbps = [row.peak for row in copies]
    far_ends = copies.gpu.board.nvlinks
    if not far_ends or SWITCH in far_ends:
        return min(peaks_gbps)  # through a switch, any one pair has all the links
    return sum(peaks_gbps)


def _least_nvlink_gbps(rows: Rows) -> float:
    """What the NVLinks of the worst-linked GPU carry together. 0 unless every pair is joined by NVLink."""
    copies = _one_way_copies(rows)
    if any(row.result.evidence.get("link") != "nvlink" for row in copies):
        return 0
    return min(map(_all_links_gbps, copies.devices()), default=0)


def _all_reduce_check(rows: Rows, results: list[Result]) -> Check:
    """Check that the sums are right and, for a large message over NVLink, that they are fast enough."""
    all_reduces = rows.keep(lambda row: row.bound == COLLECTIVE)
    valid_ids = {row.result.id for row in all_reduces}
    for result in results:
        if result.status != "skipped" and result.id not in valid_ids:
            return _without_valid_result("allreduce", "The all-reduce", result)
    if not all_reduces:
        if results:
            return unchecked("allreduce", "", why=results[0].reason)
        return unchecked("allreduce", "", why="this run has no all-reduce", remedy=RUN_AGAIN)
    largest = max(all_reduces, key=lambda row: row["bytes"])
    measured = f"{largest} of bus bandwidth at {binary(largest['bytes'])}"
    link_gbps = _least_nvlink_gbps(rows)
    if link_gbps and largest["bytes"] < LARGE_ALL_REDUCE_BYTES:
        reasons = [result.reason for result in results if result.reason]
        why = (
            f"the sums are right, but judging the speed needs a message of {binary(LARGE_ALL_REDUCE_BYTES)}, "
            "and this run has none"
        )
        return unchecked("allreduce", "", why="; ".join([why, *reasons[:1]]))
    if not link_gbps:
        return passed("allreduce", "", text=f"The sums are right, with {measured}, which has no pass mark.")
    if largest.estimate.high < MIN_BUS_SHARE_OF_NVLINK * link_gbps:
        expected = f"{percent(MIN_BUS_SHARE_OF_NVLINK)} of the link's {quantity(link_gbps, 'GB/s')} or more"
        return _low(
            "allreduce", subject="A slow all-reduce", cause="slow link", measured=measured, expected=expected
        )
    return passed("allreduce", "", text=f"The sums are right, with {measured}.")


def link_checks(rows: Rows) -> Iterator[Check]:
    """Check the links of a node with two whole GPUs or more. Only `--expect` requires their results."""
    run = rows.run
    whole_gpus = [gpu for gpu in run.gpus if not gpu.is_slice]
    if len(whole_gpus) < 2:
        return
    copies = [result for result in run.results if result.bound.name == PEER_LINK]
    if copies:
        yield from _copy_checks(rows, copies)
        yield from _host_warnings(rows)
    listed_pairs = {result.params.get("pair") for result in copies if result.params.get("ways") == 1}
    lacking = [
        f"{a.device} to {b.device}"
        for a, b in permutations(whole_gpus, 2)
        if f"{a.device}-{b.device}" not in listed_pairs
    ]
    if run.expect and lacking:
        why = (
            f"this run has no copy from {listed(lacking, most=2)}"
            if copies
            else "this run has no copies between GPUs"
        )
        yield unchecked("interconnect", "", why=why, remedy=RUN_AGAIN)
    all_reduces = [result for result in run.results if result.bound.name == COLLECTIVE]
    if all_reduces or run.expect:
        yield _all_reduce_check(rows, all_reduces)
