"""What a verdict is made of."""

from dataclasses import dataclass
from typing import Literal

from warpmeter.record import Json
from warpmeter.reports.compare.finding import State

Status = Literal["as expected", "warning", "low", "unknown"]
NOT_CHECKED = "not checked"  # the cause of an unknown that fails nothing, since it was never required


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
    missing: bool = False  # whether it should have been measured, and was not

    @property
    def state(self) -> State | None:
        """How it counts towards acceptance. None for a warning or an unknown that is only listed."""
        if self.waived:
            return State.WAIVED
        if self.status == "low":
            return State.FAILED
        if self.missing:
            return State.UNCHECKED
        if self.status == "as expected":
            return State.PASSED
        return None

    @property
    def fails(self) -> bool:
        """Whether it stops a node from being accepted."""
        return self.state in (State.FAILED, State.UNCHECKED)

    def as_json(self) -> Json:
        """Its entry in `verdict.json`."""
        keys = ("name", "device", "status", "text", "cause", "waived", "measured", "expected")
        return {key: getattr(self, key) for key in keys}


def passed(name: str, device: str, *, text: str) -> Check:
    return Check(name, device, status="as expected", text=text)


def not_checked(name: str, device: str, *, why: str) -> Check:
    """A check that was not made and is not required. It is listed, and fails nothing."""
    return Check(name, device, status="unknown", text=f"Not checked: {why}.", cause=NOT_CHECKED)


def missing(name: str, device: str, *, text: str, measured: str, expected: str) -> Check:
    """A check that is required and could not be made. It stops the node from being accepted."""
    return Check(
        name,
        device,
        status="unknown",
        text=text,
        cause="unmeasured",
        measured=measured,
        expected=expected,
        missing=True,
    )


def unmeasured(name: str, device: str, *, why: str) -> Check:
    """The `missing` check of a benchmark that gave no valid result."""
    one_line = " ".join(why.split()).rstrip(".")
    return missing(name, device, text=f"Not measured: {one_line}.", measured="nothing", expected="a result")


@dataclass(frozen=True)
class Verdict:
    """All the checks of one run, and a summary of them in a few sentences."""

    checks: tuple[Check, ...]
    summary: str

    @property
    def accepted(self) -> bool:
        return not any(check.fails for check in self.checks)

    def as_json(self) -> Json:
        """The content of `verdict.json`."""
        checks = [check.as_json() for check in self.checks]
        return {"accepted": self.accepted, "summary": self.summary, "checks": checks}
