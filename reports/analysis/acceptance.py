"""Whether a whole cluster is what was paid for: each node's verdict, and their number."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from warpmeter.record import Json, Run
from warpmeter.record.files import as_utc
from warpmeter.reports.analysis import Analysis, analyse
from warpmeter.reports.analysis.verdict.check import Check, missing, passed
from warpmeter.reports.format import counted, listed, printable


@dataclass(frozen=True)
class Machine:
    """One node, with all of its runs. A fault in any of them counts, so a second try hides nothing."""

    label: str
    runs: Mapping[str, Analysis]  # the latest last; none where its folder could not be read
    unreadable: str = ""  # why it could not

    @property
    def findings(self) -> list[tuple[Run | None, Check]]:
        """Each check, with the run that it is from. A node without a run has one check, which fails it."""
        if not self.runs:
            return [
                (None, missing("run", "", text=self.unreadable, measured="no run", expected="a whole run"))
            ]
        return [(analysis.run, check) for analysis in self.runs.values() for check in analysis.verdict.checks]

    @property
    def accepted(self) -> bool:
        return not any(check.fails for _, check in self.findings)

    def as_json(self) -> Json:
        checks = [check.as_json() for _, check in self.findings]
        return {"label": self.label, "accepted": self.accepted, "runs": list(self.runs), "checks": checks}


@dataclass(frozen=True)
class Cluster:
    """The nodes that were rented, and what was ordered."""

    machines: tuple[Machine, ...]
    expect: str  # of each node, as `--expect`
    wanted: int | None  # how many nodes, as `--nodes`

    @property
    def returned(self) -> list[Machine]:
        """The nodes that are not accepted."""
        return [machine for machine in self.machines if not machine.accepted]

    @property
    def checks(self) -> list[Check]:
        """The checks of the cluster as a whole: that of the number of nodes, if one was given."""
        if self.wanted is None:
            return []
        measured = counted(len(self.machines), "node")
        text = f"{measured}, and {self.wanted} expected."
        if self.wanted == len(self.machines):
            return [passed("nodes", "", text=text)]
        expected = str(self.wanted)
        return [
            Check(
                "nodes",
                "",
                status="low",
                text=text,
                cause="wrong count",
                measured=measured,
                expected=expected,
            )
        ]

    @property
    def accepted(self) -> bool:
        return not self.returned and not any(check.fails for check in self.checks)

    @property
    def heading(self) -> str:
        """The verdict in a few words, as the title of its page."""
        if len(self.returned) == 1:
            return "Return this node"
        if self.returned:
            return f"Return these {len(self.returned)} nodes"
        if not self.accepted:
            return f"Not accepted: {counted(len(self.machines), 'node')} of {self.wanted}"
        if len(self.machines) == 1:
            return "The node is accepted"
        return f"All {len(self.machines)} nodes are accepted"

    @property
    def summary(self) -> str:
        """The heading as a sentence with the nodes to return, and another if their number is wrong."""
        labels = listed((machine.label for machine in self.returned), most=32)
        sentences = [f"{self.heading}: {labels}." if labels else f"{self.heading}."]
        sentences += [f"There are runs of {check.text}" for check in self.checks if check.fails]
        return " ".join(sentences)

    def as_json(self) -> Json:
        """The content of `verdict.json`."""
        return {
            "accepted": self.accepted,
            "summary": self.summary,
            "checks": [check.as_json() for check in self.checks],
            "nodes": [machine.as_json() for machine in self.machines],
        }


class _RunsOfMachine(NamedTuple):
    gpu_uuids: set[str]
    run_names: list[str]


def _group_by_machine(runs: Mapping[str, Run]) -> list[list[str]]:
    """Group the runs' names. Runs are of one machine if they share a GPU, even by way of a third run."""
    groups: list[_RunsOfMachine] = []
    for name, run in runs.items():
        uuids = {gpu.uuid for gpu in run.gpus if gpu.uuid}
        sharing = [group for group in groups if uuids & group.gpu_uuids]
        groups = [group for group in groups if group not in sharing]
        names = []
        for group in sharing:
            uuids |= group.gpu_uuids
            names += group.run_names
        groups.append(_RunsOfMachine(uuids, [*names, name]))
    return [group.run_names for group in groups]


def judge(found: Mapping[str, Run | str], expect: str, wanted: int | None, waived: Sequence[str]) -> Cluster:
    """Judge every node against `expect`. A run's own --expect and --waive are ignored.

    `found` has each run by its name, or why it could not be read. `wanted` is the number of nodes.
    """
    runs = {}
    machines = {}
    for name, run_or_reason in found.items():
        if isinstance(run_or_reason, Run):
            runs[name] = replace(run_or_reason, expect=expect, waived=tuple(waived))
        else:
            machines[name] = Machine(name, runs={}, unreadable=printable(run_or_reason))
    for names in _group_by_machine(runs):
        label = names[0]
        oldest_first = sorted(names, key=lambda name: as_utc(runs[name].started))
        machines[label] = Machine(label, runs={name: analyse(runs[name]) for name in oldest_first})
    in_given_order = tuple(machines[name] for name in found if name in machines)
    return Cluster(in_given_order, expect, wanted)
