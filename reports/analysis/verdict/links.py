"""The checks of what passes between GPUs: copies for each pair, and the all-reduce."""

import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from warpmeter.hardware.devices import SWITCH
from warpmeter.record import Result
from warpmeter.record.model import WRONG_OUTPUT
from warpmeter.reports.analysis.links import COLLECTIVE, HOST_LINKS, LINKS, PEER_LINK, pair_in_words
from warpmeter.reports.analysis.rows import Row, Rows
from warpmeter.reports.analysis.verdict.check import Check, not_checked, unmeasured
from warpmeter.reports.format import binary, counted, listed, percent, quantity

# By kind of link: the least share of the link, and of the median of pairs that have the same link.
OF_LINK = {"nvlink": 0.65, "pcie": 0.20, "host": 0.10}
OF_OTHERS = {"nvlink": 0.90, "pcie": 1 / 3, "host": 1 / 3}
BUS_OF_NVLINK, LARGE_BYTES = 0.50, 256 << 20
STARVED = 0.25  # of each GPU's copy alone, when all copy at once


def _low(name: str, device: str, what: str, cause: str, measured: str, expected: str) -> Check:
    return Check(
        name, device, "low", f"{what}: {measured}; expected {expected}.", cause, False, measured, expected
    )


def _lost(name: str, device: str, what: str, result: Result) -> Check:
    if WRONG_OUTPUT in result.flags:
        return _low(name, device, what, "corrupt data", result.reason.partition(": ")[2], "no wrong word")
    return unmeasured(name, device, f"{what.lower()}: {result.reason or 'the result was invalid'}")


def _rated_gbps(rows: Rows, row: Row) -> float:
    """Of a module's NVLinks, one way. From the A100 on, every pair of modules has a third of them or more."""
    spec = rows.specs[row.result.device]
    links = spec.datasheet.nvlinks if spec.datasheet and spec.gpu.arch >= 80 else 0
    return links * spec.architecture.nvlink_gbps if links and spec.architecture else 0


def _pair(row: Row, alike: Rows) -> Check | None:
    link, ways, what = row["link"], row["ways"], f"The copy {pair_in_words(row.result)}"
    if link == "host" and row["nvlinks"]:
        return _low("interconnect", "", what, "no peer access", f"{row} through the host", "NVLink")
    if link != "nvlink" and _rated_gbps(alike, row):
        return _low(
            "interconnect", "", what, "dead link", f"{row} {LINKS[link]}", "NVLink, as this model has"
        )
    floors = []
    # Only NVLink must give twice as much both ways. A virtual machine may hide how many links a pair has.
    if (
        peak := row.peak / (1 if link == "nvlink" else ways)
        if row.has_peak
        else _rated_gbps(alike, row) * ways / 3
    ):
        floors.append(
            (OF_LINK[link] * peak, f"{percent(OF_LINK[link])} of the link's {quantity(peak, 'GB/s')}")
        )
    if others := [other.result.value for other in alike if {*other["gpus"]} != {*row["gpus"]}]:
        median = statistics.median(others)
        words = f"{percent(OF_OTHERS[link])} of the other pairs' {quantity(median, 'GB/s')}"
        floors.append((OF_OTHERS[link] * median, words))
    for floor, words in floors:
        if row.estimate.high < floor:
            measured = f"{row} {pair_in_words(row.result)} {LINKS[link]}"
            return _low("interconnect", "", "A slow copy", "slow link", measured, f"{words} or more")
    return None


def _faults(rows: Rows, results: list[Result]) -> dict[frozenset[str], Check]:
    """The first fault of each pair that has one."""
    copies = rows.keep(
        lambda row: (
            row.bound == PEER_LINK
            and {"link", "gpus", "nvlinks"} <= {*row.result.evidence}
            and "ways" in row.result.params
        )
    )
    groups = copies.groups(lambda row: (row["link"], row["ways"], row.has_peak and row.peak))
    found = {row.result.id: _pair(row, alike) for alike in groups.values() for row in alike}
    faults: dict[frozenset[str], Check] = {}
    for result in results:
        what = f"The copy {pair_in_words(result)}"
        if fault := found[result.id] if result.id in found else _lost("interconnect", "", what, result):
            faults.setdefault(frozenset(str(result.params.get("pair")).split("-")), fault)
    return faults


def _copies(rows: Rows, results: list[Result]) -> Iterator[Check]:
    """A GPU with a bad link spoils all of its pairs, so the one in most bad pairs answers for them."""
    faults, blamed = _faults(rows, results), set()
    while faults:
        counts = Counter(device for pair in faults for device in sorted(pair))
        blamed.add(device := counts.most_common(1)[0][0])
        first, *more = (faults.pop(pair) for pair in list(faults) if device in pair)
        also = f" Its copies with {counted(len(more), 'other GPU')} fail too." * bool(more)
        yield replace(first, device=device, text=first.text + also)
    for gpu in rows.run.gpus:
        own = rows.keep(lambda row: row.bound == PEER_LINK and row.result.params.get("ways") == 1)
        own = own.where(device=gpu.device).keep(
            lambda row: blamed.isdisjoint(row.result.evidence.get("gpus", ()))
        )
        if own:
            slowest = min(own, key=lambda row: row.result.value)
            links = listed(dict.fromkeys(LINKS.get(row.result.evidence.get("link", ""), "") for row in own))
            text = f"Copies to {counted(len(own), 'GPU')} {links} reach {slowest} or more."
            yield Check("interconnect", gpu.device, "as expected", text)


def _all_links_gbps(pairs: Rows) -> float:
    """What one GPU's NVLinks carry together. Through a switch, any one pair has them all."""
    if not all(row.has_peak for row in pairs):
        return _rated_gbps(pairs, pairs.chosen[0]) / 3
    return (min if SWITCH in (pairs.gpu.board.nvlinks or (SWITCH,)) else sum)(row.peak for row in pairs)


def _starved(rows: Rows) -> Iterator[Check]:
    """Hosts differ too much in how many GPUs share a switch for this to fail a node."""
    alone = [row.result.value for row in rows if row.bound == "host_link" and row.result.check]
    together = rows.keep(lambda row: row.bound == HOST_LINKS and len(row.result.evidence.get("gpus", ())) > 1)
    for row in sorted(together, key=lambda row: row.result.value)[: bool(alone)]:
        if (share := row.result.value / len(row["gpus"]) / statistics.median(alone)) < STARVED:
            text = f"Copying to or from the host at once, each GPU gets {percent(share)} of its rate alone."
            yield Check("interconnect", "", "warning", text, "host")


def _all_reduce(rows: Rows, results: list[Result]) -> Check:
    sums = rows.keep(lambda row: row.bound == COLLECTIVE)
    valid = {row.result.id for row in sums}
    if lost := [result for result in results if result.status != "skipped" and result.id not in valid]:
        return _lost("allreduce", "", "The all-reduce", lost[0])
    if not sums:
        return not_checked("allreduce", "", results[0].reason if results else "this run has no all-reduce")
    largest = max(sums, key=lambda row: row["bytes"])
    measured = f"{largest} of bus bandwidth at {binary(largest['bytes'])}"
    pairs = rows.keep(lambda row: row.bound == PEER_LINK and row.result.params.get("ways") == 1)
    all_nvlink = pairs and all(row.result.evidence.get("link") == "nvlink" for row in pairs)
    link = min((_all_links_gbps(own) for own in pairs.devices()), default=0)
    if not (all_nvlink and link) or largest["bytes"] < LARGE_BYTES:
        return Check(
            "allreduce", "", "as expected", f"The sums are right, with {measured}, which has no pass mark."
        )
    if largest.estimate.high < BUS_OF_NVLINK * link:
        expected = f"{percent(BUS_OF_NVLINK)} of the link's {quantity(link, 'GB/s')} or more"
        return _low("allreduce", "", "A slow all-reduce", "slow link", measured, expected)
    return Check("allreduce", "", "as expected", f"The sums are right, with {measured}.")


def link_checks(rows: Rows) -> Iterator[Check]:
    """A run that did not set out to measure the links, as an earlier release's, is not held to them."""
    run = rows.run
    if sum(not gpu.is_slice for gpu in run.gpus) < 2:
        return
    copies, sums = ([r for r in run.results if r.bound.name == name] for name in (PEER_LINK, COLLECTIVE))
    if copies:
        yield from _copies(rows, copies)
        yield from _starved(rows)
    elif run.expect and "interconnect" in run.families:
        yield unmeasured("interconnect", "", "this run has no copy between GPUs")
    elif run.expect:
        yield not_checked("interconnect", "", "this run has no copies between GPUs")
    if sums or run.expect:
        yield _all_reduce(rows, sums)
