"""Several machines with their checks, and whether together they are what was ordered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from warpmeter.hardware.devices import Gpu
from warpmeter.record import Json, Run
from warpmeter.record.files import as_utc
from warpmeter.reports.analysis import Analysis, among_nodes, analyse
from warpmeter.reports.analysis.fleet import Standing, rankings
from warpmeter.reports.analysis.verdict import identical
from warpmeter.reports.analysis.verdict.check import Check, Outcome, failed, outcome_of, passed
from warpmeter.reports.analysis.verdict.faults import Fault, faults_among
from warpmeter.reports.analysis.verdict.fleet import Fleet, OtherNodes
from warpmeter.reports.format import counted, listed, printable

FEWEST_RUNS_OF_AN_ORDER = 2  # for a ranking: nodes that were ordered together are meant to be alike


@dataclass(frozen=True, kw_only=True)
class NodeCheck:
    """A check, with the node that it is about."""

    label: str
    check: Check
    is_ordered: bool  # whether its run was judged against an --expect


class NodeFault(NamedTuple):
    """A fault, with the node and the GPU that have it."""

    label: str
    gpu: Gpu | None
    fault: Fault


@dataclass(frozen=True)
class Machine:
    """One node, with all of its runs. A fault in any of them counts, so a second try hides nothing."""

    label: str
    runs: Mapping[str, Analysis]  # the latest last; none where its folder could not be read
    unreadable: str = ""  # why it could not

    @cached_property
    def checks(self) -> list[NodeCheck]:
        """The checks of all its runs. A node without a run has one check, which fails it.

        What an earlier run left unchecked is left out, since measuring again is how that is mended.
        """
        if not self.runs:
            no_run = failed(
                "run", "", text=self.unreadable, cause="no run", measured="no run", expected="a whole run"
            )
            return [NodeCheck(label=self.label, check=no_run, is_ordered=True)]
        latest = list(self.runs.values())[-1]
        checks = []
        for analysis in self.runs.values():
            for check in analysis.verdict.checks:
                if analysis is latest or not check.is_unchecked:
                    checks.append(
                        NodeCheck(label=self.label, check=check, is_ordered=bool(analysis.run.expect))
                    )
        return checks

    @cached_property
    def faults(self) -> list[NodeFault]:
        """What is wrong with it."""
        if not self.runs:
            return [NodeFault(self.label, None, Fault(self.checks[0].check))]
        return [
            NodeFault(self.label, analysis.run.gpu(fault.check.device), fault)
            for analysis in self.runs.values()
            for fault in faults_among(analysis.verdict.checks, len(analysis.run.gpus))
        ]

    @property
    def outcome(self) -> Outcome:
        """What becomes of it. What a run left out counts only against an order."""
        return outcome_of(each.check for each in self.checks if each.is_ordered or each.check.fails)

    @property
    def with_bad_gpus(self) -> str:
        """Its label, with each GPU that has a fault: `node3 (gpu1, gpu5)`."""
        devices = dict.fromkeys(
            each.check.device for each in self.checks if each.check.fails and each.check.device
        )
        return f"{self.label} ({', '.join(devices)})" if devices else self.label

    def as_json(self) -> Json:
        """Its entry in `verdict.json`."""
        return {
            "label": self.label,
            "accepted": self.outcome is Outcome.ACCEPTED,
            "outcome": self.outcome.words,
            "runs": list(self.runs),
            "checks": [each.check.as_json() for each in self.checks],
        }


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

    @cached_property
    def faulty(self) -> list[Machine]:
        """The nodes to return."""
        return [machine for machine in self.machines if machine.outcome is Outcome.RETURNED]

    @cached_property
    def not_fully_checked(self) -> list[Machine]:
        """The nodes with no fault, on which a required check could not be made."""
        return [machine for machine in self.machines if machine.outcome is Outcome.NOT_FULLY_CHECKED]

    @property
    def checks(self) -> list[Check]:
        """The checks of the cluster as a whole: that of the number of nodes, if one was given."""
        if self.wanted is None:
            return []
        measured = counted(len(self.machines), "node")
        text = f"{measured}, and {self.wanted} expected."
        if self.wanted == len(self.machines):
            return [passed("nodes", "", text=text)]
        return [
            failed("nodes", "", text=text, cause="wrong count", measured=measured, expected=str(self.wanted))
        ]

    @property
    def outcome(self) -> Outcome:
        """What becomes of the whole order."""
        if self.faulty or any(check.fails for check in self.checks):
            return Outcome.RETURNED
        return Outcome.NOT_FULLY_CHECKED if self.not_fully_checked else Outcome.ACCEPTED

    @property
    def heading(self) -> str:
        """The verdict in a few words, as the title of its page."""
        if len(self.faulty) == 1:
            return "Return this node"
        if self.faulty:
            return f"Return these {len(self.faulty)} nodes"
        if self.outcome is Outcome.RETURNED:
            return f"Not accepted: {counted(len(self.machines), 'node')} of {self.wanted}"
        if self.not_fully_checked:
            return self._unchecked_words
        if len(self.machines) == 1:
            return "The node is accepted"
        return f"All {len(self.machines)} nodes are accepted"

    @property
    def _unchecked_words(self) -> str:
        count = len(self.not_fully_checked)
        return f"{counted(count, 'node')} {'was' if count == 1 else 'were'} not fully checked"

    @property
    def summary(self) -> str:
        """The verdict in a few sentences, which name each node that is not accepted, and each bad GPU."""
        opening = self.heading
        if self.faulty:
            opening += f": {listed((each.with_bad_gpus for each in self.faulty), most=len(self.faulty))}"
        sentences = []
        if self.outcome is not Outcome.NOT_FULLY_CHECKED:
            sentences.append(f"{opening}.")
        sentences += [f"There are runs of {check.text}" for check in self.checks if check.fails]
        if self.not_fully_checked:
            labels = listed((machine.label for machine in self.not_fully_checked), most=32)
            sentences.append(f"{self._unchecked_words}: {labels}.")
        waived = [each for machine in self.machines for each in machine.checks if each.check.waived]
        if waived:
            sentences.append(f"{counted(len(waived), 'check')} {'is' if len(waived) == 1 else 'are'} waived.")
        return " ".join(sentences)

    def as_json(self) -> Json:
        """The content of `verdict.json`."""
        return {
            "accepted": self.outcome is Outcome.ACCEPTED,
            "outcome": self.outcome.words,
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


def _warn_of_outlier(analysis: Analysis, standing: Standing) -> Analysis:
    """Warn of a GPU that the ranking lists as slower, unless it fails a check already."""
    gpu = standing.device.gpu
    if not gpu or not standing.slower:
        return analysis
    if any(check.fails and check.device == gpu.device for check in analysis.verdict.checks):
        return analysis
    changes = listed(f"{name} is {standing.findings[name].change}" for name in standing.slower)
    text = f"The ranking lists it as an outlier: against the median, {changes}."
    warning = Check(identical.CHECK_NAME, gpu.device, status="warning", text=text, cause="outlier")
    checks = [
        warning
        if (check.name, check.device, check.status) == (warning.name, gpu.device, "as expected")
        else check
        for check in analysis.verdict.checks
    ]
    return replace(analysis, verdict=replace(analysis.verdict, checks=tuple(checks)))


def _held_to_each_other(cluster: Cluster) -> Cluster:
    """Judge each node again, now beside the others."""
    fleet = Fleet({label: analysis.judged for label, analysis in cluster.latest_runs.items()})
    standings = [
        each for ranked in rankings(cluster.latest_runs, FEWEST_RUNS_OF_AN_ORDER).values() for each in ranked
    ]
    machines = []
    for machine in cluster.machines:
        others = OtherNodes(fleet, machine.label)
        runs = {name: among_nodes(analysis, others) for name, analysis in machine.runs.items()}
        for standing in standings:
            if standing.device.label == machine.label:
                latest = list(runs)[-1]
                runs[latest] = _warn_of_outlier(runs[latest], standing)
        machines.append(replace(machine, runs=runs))
    return replace(cluster, machines=tuple(machines))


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
    return _held_to_each_other(Cluster(in_given_order, expect, wanted))
