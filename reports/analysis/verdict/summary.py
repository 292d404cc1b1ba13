"""A verdict's checks, summed up in a few sentences."""

from collections.abc import Sequence
from dataclasses import replace

from warpmeter.record import Run
from warpmeter.reports.analysis.verdict.check import Check, Outcome, outcome_of
from warpmeter.reports.compare.finding import State
from warpmeter.reports.format import counted, listed

OPENINGS = {
    Outcome.ACCEPTED: "Accepted",
    Outcome.RETURNED: "Not accepted",
    Outcome.NOT_FULLY_CHECKED: "Not fully checked",
}


def _phrase(name: str, cause: str, devices: Sequence[str], run: Run) -> str:
    """Name one check, with its cause and, unless that is all of them, the GPUs that it is about."""
    is_about_node = not devices[0]
    if is_about_node:
        return cause if name in ("count", "model") and cause else name
    phrase = name
    if len(devices) != len(run.gpus):
        phrase += f" on {listed(devices, most=len(devices))}"
    if cause not in ("", name):
        phrase += f" ({cause})"
    return phrase


def _name_checks(checks: Sequence[Check], run: Run, with_causes: bool = False) -> str:
    """List the checks, as `fp32 on gpu1 and gpu2 (heat)`."""
    devices_of: dict[tuple[str, str], list[str]] = {}
    for check in checks:
        cause = check.cause if with_causes else ""
        devices_of.setdefault((check.name, cause), []).append(check.device)
    phrases = [_phrase(name, cause, devices, run) for (name, cause), devices in devices_of.items()]
    return listed(phrases, most=len(phrases) if with_causes else 5)


def _passed_sentence(passed: Sequence[Check], run: Run) -> str:
    """Name the checks if each of them passed on every GPU, and otherwise count them."""
    names = dict.fromkeys(check.name for check in passed)
    on_every_gpu = len(passed) == len(names) * len(run.gpus)
    text = listed(names) if on_every_gpu else counted(len(passed), "check")
    if len(run.gpus) > 1:
        text += f" on {counted(len(run.gpus), 'GPU')}"
    return f"As expected: {text}."


def _with_plain_name(check: Check) -> Check:
    return replace(check, name="some health readings") if check.name == "unread" else check


def summarise(checks: Sequence[Check], run: Run) -> str:
    """Write the verdict's summary: whether the node is accepted, and then a sentence for each group."""
    if not checks:
        return "No GPU was measured, so there is no datasheet to judge by."

    def in_state(state: State | None) -> list[Check]:
        return [check for check in checks if check.state is state]

    speed_names = {"interconnect", *(result.check for result in run.results)}
    passed_speeds = [check for check in in_state(State.PASSED) if check.name in speed_names]
    warnings = [check for check in in_state(None) if check.status == "warning"]
    remarks = [_with_plain_name(check) for check in in_state(None) if check.status == "unknown"]

    sentences = []
    if run.expect:
        waived = len(in_state(State.WAIVED))
        with_waivers = f", with {counted(waived, 'check')} waived" if waived else ""
        sentences.append(f"{OPENINGS[outcome_of(checks)]}{with_waivers}.")
    if failed := in_state(State.FAILED):
        sentences.append(f"Low: {_name_checks(failed, run, with_causes=True)}.")
    elif passed_speeds:
        sentences.append(_passed_sentence(passed_speeds, run))
    if warnings:
        sentences.append(f"Warning: {_name_checks(warnings, run, with_causes=True)}.")
    groups = {"Not checked": in_state(State.UNCHECKED), "Unknown": remarks, "Waived": in_state(State.WAIVED)}
    sentences += [f"{title}: {_name_checks(group, run)}." for title, group in groups.items() if group]
    return " ".join(sentences)
