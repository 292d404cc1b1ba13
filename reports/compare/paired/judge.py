"""A pull request's verdicts. Every benchmark of the base is compared, or fails, or is waived by name."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from warpmeter.record import Result
from warpmeter.record.model import ABOVE_PEAK, FLAGS, NOT_LOADED, POSITIONAL, WARM_L2
from warpmeter.reports.compare.finding import Finding, Outcome, State, as_share, worst_first
from warpmeter.reports.compare.paired import ratio
from warpmeter.reports.compare.paired.ratio import Limits
from warpmeter.reports.compare.paired.samples import PairedSamples, Rerun
from warpmeter.reports.compare.settings import Setting, Settings
from warpmeter.reports.format import counted, listed

EDITED_RATIO = 1.25  # beyond which a note says how the edited benchmark's own time differs
_AT_FAULT = (State.FAILED, State.UNCHECKED)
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


def _job_size(job: Sequence[PairedSamples]) -> int:
    return max(sum(len(samples.comparisons) for samples in job), 1)


def unsettled(job: Sequence[PairedSamples], settings: BothSettings) -> list[PairedSamples]:
    """The comparisons whose verdict more pairs of processes might change."""
    job_size = _job_size(job)
    open_verdicts = []
    for samples in job:
        limits = {Limits.of(side.of(samples.names), job_size) for side in (settings.head, settings.base)}
        for comparison in samples.comparisons:
            if not all(ratio.is_settled(comparison, each) for each in limits):
                open_verdicts.append(comparison)
    return open_verdicts


def _waiver_line(result: Result) -> str:
    """The line of the settings that waives a benchmark. JSON's string is TOML's too."""
    return f"{json.dumps(result.key, ensure_ascii=False)} = {{ fail = false }}"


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
    if finding.state in _AT_FAULT:
        verdict = "skipped" if samples.named.status == "skipped" else finding.verdict
        return replace(finding, verdict=verdict, state=State.WAIVED, gates=False)
    return replace(finding, state=None, gates=False)


def _needs_waiver(finding: Finding) -> bool:
    """Whether it blocks the pull request because nothing can be compared, which only a waiver mends."""
    return finding.state in _AT_FAULT and finding.verdict in ("removed", "unjudged")


def _finding(samples: PairedSamples, name: str, settings: BothSettings, job_size: int) -> Finding:
    setting = settings.head.of(samples.names)
    finding = _under(setting, samples, job_size)
    under_base = _under(settings.base.of(samples.names), samples, job_size)
    if under_base.state in _AT_FAULT and finding.state not in _AT_FAULT:
        if finding.state is not State.WAIVED:
            finding = under_base  # which the head's higher threshold lets pass
        finding = replace(finding, state=State.WAIVED, is_own_waiver=True)
    if _needs_waiver(finding):
        finding = replace(finding, note=f"{finding.note}; to waive it: {_waiver_line(samples.named)}")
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


def _name(result: Result, job: Sequence[PairedSamples]) -> str:
    """Name a benchmark as `softmax (n=1024)`, and with its file where the name alone would not do."""
    name = result.name
    is_shared = any(other.named.name == name and other.named.family != result.family for other in job)
    if is_shared or NOT_LOADED in result.flags:
        name = f"{result.family} {name}"
    if not result.params:
        return name
    params = ", ".join(f"{key}={value}" for key, value in sorted(result.params.items()))
    return f"{name} ({params})"


def _hides(skip: Result, gone: Result) -> bool:
    """Whether a skip on the head explains why the base's benchmark `gone` is absent there.

    It may be in the folder, file or class that is skipped, or have no parameters left.
    """
    in_file = PurePosixPath(skip.family).name == PurePosixPath(gone.family).name
    if NOT_LOADED not in skip.flags:
        return in_file and skip.name == gone.name
    is_folder = not skip.family.endswith(".py")
    return is_folder or (in_file and gone.name.startswith(skip.name.removesuffix("import")))


def _with_hidden_skips(job: Sequence[PairedSamples]) -> Iterator[PairedSamples]:
    """Mark as skipped the benchmarks that only look removed, because a new skip hides them.

    A skipped folder or case may have nothing to do with a removal, so a rerun that shows something stands.
    """
    skips = [each.head for each in job if each.head and each.head.status == "skipped" and not each.base]
    for samples in job:
        gone = None if samples.head else samples.base
        skip = next((skip for skip in skips if gone and _hides(skip, gone)), None)
        is_in_skipped_file = skip and NOT_LOADED in skip.flags and skip.family.endswith(".py")
        is_rerun = any(rerun.can_pass for rerun in samples.reruns)
        if gone and skip and (is_in_skipped_file or not is_rerun):
            yield PairedSamples(gone, replace(gone, status="skipped", reason=skip.reason))
        else:
            yield samples


def _obstacle(job: Sequence[PairedSamples], findings: Sequence[Finding], require_gpu: bool) -> str:
    if not any(finding.change or finding.verdict == "redefined" for finding in findings):
        return "the two sides have no benchmark in common that runs"
    compared = [comparison for samples in job for comparison in samples.comparisons if comparison.can_pass]
    if require_gpu and all(comparison.named.device == "cpu" for comparison in compared):
        return "a GPU is required, and nothing was compared on one"
    return ""


def _advice(job: Sequence[PairedSamples], findings: Sequence[Finding], settings: Settings) -> Iterator[str]:
    """What a reader should know about the job as a whole."""
    rerun = [samples for samples in job if any(each.can_pass for each in samples.reruns)]
    if rerun:
        which = counted(len(rerun), "edited, renamed or removed benchmark")
        yield f"For {which}, the base's version was run on the head's code."
    if any(finding.verdict == "unjudged" for finding in findings):
        yield "Each side has only the files that git does not ignore. Make any others with --build."
    unclear = [finding for finding in findings if finding.verdict == "unclear"]
    if unclear:
        sentence = f"Time ran out with {counted(len(unclear), 'benchmark')} unclear"
        if any(finding.state is State.UNCHECKED for finding in unclear):
            sentence += ", which may hide a large regression"
        yield f"{sentence}. --budget gives more."
    for flag in (POSITIONAL, WARM_L2, ABOVE_PEAK):
        flagged = dict.fromkeys(samples.named.name for samples in job if flag in samples.named.flags)
        if flagged:
            yield f"{listed(flagged, most=3)}: {FLAGS[flag]}."
    unused = settings.unused(samples.names for samples in job)
    if unused:
        yield f"In [tool.warpmeter.gate], no benchmark matches {listed(map(repr, unused))}."


def judge_pairs(job: Sequence[PairedSamples], settings: BothSettings, require_gpu: bool = False) -> Outcome:
    """Give each benchmark of a pull request its verdict."""
    job = list(_with_hidden_skips(job))
    job_size = _job_size(job)
    findings = [_finding(samples, _name(samples.named, job), settings, job_size) for samples in job]
    return Outcome(
        findings=worst_first(findings),
        obstacle=_obstacle(job, findings, require_gpu),
        notes=list(_advice(job, findings, settings.head)),
        waiver_lines=[
            _waiver_line(samples.named)
            for samples, finding in zip(job, findings, strict=True)
            if _needs_waiver(finding)
        ],
    )
