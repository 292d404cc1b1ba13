"""What a judge says of each benchmark, and the exit status that follows."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from warpmeter.record import Json
from warpmeter.reports.compare.change import Change, Direction


class State(StrEnum):
    """What became of an item that a judge must account for."""

    PASSED = "passed"  # it was measured, and it holds
    FAILED = "failed"  # it was measured, and it does not
    UNCHECKED = "unchecked"  # it was not measured, or the measurement cannot be trusted
    WAIVED = "waived"  # the user said so, by name


AT_FAULT = (State.FAILED, State.UNCHECKED)  # the states that stand in the way of exit status 0


_WORST_VERDICT_FIRST = (
    "regressed",
    "failed",
    "missing",
    "unclear",
    "inconclusive",
    "unjudged",
    "skipped",
    "changed",
    "removed",
    "redefined",
    "improved",
    "new",
    "unchanged",
    "identical",
)


def as_share(ratio: float) -> float | None:
    """A ratio as the JSON files have it: 1.25 becomes 0.25, and what is unknown None."""
    return round(ratio - 1, 5) if 0 < ratio < math.inf else None


@dataclass(frozen=True, kw_only=True)
class Finding:
    """The verdict on one benchmark, or on one kernel's machine code."""

    id: str
    name: str  # as people read it
    noun: str = "benchmark"
    verdict: str  # the judge's own word, which its JSON documents
    state: State | None  # None for what the judge only reports, such as a new benchmark
    gates: bool = True  # whether a slowdown of this benchmark would fail
    is_own_waiver: bool = False  # whether the pull request itself waives it, by a setting or a version
    is_tolerated: bool = False  # whether it is clearly not the same, although within its threshold
    is_notable: bool = False  # whether it comes before others of its verdict
    cells: Mapping[str, str] = field(default_factory=dict)  # of its row in a table, if nothing was timed
    change: Change | None = None
    before: float | None = None  # these two are in `unit`
    after: float | None = None
    unit: str = "ns"
    cause: str = ""  # what else has changed
    note: str = ""
    details: Json = field(default_factory=dict)  # the keys that only this judge's JSON has

    @property
    def fails(self) -> bool:
        return self.state is State.FAILED

    def as_json(self) -> Json:
        return {
            "id": self.id,
            "verdict": self.verdict,
            "state": self.state,
            "change": as_share(self.change.ratio.value) if self.change else None,
            **self.details,
            "fails": self.fails,
            "note": self.note or None,
        }


def in_verdict_order(findings: Iterable[Finding]) -> list[Finding]:
    """Sort a gate's findings by their verdict alone, the worst first."""
    return sorted(findings, key=lambda finding: _WORST_VERDICT_FIRST.index(finding.verdict))


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Sort a gate's findings: failures, then by verdict, those that gate or are notable, and size."""

    def rank(finding: Finding) -> tuple[bool, int, bool, bool, float]:
        size = max(finding.change.ratio.value, finding.change.speedup.value) if finding.change else 0
        place = _WORST_VERDICT_FIRST.index(finding.verdict)
        return not finding.fails, place, not finding.gates, not finding.is_notable, -size

    return sorted(findings, key=rank)


_STATES = {
    Direction.SLOWER: State.FAILED,
    Direction.FASTER: State.PASSED,
    Direction.WITHIN_NOISE: State.PASSED,
    Direction.UNCLEAR: State.UNCHECKED,
}


def finding_of(name: str, change: Change, *, before: float, after: float, unit: str) -> Finding:
    """The finding of a judge that has nothing to add to a change, and whose verdict is its direction."""
    return Finding(
        id=name,
        name=name,
        verdict=change.direction,
        state=_STATES[change.direction],
        change=change,
        before=before,
        after=after,
        unit=unit,
    )


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """All that a gate found."""

    findings: Sequence[Finding]  # the worst first
    obstacle: str = ""  # why the job as a whole shows nothing, if so
    subject: str = ""  # a sentence on what was set against what
    notes: Sequence[str] = ()
    waiver_lines: Sequence[str] = ()  # for the settings, one for each benchmark that only a waiver lets pass
    bisect_commands: Sequence[str] = ()  # that find the commit of a regression
    changed_kernels: Sequence[Finding] | None = None  # beside a measured regression, if there is machine code

    def with_state(self, state: State) -> list[Finding]:
        return [finding for finding in self.findings if finding.state is state]

    @property
    def status(self) -> int:
        """The exit status. A failure outranks an unchecked item."""
        if self.with_state(State.FAILED):
            return 1
        if self.obstacle or self.with_state(State.UNCHECKED):
            return 2
        return 0

    def as_json(self) -> str:
        """The text of `gate.json`, `compare.json` or `diff.json`."""
        return json.dumps([finding.as_json() for finding in self.findings], indent=1)
