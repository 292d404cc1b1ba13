"""What a verdict is made of."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from warpmeter.record import Json
from warpmeter.reports.compare.finding import State

Status = Literal["as expected", "warning", "low", "unknown"]
UNMEASURED = "unmeasured"  # the cause of a check that could not be made
# Remedies.
RUN_AGAIN = "Measure the node with `warpmeter run --quick --expect`, and without --only."
NO_NVML = "See whether nvidia-smi works there; a container needs NVIDIA_DRIVER_CAPABILITIES=compute,utility."


class Outcome(IntEnum):
    """What becomes of a node. Its value is the exit status."""

    ACCEPTED = 0
    RETURNED = 1
    NOT_FULLY_CHECKED = 2

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class Check:
    """What was found of one GPU, or about the whole node."""

    name: str  # what `--waive` calls it
    device: str  # "gpu0", ...; empty for the node
    status: Status
    text: str
    cause: str = ""
    waived: bool = False
    measured: str = ""  # these two are the gist of `text`, for a check that fails
    expected: str = ""
    is_required: bool = True  # whether the node is not fully checked while it is unknown

    @property
    def state(self) -> State | None:
        """How it counts towards acceptance. None for a warning, or an unknown that is only listed."""
        if self.waived:
            return State.WAIVED
        if self.status == "low":
            return State.FAILED
        if self.status == "unknown" and self.is_required:
            return State.UNCHECKED
        if self.status == "as expected":
            return State.PASSED
        return None

    @property
    def fails(self) -> bool:
        """Whether it returns the node."""
        return self.state is State.FAILED

    @property
    def is_unchecked(self) -> bool:
        return self.state is State.UNCHECKED

    def as_json(self) -> Json:
        """Its entry in `verdict.json`."""
        keys = ("name", "device", "status", "state", "text", "cause", "waived", "measured", "expected")
        return {key: getattr(self, key) for key in keys}


def passed(name: str, device: str, *, text: str) -> Check:
    return Check(name, device, status="as expected", text=text)


def failed(name: str, device: str, *, text: str, cause: str, measured: str, expected: str) -> Check:
    return Check(name, device, status="low", text=text, cause=cause, measured=measured, expected=expected)


def remark(name: str, device: str, *, text: str) -> Check:
    """Something that is unknown and was never required. It is listed, and fails nothing."""
    return Check(name, device, status="unknown", text=text, is_required=False)


def unchecked(name: str, device: str, *, why: str, remedy: str = "") -> Check:
    """A check that is required and could not be made. `remedy` is a sentence on how to make it run."""
    text = f"Not checked: {' '.join(why.split()).rstrip('.')}. {remedy}".strip()
    return Check(name, device, status="unknown", text=text, cause=UNMEASURED)


def severity(check: Check) -> tuple[bool, ...]:
    """The key by which the worst of some checks is the largest."""
    return check.fails, check.is_unchecked, check.status == "warning", check.status == "unknown"


def outcome_of(checks: Iterable[Check]) -> Outcome:
    """A failure outranks an unchecked item."""
    states = {check.state for check in checks}
    if State.FAILED in states:
        return Outcome.RETURNED
    return Outcome.NOT_FULLY_CHECKED if State.UNCHECKED in states else Outcome.ACCEPTED


@dataclass(frozen=True)
class Verdict:
    """All the checks of one run, and a summary of them in a few sentences."""

    checks: tuple[Check, ...]
    summary: str
    convicting: frozenset[str] = frozenset()  # the ids of experimental results that count against their GPU

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.checks)

    @property
    def accepted(self) -> bool:
        return self.outcome is Outcome.ACCEPTED

    def as_json(self) -> Json:
        """The content of `verdict.json`."""
        checks = [check.as_json() for check in self.checks]
        return {
            "accepted": self.accepted,
            "outcome": self.outcome.words,
            "summary": self.summary,
            "checks": checks,
        }
