"""Judging a pull request's head against its base, from the ratio that each fresh pair of processes gave.

A process keeps its memory layout, and so its luck, for life. Its samples are therefore no independent
evidence, and the unit here is the pair.
"""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

import numpy as np

from warpmeter.record import Result
from warpmeter.record.model import ABOVE_PEAK, FLAGS, LONG_LAUNCH_S, NOT_LOADED, POSITIONAL, WARM_L2
from warpmeter.reports.compare.change import Change, Direction, from_log
from warpmeter.reports.compare.finding import Finding, Outcome, State, as_share, worst_first
from warpmeter.reports.compare.settings import Setting, Settings
from warpmeter.reports.format import Estimate, counted, listed
from warpmeter.stats import TrimmedMean

THRESHOLD_PERCENT = 3
MIN_PAIRS = 5
TINY_S = 1e-12  # stands for a sample in which the timer did not tick
FALSE_ALARMS = 0.005  # the chance, at one look, that noise alone shows any of a job's benchmarks as slower
MAX_UNCLEAR_PERCENT = 10  # an interval that reaches further past the threshold may hide a large regression

_STATES = {
    "regressed": State.FAILED,
    "unjudged": State.UNCHECKED,
    "improved": State.PASSED,
    "unchanged": State.PASSED,
}


@dataclass(eq=False)
class PairedSamples:
    """One benchmark on the two sides. A side that does not have it is None."""

    base: Result | None
    head: Result | None
    log_ratios: list[float] = field(default_factory=list)  # of head over base, from each pair of processes
    base_times_s: list[float] = field(default_factory=list)
    counts_host_time: bool = False

    def add(self, rounds: Sequence[Sequence[tuple[float, float]]]) -> None:
        """Add one pair's rounds. In each, both sides give a call's seconds, and the host's to launch it."""
        times = np.maximum(rounds, TINY_S)
        own_s, launch_s = np.median(times, axis=0).T
        # A GPU's time says little of a function that keeps the host far busier than launching does.
        if (launch_s > np.maximum(own_s, LONG_LAUNCH_S)).any():
            self.counts_host_time = True
        base_s, head_s = (times.max(axis=2) if self.counts_host_time else times[..., 0]).T
        self.log_ratios.append(float(np.median(np.log(head_s / base_s))))
        self.base_times_s.append(float(np.median(base_s)))

    @property
    def named(self) -> Result:
        """The result that gives it its name: the head's, if there is one."""
        found = self.head or self.base
        assert found
        return found

    @property
    def names(self) -> tuple[str, ...]:
        """What the settings may call it."""
        return self.named.id, *self.named.aliases

    @property
    def is_comparable(self) -> bool:
        """Whether both sides have the same version of it, and neither has failed or skipped it so far."""
        if not self.base or not self.head:
            return False
        return self.base.version == self.head.version and self.base.status == self.head.status == "ok"

    @property
    def is_compared(self) -> bool:
        return self.is_comparable and bool(self.log_ratios)

    @property
    def log_work_ratio(self) -> float:
        """The logarithm of the work that the head declares over the base's."""
        if not self.base or not self.head or self.base.unit != self.head.unit:
            return 0
        return math.log(self.head.work_per_call / self.base.work_per_call)


def _threshold(setting: Setting) -> float:
    return 1 + (setting.threshold_percent or THRESHOLD_PERCENT) / 100


def _change(log_ratio: TrimmedMean, setting: Setting, job_size: int) -> Change:
    """The change with its 95% interval. The margin widens that to the risk that is left for one benchmark."""
    half_width = log_ratio.half_width()
    logs = (log_ratio.value - half_width, log_ratio.value, log_ratio.value + half_width)
    margin = log_ratio.half_width(FALSE_ALARMS / job_size) - half_width
    return Change(
        ratio=Estimate(*map(from_log, logs)), threshold=_threshold(setting), margin=from_log(margin)
    )


def _judged_log_ratio(samples: PairedSamples) -> TrimmedMean:
    """The ratio that decides. A head with more work regresses only if both time and rate are worse."""
    of_times = TrimmedMean.of(samples.log_ratios)
    return of_times._replace(value=of_times.value - max(samples.log_work_ratio, 0))


def _verdict_of(change: Change) -> str:
    if change.direction is Direction.SLOWER:
        return "regressed"
    if change.direction is Direction.FASTER:
        return "improved"
    if change.ratio.high < change.threshold:
        return "unchanged"
    return "unclear"


def _job_size(job: Sequence[PairedSamples]) -> int:
    """How many benchmarks share the job's risk of a false alarm."""
    return max(sum(samples.is_comparable for samples in job), 1)


def _is_settled(samples: PairedSamples, setting: Setting, job_size: int) -> bool:
    """Whether more pairs are unlikely to change the verdict."""
    if len(samples.log_ratios) < MIN_PAIRS:
        return False
    log_ratio = _judged_log_ratio(samples)
    change = _change(log_ratio, setting, job_size)
    verdict = _verdict_of(change)
    if verdict == "regressed":
        return change.ratio.low > change.threshold
    if verdict == "unchanged":
        highest = from_log(log_ratio.value + log_ratio.half_width(0.01))
        return highest < change.threshold and change.ratio.low > change.threshold**-2
    return verdict == "improved"


def unsettled(job: Sequence[PairedSamples], settings: Settings) -> list[PairedSamples]:
    """The benchmarks whose verdict more pairs of processes might change."""
    job_size = _job_size(job)
    compared = [samples for samples in job if samples.is_compared]
    return [samples for samples in compared if not _is_settled(samples, settings.of(samples.names), job_size)]


def _why_not_compared(base: Result | None, head: Result | None, gates: bool) -> tuple[str, str]:
    """The verdict and the note of a benchmark that has no ratio."""
    if base and base.status == "failed":
        if head is None:
            return "unjudged", f"the base failed: {base.reason}"
        if head.status == "failed":
            return "unjudged", f"both sides failed: {head.reason}"
    if head is None:
        return "removed", ""
    if head.status == "failed":
        return "failed", head.reason
    if head.status == "skipped":
        if gates and base and base.status != "skipped":
            return "failed", f"skipped, unlike the base: {head.reason}"
        return "skipped", head.reason
    if base is None:
        return "new", ""
    if base.version != head.version:
        return "redefined", f"version {base.version} became {head.version}"
    if base.status == "skipped":
        return "new", f"the base skips it: {base.reason}"
    if base.status == "failed":
        return "unjudged", f"the base failed: {base.reason}"
    return "unjudged", "it was never measured"


def _notes_on(samples: PairedSamples) -> Iterator[str]:
    """What a reader needs to know about the ratio of a benchmark that both sides measured."""
    assert samples.base and samples.head
    if samples.log_work_ratio:
        yield f"it declares {math.exp(samples.log_work_ratio):.3g} times the work"
    if samples.counts_host_time:
        yield "the host's time, which is longer than the GPU's"
    if samples.base.device != samples.head.device:
        yield f"it moved from {samples.base.device} to {samples.head.device}"


def _state(verdict: str, change: Change | None, gates: bool) -> State | None:
    if verdict == "failed":  # no setting waives a benchmark that crashes or gives a wrong result
        return State.FAILED
    state = _STATES.get(verdict)
    if verdict == "unclear" and change:
        may_hide_much = change.ratio.high > change.threshold * (1 + MAX_UNCLEAR_PERCENT / 100)
        state = State.UNCHECKED if may_hide_much else None
    if gates:
        return state
    return State.WAIVED if state in (State.FAILED, State.UNCHECKED) else None


def _finding(samples: PairedSamples, name: str, setting: Setting, job_size: int) -> Finding:
    gates = setting.fail is not False
    change = None
    base_s = None
    head_s = None
    if samples.is_compared:
        change = _change(TrimmedMean.of(samples.log_ratios), setting, job_size)
        verdict = _verdict_of(_change(_judged_log_ratio(samples), setting, job_size))
        if samples.log_work_ratio and verdict in ("improved", "unchanged"):
            verdict = "redefined"
        note = "; ".join(_notes_on(samples))
        base_s = statistics.median(samples.base_times_s)
        head_s = base_s * change.ratio.value  # two separate medians would not have the paired ratio
    else:
        verdict, note = _why_not_compared(samples.base, samples.head, gates)
        if samples.head and samples.head.samples_s:
            _, head_s, _ = samples.head.call_seconds
    return Finding(
        id=samples.named.id,
        name=name,
        verdict=verdict,
        state=_state(verdict, change, gates),
        gates=gates,
        change=change,
        before=base_s and base_s * 1e9,
        after=head_s and head_s * 1e9,
        note=note,
        details={
            "low": as_share(change.ratio.low) if change else None,
            "high": as_share(change.ratio.high) if change else None,
            "base_seconds": base_s,
            "head_seconds": head_s,
            "pairs": len(samples.log_ratios),
        },
    )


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
    """Mark as skipped the benchmarks that only look removed, because a new skip hides them."""
    skips = [each.head for each in job if each.head and each.head.status == "skipped" and not each.base]
    for samples in job:
        gone = None if samples.head else samples.base
        skip = next((skip for skip in skips if gone and _hides(skip, gone)), None)
        if gone and skip:
            yield PairedSamples(gone, replace(gone, status="skipped", reason=skip.reason))
        else:
            yield samples


def _obstacle(job: Sequence[PairedSamples], findings: Sequence[Finding], require_gpu: bool) -> str:
    if not any(finding.change or finding.verdict == "redefined" for finding in findings):
        return "the two sides have no benchmark in common that runs"
    if require_gpu and not any(samples.is_compared and samples.named.device != "cpu" for samples in job):
        return "a GPU is required, and nothing was compared on one"
    return ""


def _advice(job: Sequence[PairedSamples], findings: Sequence[Finding], settings: Settings) -> Iterator[str]:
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


def judge_pairs(job: Sequence[PairedSamples], settings: Settings, require_gpu: bool = False) -> Outcome:
    """Give each benchmark of a pull request its verdict."""
    job_size = _job_size(job)
    findings = [
        _finding(samples, _name(samples.named, job), settings.of(samples.names), job_size)
        for samples in _with_hidden_skips(job)
    ]
    return Outcome(
        findings=worst_first(findings),
        obstacle=_obstacle(job, findings, require_gpu),
        notes=list(_advice(job, findings, settings)),
    )
