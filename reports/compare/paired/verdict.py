"""One benchmark's verdict in a pull request: it is compared, or fails, or is waived by name."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from warpmeter.reports.compare.finding import AT_FAULT, Finding, State, as_share
from warpmeter.reports.compare.paired import ratio
from warpmeter.reports.compare.paired.ratio import Limits
from warpmeter.reports.compare.paired.samples import PairedSamples, Rerun
from warpmeter.reports.compare.settings import Setting, Settings, waiver_line

EDITED_RATIO = 1.25  # beyond which a note says how the edited benchmark's own time differs
_STATES = {
    "regressed": State.FAILED,
    "failed": State.FAILED,
    "removed": State.FAILED,
    "unjudged": State.UNCHECKED,
    "improved": State.PASSED,
    "unchanged": State.PASSED,
}


@dataclass(frozen=True)
class BothSettings:
    """The working tree's settings, which decide, and the base's, which show what the change itself waives."""

    head: Settings
    base: Settings


def _why_no_rerun_counts(samples: PairedSamples) -> str:
    """Why the base's version of a benchmark shows nothing about the head's code."""
    if not samples.reruns:
        return "the head does not collect it, although its file is the same"
    first = samples.reruns[0]
    if first.is_compared and first.has_helpers:
        return "its timed call enters no other Python file of the repository"
    if first.is_compared:
        return "its file uses no other code of the repository"
    problems = [rerun.head.reason for rerun in samples.reruns if rerun.head and rerun.head.reason]
    return ": ".join(["the base's version does not run on the head's code", *problems[:1]])


def _why_removed(samples: PairedSamples) -> tuple[str, str]:
    """The verdict and the note of a benchmark that only the base has."""
    base = samples.named
    if base.status == "skipped":
        return "skipped", f"removed, and the base skips it: {base.reason}"
    if base.status == "failed":
        return "unjudged", f"the base failed: {base.reason}"
    return "removed", _why_no_rerun_counts(samples)


def _why_not_compared(samples: PairedSamples) -> tuple[str, str]:
    """The verdict and the note of a benchmark that has no ratio."""
    base = samples.base
    head = samples.head
    if head is None:
        return _why_removed(samples)
    if samples.has_status("failed"):
        return "unjudged", f"both sides failed: {head.reason}"
    if head.status == "failed":
        return "failed", head.reason
    if head.status == "skipped":
        if base and base.status != "skipped":
            return "failed", f"skipped, unlike the base: {head.reason}"
        return "skipped", head.reason
    if base is None:
        return "new", ""
    if samples.has_new_version:
        return "redefined", f"version {base.version} became {head.version}"
    if base.status == "skipped":
        return "new", f"the base skips it: {base.reason}"
    if base.status == "failed":
        return "unjudged", f"the base failed: {base.reason}"
    return "unjudged", "it was never measured"


def _without_ratio(samples: PairedSamples) -> Finding:
    verdict, note = _why_not_compared(samples)
    head = samples.head
    return Finding(
        id=samples.named.id,
        name="",
        verdict=verdict,
        state=State.WAIVED if verdict == "redefined" else _STATES.get(verdict),
        is_own_waiver=verdict == "redefined",
        after=head.call_seconds[1] * 1e9 if head and head.samples_s else None,
        note=note,
    )


def _what_was_edited(rerun: Rerun) -> str:
    if rerun.has_helpers:
        return "its data or a helper was edited"
    return "its file was edited" if rerun.file in rerun.restored else "its conftest.py was edited"


def _notes_on_edit(samples: PairedSamples, shown: PairedSamples) -> Iterator[str]:
    """Say which version of an edited benchmark the ratio is of."""
    if isinstance(shown, Rerun):
        how = _what_was_edited(shown) if samples.head else "renamed or removed"
        yield f"{how}, so this is the base's version on the head's code"
        if samples.is_compared:
            edited = math.exp(samples.whole.logs[0])
            if max(edited, 1 / edited) > EDITED_RATIO:
                yield f"the edited version takes about {edited:.2g} times the base's time"
    elif any(rerun.can_pass for rerun in samples.reruns):
        yield f"{_what_was_edited(samples.reruns[0])}, so the base's version ran on the head's code too"
    elif any(not rerun.has_helpers for rerun in samples.reruns):
        yield f"each side ran its own version, since {_why_no_rerun_counts(samples)}"


def _with_ratio(samples: PairedSamples, comparison: PairedSamples, limits: Limits) -> Finding:
    """The finding that one of a benchmark's comparisons would give it."""
    reading = ratio.read(comparison, limits)
    verdict = reading.verdict
    state = State.UNCHECKED if reading.is_unchecked else _STATES.get(verdict)
    notes = [reading.note, *ratio.notes_on(comparison), *_notes_on_edit(samples, comparison)]
    if comparison.has_left_the_gpu:
        verdict = "failed"
        state = State.FAILED
        notes.insert(0, "it no longer gives the GPU any work")
    elif comparison.log_work_ratio and state is State.PASSED:
        verdict = "redefined"
    interval = reading.change.ratio
    usual = 1 + ratio.THRESHOLD_PERCENT / 100
    is_tolerated = verdict == "unchanged" and (interval.low > usual or interval.high < 1 / usual)
    base_times, head_times = comparison.usual_times
    is_on_gpu = comparison.named.device != "cpu"
    return Finding(
        id=samples.named.id,
        name="",
        verdict=verdict,
        state=state,
        is_tolerated=is_tolerated,
        change=reading.change,
        before=reading.base_s * 1e9,
        after=reading.base_s * 1e9 * interval.value,  # two separate medians would not have the paired ratio
        note="; ".join(filter(None, notes)),
        details={
            "low": as_share(interval.low),
            "high": as_share(interval.high),
            "base_launch_seconds": base_times.launch_s if is_on_gpu else None,
            "head_launch_seconds": head_times.launch_s if is_on_gpu else None,
            "pairs": comparison.pairs,
        },
    )


def _severity(finding: Finding) -> tuple[bool, bool, bool]:
    return finding.state is State.FAILED, finding.state is State.UNCHECKED, finding.verdict == "unclear"


def _under(setting: Setting, samples: PairedSamples, job_size: int) -> Finding:
    """A benchmark's finding under one side's setting: that of its worst comparison."""
    findings = []
    for comparison in samples.comparisons:
        finding = _with_ratio(samples, comparison, Limits.of(setting, job_size))
        if comparison.can_pass or finding.fails:
            findings.append(finding)
    finding = max(findings, key=_severity) if findings else _without_ratio(samples)
    # No setting waives a benchmark that crashes or gives a wrong result.
    has_crashed = finding.verdict == "failed" and samples.named.status == "failed"
    if setting.fail is not False or has_crashed:
        return finding
    if finding.state in AT_FAULT:
        verdict = "skipped" if samples.named.status == "skipped" else finding.verdict
        return replace(finding, verdict=verdict, state=State.WAIVED, gates=False)
    return replace(finding, state=None, gates=False)


def needs_waiver(finding: Finding) -> bool:
    """Whether it blocks the pull request because nothing can be compared, which only a waiver mends."""
    return finding.state in AT_FAULT and finding.verdict in ("removed", "unjudged")


def finding_for(samples: PairedSamples, name: str, settings: BothSettings, job_size: int) -> Finding:
    """Judge a benchmark by the head's settings. What only those let pass is the pull request's own waiver."""
    setting = settings.head.of(samples.names)
    finding = _under(setting, samples, job_size)
    under_base = _under(settings.base.of(samples.names), samples, job_size)
    if under_base.state in AT_FAULT and finding.state not in AT_FAULT:
        if finding.state is not State.WAIVED:
            finding = under_base  # which the head's higher threshold lets pass
        finding = replace(finding, state=State.WAIVED, is_own_waiver=True)
    if needs_waiver(finding):
        finding = replace(finding, note=f"{finding.note}; to waive it: {waiver_line(samples.named.key)}")
    details = {
        "low": None,
        "high": None,
        "base_seconds": finding.before and finding.before / 1e9,
        "head_seconds": finding.after and finding.after / 1e9,
        "base_launch_seconds": None,
        "head_launch_seconds": None,
        "pairs": samples.pairs,
    }
    return replace(finding, name=name, details=details | finding.details)
