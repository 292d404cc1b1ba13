"""Several machines with their checks, and whether together they are what was ordered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from warpmeter.hardware.devices import Gpu
from warpmeter.record import Json, Run
from warpmeter.record.files import as_utc
from warpmeter.reports.analysis import Analysis, analyse
from warpmeter.reports.analysis.verdict import identical
from warpmeter.reports.analysis.verdict.check import Check, missing, passed
from warpmeter.reports.compare.finding import State
from warpmeter.reports.format import counted, listed, printable


@dataclass(frozen=True, kw_only=True)
class NodeCheck:
    """A check, with the node and the GPU that it is about."""

    label: str
    gpu: Gpu | None
    check: Check
    is_ordered: bool  # whether its run was judged against an --expect

    @property
    def is_fault(self) -> bool:
        """Whether it stands against the node. What a run left out counts only against an order."""
        return self.check.fails and (self.is_ordered or self.check.state is State.FAILED)

    @property
    def precedence(self) -> int:
        """Its place among faults, from 0: a failure, a lag behind identical GPUs, and what is unchecked.

        A lag often only repeats a failure of the same GPU.
        """
        if self.check.state is not State.FAILED:
            return 2
        return 1 if self.check.name == identical.CHECK_NAME else 0


@dataclass(frozen=True)
class Machine:
    """One node, with all of its runs. A fault in any of them counts, so a second try hides nothing."""

    label: str
    runs: Mapping[str, Analysis]  # the latest last; none where its folder could not be read
    unreadable: str = ""  # why it could not

    @cached_property
    def checks(self) -> list[NodeCheck]:
        """The checks of all its runs. A node without a run has one check, which fails it."""
        if not self.runs:
            no_run = missing("run", "", text=self.unreadable, measured="no run", expected="a whole run")
            return [NodeCheck(label=self.label, gpu=None, check=no_run, is_ordered=True)]
        checks = []
        for analysis in self.runs.values():
            is_ordered = bool(analysis.run.expect)
            for check in analysis.verdict.checks:
                gpu = analysis.run.gpu(check.device)
                checks.append(NodeCheck(label=self.label, gpu=gpu, check=check, is_ordered=is_ordered))
        return checks

    @cached_property
    def faults(self) -> list[NodeCheck]:
        """The checks that stand against it, the worst first."""
        return sorted((each for each in self.checks if each.is_fault), key=lambda fault: fault.precedence)

    @property
    def accepted(self) -> bool:
        return not self.faults

    def as_json(self) -> Json:
        """Its entry in `verdict.json`."""
        checks = [each.check.as_json() for each in self.checks]
        return {"label": self.label, "accepted": self.accepted, "runs": list(self.runs), "checks": checks}


@dataclass(frozen=True)
class Cluster:
    """Several machines, and what was ordered, if anything was."""

    machines: tuple[Machine, ...]
    expect: str = ""  # of each node, as `--expect`
    wanted: int | None = None  # how many nodes, as `--nodes`

    @cached_property
    def latest_runs(self) -> dict[str, Analysis]:
        """The last run of each node that has one, by the node's label."""
        return {machine.label: list(machine.runs.values())[-1] for machine in self.machines if machine.runs}

    @property
    def faulty(self) -> list[Machine]:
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
        wrong_count = Check(
            name="nodes",
            device="",
            status="low",
            text=text,
            cause="wrong count",
            measured=measured,
            expected=str(self.wanted),
        )
        return [wrong_count]

    @property
    def accepted(self) -> bool:
        return not self.faulty and not any(check.fails for check in self.checks)

    @property
    def heading(self) -> str:
        """The verdict in a few words, as the title of its page."""
        if len(self.faulty) == 1:
            return "Return this node"
        if self.faulty:
            return f"Return these {len(self.faulty)} nodes"
        if not self.accepted:
            return f"Not accepted: {counted(len(self.machines), 'node')} of {self.wanted}"
        if len(self.machines) == 1:
            return "The node is accepted"
        return f"All {len(self.machines)} nodes are accepted"

    @property
    def summary(self) -> str:
        """The heading as a sentence with the nodes to return, and another if their number is wrong."""
        labels = listed((machine.label for machine in self.faulty), most=32)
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


def without_order(runs: Mapping[str, Run]) -> Cluster:
    """Take each run as a machine of its own, with its own verdict. Two may be one machine's, days apart."""
    return Cluster(tuple(Machine(name, runs={name: analyse(run)}) for name, run in runs.items()))


def judge_order(
    found: Mapping[str, Run | str], *, expect: str, wanted: int | None, waived: Sequence[str]
) -> Cluster:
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
