"""The nodes' checks: the verdict, the faults with their evidence, and what was waived or left open."""

from collections.abc import Callable, Iterable, Sequence

from warpmeter.reports.analysis.acceptance import Cluster, Machine, NodeCheck, NodeFault
from warpmeter.reports.analysis.verdict import Outcome
from warpmeter.reports.format import counted, listed
from warpmeter.reports.render.document import Section, text_table

FAULTS = "faults"  # the name of that section
OPEN_FAULTS = 64
MOST_FAULTS_IN_WORDS = 24
MOST_REMEDIES = 6
NOT_CHECKED = "not checked"
REMARKS = (NOT_CHECKED, "waived", "warning", "unknown")  # on a check that neither passed nor failed
TONES = {Outcome.ACCEPTED: "good", Outcome.RETURNED: "bad", Outcome.NOT_FULLY_CHECKED: "open"}


def verdict(cluster: Cluster) -> list[str]:
    """The order's verdict. Without an order, the runs that failed their own, if any did."""
    if cluster.expect:
        return [cluster.summary]
    labels = [machine.with_bad_gpus for machine in cluster.faulty]
    if not labels:
        return []
    whose = "its" if len(labels) == 1 else "their"
    return [f"Failed {whose} own verdict: {listed(labels, most=32)}."]


def tone(cluster: Cluster) -> str:
    """The verdict's `Page.tone`."""
    return TONES[cluster.outcome]


def notices(cluster: Cluster) -> list[str]:
    """Name the nodes that have no run, with the reason, and those that have several."""
    labels_by_reason: dict[str, list[str]] = {}
    for machine in cluster.machines:
        if machine.unreadable:
            labels_by_reason.setdefault(machine.unreadable, []).append(machine.label)
    sentences = [f"{listed(labels)}: {reason}" for reason, labels in labels_by_reason.items()]
    for machine in cluster.machines:
        if len(machine.runs) > 1:
            sentences.append(f"{listed(machine.runs)} share a GPU, so they count as one node.")
    return sentences


def _faults(cluster: Cluster) -> list[NodeFault]:
    return [fault for machine in cluster.faulty for fault in machine.faults]


def faults_in_words(cluster: Cluster) -> list[str]:
    """A sentence on each fault. A node without a run is left out, since a notice has the reason."""
    sentences = []
    for label, _, fault in (each for machine in cluster.faulty if machine.runs for each in machine.faults):
        place = f"{label} {fault.check.device}".strip()
        if fault.is_on_every_gpu:
            place = f"{label}, on every GPU (for example {fault.check.device})"
        sentence = f"{place}, {fault.check.name}: {fault.check.text}"
        if fault.consequences:
            sentence += f" So it also fails {listed(check.name for check in fault.consequences)}."
        sentences.append(sentence)
    if len(sentences) > MOST_FAULTS_IN_WORDS:
        return [
            *sentences[:MOST_FAULTS_IN_WORDS],
            f"report.html has {len(sentences) - MOST_FAULTS_IN_WORDS} more.",
        ]
    return sentences


def _place_cells(found: NodeFault) -> dict[str, str]:
    """The cells by which a vendor finds a fault's GPU. Two GPUs of one board share a serial number."""
    cells = {"Node": found.label, "GPU": found.fault.check.device, "Serial or UUID": ""}
    if found.gpu:
        cells["Serial or UUID"] = found.gpu.board.serial or found.gpu.uuid
    if found.fault.is_on_every_gpu:
        cells["GPU"] = f"all, such as {found.fault.check.device}"
    return cells


def _faults_section(faulty: Sequence[Machine], faults: Sequence[NodeFault]) -> Section:
    """A row for each fault, with the checks that fail because of it."""
    records = []
    for found in faults:
        check = found.fault.check
        cells = {
            "Check": check.name,
            "Cause": check.cause,
            "Measured": check.measured,
            "Expected": check.expected,
            "Consequences": "; ".join(f"{each.name}: {each.measured}" for each in found.fault.consequences),
        }
        records.append(_place_cells(found) | cells)
    return Section(
        FAULTS,
        "What is wrong?",
        [f"{counted(len(faults), 'fault')}, on {counted(len(faulty), 'node')}."],
        note="The column Expected gives the pass mark. A datasheet gives a theoretical peak, which no GPU "
        "quite reaches.",
        table=text_table(records),
        open_rows=OPEN_FAULTS,
    )


def _evidence_section(faults: Sequence[NodeFault]) -> Section:
    """The whole text of each failed check. A fault's consequences stand under it."""
    records = []
    for found in faults:
        check = found.fault.check
        records.append(_place_cells(found) | {"Check": check.name, "Evidence": check.text})
        records += [
            {"Check": f"and so {each.name}", "Evidence": each.text} for each in found.fault.consequences
        ]
    return Section("evidence", "What was found, in full?", [], table=text_table(records), in_markdown=False)


def _remark_on(node_check: NodeCheck) -> str:
    """A check's word among `REMARKS`. Empty if it passed or failed, or is an unknown that nobody ordered."""
    check = node_check.check
    if check.waived:
        return "waived"
    if check.status == "warning":
        return "warning"
    if check.status == "unknown" and node_check.is_ordered:
        return NOT_CHECKED if check.is_unchecked else "unknown"
    return ""


def _grouped(checks: Iterable[NodeCheck], key: Callable[[NodeCheck], str]) -> dict[str, list[NodeCheck]]:
    groups: dict[str, list[NodeCheck]] = {}
    for check in checks:
        groups.setdefault(key(check), []).append(check)
    return groups


def _where(cluster: Cluster, checks: Sequence[NodeCheck], most: int) -> str:
    """Name up to `most` of the checks' nodes, each with its GPUs unless all of them are meant."""
    runs = cluster.latest_runs
    places = []
    for label, of_node in _grouped(checks, lambda each: each.label).items():
        devices = dict.fromkeys(each.check.device for each in of_node)
        is_whole_node = "" in devices or all(gpu.device in devices for gpu in runs[label].run.gpus)
        places.append(label if is_whole_node else f"{label} ({', '.join(devices)})")
    if len(runs) > 1 and places == list(runs):
        return "every node that has a run" if len(runs) < len(cluster.machines) else "every node"
    return listed(places, most=most)


def _remarks(cluster: Cluster) -> list[Section]:
    """The checks that neither passed nor failed. One that reads the same on several nodes has one row."""
    by_remark = _grouped((check for machine in cluster.machines for check in machine.checks), _remark_on)
    answer = []
    remedies = []
    records = []
    for remark in REMARKS:
        phrases = []
        for name, of_name in _grouped(by_remark.get(remark, []), lambda each: each.check.name).items():
            phrases.append(f"{name} on {_where(cluster, of_name, most=4)}")
            for text, alike in _grouped(of_name, lambda each: each.check.text).items():
                where = _where(cluster, alike, most=len(alike))
                records.append({"Where": where, "Check": name, "Verdict": remark, "Evidence": text})
                if remark == NOT_CHECKED:
                    remedies.append(
                        f"{_where(cluster, alike, most=4)}, {name}: {text.removeprefix('Not checked: ')}"
                    )
        if phrases:
            answer.append(f"{remark.capitalize()}: {'; '.join(phrases)}.")
    if not records:
        return []
    answer += remedies[:MOST_REMEDIES]
    return [Section("open", "What was not checked, waived or warned of?", answer, table=text_table(records))]


def sections(cluster: Cluster) -> list[Section]:
    """The sections on the nodes' checks. There are none if every check passed."""
    faults = _faults(cluster)
    if not faults:
        return _remarks(cluster)
    return [_faults_section(cluster.faulty, faults), _evidence_section(faults), *_remarks(cluster)]
