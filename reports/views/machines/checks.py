"""The nodes' checks: the verdict, the faults with their evidence, and what was waived or left open."""

from collections.abc import Callable, Iterable, Sequence

from warpmeter.reports.analysis.acceptance import Cluster, Machine, NodeCheck
from warpmeter.reports.format import counted, listed
from warpmeter.reports.render.document import Section, text_table

WORST_FAULTS = "faults"  # the name of that section
OPEN_NODES = 16  # of the table of worst faults
REMARKS = ("waived", "warning", "not checked")  # on a check that neither passed nor failed, by importance


def verdict(cluster: Cluster) -> list[str]:
    """The order's verdict. Without an order, the runs that failed their own, if any did."""
    if cluster.expect:
        return [cluster.summary]
    labels = [machine.label for machine in cluster.faulty]
    if not labels:
        return []
    whose = "its" if len(labels) == 1 else "their"
    return [f"Failed {whose} own verdict: {listed(labels, most=32)}."]


def tone(cluster: Cluster) -> str:
    """The verdict's `Page.tone`."""
    return "good" if cluster.accepted else "bad"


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


def _worst_first(cluster: Cluster) -> list[Machine]:
    """The nodes that have a fault: by their worst one, and then by how many they have."""
    return sorted(cluster.faulty, key=lambda machine: (machine.faults[0].precedence, -len(machine.faults)))


def worst_faults_in_words(cluster: Cluster) -> list[str]:
    """A sentence on the worst fault of each node that has a run and a fault."""
    sentences = []
    for machine in _worst_first(cluster):
        if machine.unreadable:  # a notice has the reason
            continue
        check = machine.faults[0].check
        place = f"{machine.label} {check.device}".strip()
        sentences.append(f"{place}, {check.name}: {check.text}")
    return sentences


def _place_cells(fault: NodeCheck) -> dict[str, str]:
    """The cells by which a vendor finds a fault's GPU."""
    cells = {"Node": fault.label, "GPU": fault.check.device, "Serial or UUID": ""}
    if fault.gpu:
        cells["Serial or UUID"] = fault.gpu.board.serial or fault.gpu.uuid
    return cells


def _count_and_name(faults: Sequence[NodeCheck]) -> str:
    """Sum up faults as "3, in dram and ecc". Empty for none."""
    if not faults:
        return ""
    names = dict.fromkeys(fault.check.name for fault in faults)
    return f"{len(faults)}, in {listed(names, most=5)}"


def _worst_faults(machines: Sequence[Machine]) -> Section:
    """A row for each node, with its worst fault."""
    records = []
    for machine in machines:
        worst, *others = machine.faults
        cells = {
            "Check": worst.check.name,
            "Measured": worst.check.measured,
            "Expected": worst.check.expected,
            "Cause": worst.check.cause,
            "Other faults": _count_and_name(others),
        }
        records.append(_place_cells(worst) | cells)
    fault_count = sum(len(machine.faults) for machine in machines)
    answer = f"{counted(fault_count, 'fault')}, on {counted(len(machines), 'node')}."
    if fault_count > len(machines):
        answer += " This is the worst of each node."
    return Section(WORST_FAULTS, "What is wrong?", [answer], table=text_table(records), open_rows=OPEN_NODES)


def _every_fault(machines: Sequence[Machine]) -> Section:
    """A row for each fault, with its evidence."""
    records = []
    for machine in machines:
        for fault in machine.faults:
            cells = {"Check": fault.check.name, "Cause": fault.check.cause, "Evidence": fault.check.text}
            records.append(_place_cells(fault) | cells)
    return Section(
        name="evidence",
        question="What was found, in full?",
        answer=[],
        table=text_table(records),
        open_rows=len(records),
        in_markdown=False,
    )


def _remark_on(node_check: NodeCheck) -> str:
    """A check's word among `REMARKS`. Empty if it passed or failed, or is an unknown that nobody ordered."""
    check = node_check.check
    if check.waived:
        return "waived"
    if check.status == "warning":
        return "warning"
    if check.status == "unknown" and node_check.is_ordered and not check.fails:
        return "not checked"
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
    records = []
    for remark in REMARKS:
        phrases = []
        for name, of_name in _grouped(by_remark.get(remark, []), lambda each: each.check.name).items():
            phrases.append(f"{name} on {_where(cluster, of_name, most=4)}")
            for text, alike in _grouped(of_name, lambda each: each.check.text).items():
                where = _where(cluster, alike, most=len(alike))
                records.append({"Where": where, "Check": name, "Verdict": remark, "Evidence": text})
        if phrases:
            answer.append(f"{remark.capitalize()}: {'; '.join(phrases)}.")
    if not records:
        return []
    return [Section("open", "What was waived, warned of or not checked?", answer, table=text_table(records))]


def sections(cluster: Cluster) -> list[Section]:
    """The sections on the nodes' checks. There are none if every check passed."""
    faulty = _worst_first(cluster)
    if not faulty:
        return _remarks(cluster)
    return [_worst_faults(faulty), _every_fault(faulty), *_remarks(cluster)]
