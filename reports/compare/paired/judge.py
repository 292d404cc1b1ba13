"""A pull request as a whole: which comparisons are still open, and the outcome."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from warpmeter.record import Result
from warpmeter.record.model import ABOVE_PEAK, FLAGS, NOT_LOADED, POSITIONAL, SAME_INPUTS, TF32, WARM_L2
from warpmeter.reports.compare.finding import Finding, Outcome, State, worst_first
from warpmeter.reports.compare.paired import ratio
from warpmeter.reports.compare.paired.growth import growth_notes
from warpmeter.reports.compare.paired.ratio import Limits
from warpmeter.reports.compare.paired.samples import PairedSamples
from warpmeter.reports.compare.paired.verdict import BothSettings, finding_for, needs_waiver
from warpmeter.reports.compare.settings import Settings, waiver_line
from warpmeter.reports.format import counted, listed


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
        yield (
            "Files that git ignores are missing from both checkouts. If a benchmark needs them, create "
            "them with --build."
        )
    unclear = [finding for finding in findings if finding.verdict == "unclear"]
    if unclear:
        sentence = f"Time ran out with {counted(len(unclear), 'benchmark')} unclear"
        if any(finding.state is State.UNCHECKED for finding in unclear):
            sentence += ", which may hide a large regression"
        yield f"{sentence}. Raise --budget to sample for longer."
    yield from growth_notes({finding.name: samples for samples, finding in zip(job, findings, strict=True)})
    for flag in (POSITIONAL, WARM_L2, ABOVE_PEAK, TF32, SAME_INPUTS):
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
    findings = [finding_for(samples, _name(samples.named, job), settings, job_size) for samples in job]
    return Outcome(
        findings=worst_first(findings),
        obstacle=_obstacle(job, findings, require_gpu),
        notes=list(_advice(job, findings, settings.head)),
        waiver_lines=[
            waiver_line(samples.named.key)
            for samples, finding in zip(job, findings, strict=True)
            if needs_waiver(finding)
        ],
    )
