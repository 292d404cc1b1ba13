"""How several machines are set up, what differs between them, and how they were measured."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

import pandas as pd

from warpmeter.record import Run
from warpmeter.record.files import as_utc
from warpmeter.reports.analysis import Analysis
from warpmeter.reports.analysis.acceptance import Cluster, Machine
from warpmeter.reports.analysis.headlines import ARITHMETIC
from warpmeter.reports.analysis.matches import Match
from warpmeter.reports.analysis.rows import place_name
from warpmeter.reports.format import counted, listed
from warpmeter.reports.render.document import Section, text_table
from warpmeter.reports.views.appendix import device_info
from warpmeter.reports.views.headlines import title

QUESTION = "What differs in their set-up?"
NO_DIFFERENCE = "Nothing that was recorded."
ABSENT = "none"
IDENTIFIERS = ("UUID", "PCI address", "serial")  # which differ between any two machines
OPEN_DIFFERENCES = 12
OPEN_RUNS = 32
METHOD = (
    "Each GPU ran microbenchmarks whose output is verified. The GPU itself timed them, and its clock was "
    "measured. Errors, link state and throttle reasons were read from NVML.",
    "To pass, fp32 must reach 90% of the theoretical peak at that clock, and DRAM and our own tensor "
    "kernels must reach 80%. cuBLAS must reach 55% of the datasheet, a copy 50% of the PCIe link, and a copy "
    "between GPUs 65% of NVLink.",
    "The clock must reach 90% of the datasheet's, unless the default power limit holds it back. A GPU or a "
    "link also fails if it is clearly slower than identical ones.",
)


def _info_with_clocks(analysis: Analysis) -> dict[str, str]:
    """A run's hardware and software, with the clock that each device ran its arithmetic at."""
    info = device_info(analysis.run)
    for device, rows in analysis.headlines.items():
        row = rows.get(ARITHMETIC)
        if row and row.has_clock:
            info[f"{place_name(analysis.run, device)} measured clock"] = f"{row.clock_mhz} MHz"
    return info


def _differs(name: str, values: Sequence[str]) -> bool:
    """Whether the runs differ in an attribute. Where one lacks a whole GPU, its model says so for all."""
    distinct = set(values)
    if name.startswith("GPU") and not name.endswith("model"):
        distinct.discard(ABSENT)
    return len(distinct) > 1


def _importance(name: str) -> int:
    """The sort key of an attribute: models and the driver come first, and identifiers last."""
    if name.endswith("model") or name == "driver":
        return 0
    return 2 if name.endswith(IDENTIFIERS) else 1


def _is_recompiled(match: Match) -> bool:
    """Whether a benchmark's machine code differs between the runs that recorded it."""
    hashes = {row.result.evidence.get("code_hash") for row in match.rows.values()}
    return len(hashes - {None}) > 1


def side_by_side(runs: Mapping[str, Analysis], matches: Sequence[Match]) -> Section:
    """What differs between a few runs, with a column for each."""
    infos = [_info_with_clocks(analysis) for analysis in runs.values()]
    names = dict.fromkeys(name for info in infos for name in info)
    differing = {}
    for name in sorted(names, key=_importance):
        values = [info.get(name, ABSENT) for info in infos]
        if _differs(name, values):
            differing[name] = values

    sentences = []
    if differing:
        sentences.append(f"They differ in {listed(differing, most=8)}.")
    recompiled = [match for match in matches if _is_recompiled(match)]
    if recompiled:
        sentences.append(f"The machine code differs in {counted(len(recompiled), 'benchmark')}.")
    rows = [[name, *values] for name, values in differing.items()]
    return Section(
        name="setup",
        question=QUESTION,
        answer=[" ".join(sentences) or NO_DIFFERENCE],
        table=pd.DataFrame(rows, columns=["What", *runs]),
        open_rows=OPEN_DIFFERENCES,
    )


def unlike_the_rest(runs: Mapping[str, Analysis]) -> Section:
    """Which of many runs are set up unlike most."""
    labels_by_name_and_value: dict[str, dict[str, list[str]]] = {}
    for label, analysis in runs.items():
        for name, value in device_info(analysis.run).items():
            if not name.endswith(IDENTIFIERS):
                labels_by_name_and_value.setdefault(name, {}).setdefault(value, []).append(label)

    records = []
    for name in sorted(labels_by_name_and_value, key=_importance):
        commonest_first = sorted(labels_by_name_and_value[name].items(), key=lambda item: -len(item[1]))
        usual, _ = commonest_first[0]
        for value, labels in commonest_first[1:]:
            records.append({"What": name, "Usually": usual, "But": value, "In": listed(labels, most=5)})
    names = dict.fromkeys(record["What"] for record in records)
    return Section(
        name="setup",
        question=QUESTION,
        answer=[f"They differ in {listed(names)}." if names else NO_DIFFERENCE],
        table=text_table(records),
        open_rows=OPEN_DIFFERENCES,
    )


def started_utc(run: Run) -> datetime:
    return as_utc(run.started).astimezone(UTC)


def _run_records(machine: Machine, is_ordered: bool) -> list[dict[str, str]]:
    """A record for each run of a node, or one that says that it has none."""
    node = {"Node": machine.label, "Run": ""}
    if is_ordered:
        node["Verdict"] = machine.outcome.words
    if not machine.runs:
        return [node | {"Found": "no run"}]
    records = []
    for name, analysis in machine.runs.items():
        run = analysis.run
        vbios_versions = dict.fromkeys(gpu.board.vbios for gpu in run.gpus if gpu.board.vbios)
        cells = {
            "Run": name if len(machine.runs) > 1 else "",
            "Found": title(run),
            "Measured at": f"{started_utc(run):%Y-%m-%d %H:%M} UTC",
            "Driver": run.versions.get("driver", ""),
            "VBIOS": ", ".join(vbios_versions),
            "warpmeter": run.versions.get("warpmeter", ""),
        }
        records.append(node | cells)
    return records


def method(cluster: Cluster) -> Section:
    """How GPUs are measured and judged, and a row for each run."""
    records = []
    for machine in cluster.machines:
        records += _run_records(machine, is_ordered=bool(cluster.expect))
    has_gpus = any(analysis.run.gpus for analysis in cluster.latest_runs.values())
    return Section(
        name="method",
        question="How was it measured?",
        answer=METHOD if has_gpus else [],
        table=text_table(records),
        open_rows=OPEN_RUNS,
        in_markdown=False,
    )
