"""The history gate's verdicts."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from warpmeter.record.history import History
from warpmeter.record.snapshot import CYCLES, NO_TIME, Benchmark, Point, Series, Snapshot
from warpmeter.reports.compare.change import Direction, from_log
from warpmeter.reports.compare.finding import Finding, Outcome, State, as_share, worst_first
from warpmeter.reports.compare.history.cause import likely_cause
from warpmeter.reports.compare.history.excuses import Refit, excused_by_new_card, is_excused_as_busy
from warpmeter.reports.compare.history.missing import identity, vanished
from warpmeter.reports.compare.history.past import Past, find_pasts
from warpmeter.reports.compare.history.since import since_keys, since_sentences
from warpmeter.reports.compare.history.timeline import Step, Timeline
from warpmeter.reports.compare.history.trend import SHORT_HISTORY, Trend, find_trends
from warpmeter.reports.compare.history.units import as_people_know_it
from warpmeter.reports.compare.settings import Settings
from warpmeter.reports.format import commit_text, counted, listed

MAX_REPEATS = 2  # after the first, only what would still fail the gate is measured again
NO_MATCH = "the history knows this hardware, but no benchmark matched"
GONE = "earlier runs of this selection have it"
ONLY_CALLERS_TIME = "it now waits for the GPU or fills its launch queue, so it has no time on the device"
_DIRECTIONS = {"regressed": Direction.SLOWER, "improved": Direction.FASTER}


@dataclass(frozen=True, kw_only=True)
class HistoryOutcome(Outcome):
    """An outcome with what is behind it, for the report's charts."""

    runs: Sequence[Snapshot]  # that were judged
    history: History  # without those
    trends: Mapping[str, Sequence[Trend]]  # by id; the first decides
    regressions: Mapping[str, Sequence[Step]]  # by id: the steps that each is made of, the earliest first


@dataclass(kw_only=True)
class _Item:
    """One benchmark that the gate accounts for, while it is being judged."""

    benchmark: Benchmark
    verdict: str
    note: str = ""
    gates_by_default: bool
    trends: Sequence[Trend] = ()

    @property
    def trend(self) -> Trend | None:
        """The trend that decides."""
        return self.trends[0] if self.trends else None

    @cached_property
    def steps(self) -> list[Step]:
        """The steps that make up its change, the earliest first."""
        if not self.trend or self.verdict == "unchanged":
            return []
        return Timeline(self.trend).steps_of_change()


def _verdict(trend: Trend, past: Past, is_in_every_run: bool) -> tuple[str, str]:
    """A compared benchmark's verdict and note."""
    count = len(trend.now)
    if trend.directions == {Direction.WITHIN_NOISE}:
        if len(trend.past) < SHORT_HISTORY and abs(trend.log_ratio) > trend.rule.floor:
            return "inconclusive", "the history has too few runs to tell"
        return "unchanged", ""
    if trend.directions == {Direction.UNCLEAR}:
        return "inconclusive", "its samples vary too much to tell"
    if len(trend.directions) > 1:
        return "inconclusive", f"its {count} measurements disagree"
    if not is_in_every_run:
        return "inconclusive", "not every run has it"
    if trend.directions == {Direction.FASTER}:
        return "improved", ""
    if is_excused_as_busy(trend, past):
        return "inconclusive", "something else was using the device"
    return "regressed", f"in all {count} measurements" if count > 1 else ""


def _gates(benchmark: Benchmark, by_default: bool, settings: Settings) -> bool:
    fail = settings.of(benchmark.names).fail
    return by_default if fail is None else fail


def job_size_of(points: Sequence[Point], settings: Settings) -> int:
    """How many of these points' benchmarks can fail the job."""
    return sum(_gates(point.benchmark, point.benchmark.headline, settings) for point in points)


def _measured(
    runs: Sequence[Snapshot], repeats: Sequence[Snapshot], history: History, settings: Settings
) -> list[_Item]:
    """Judge each benchmark that has a measurement, and that failed in no run."""
    points = [point for run in (*runs, *repeats) for point in run.points]
    failed = {point.benchmark.id for point in points if point.benchmark.failed}
    by_series: dict[tuple[str, Series], list[Point]] = defaultdict(list)
    for point in points:
        if not point.benchmark.problem and point.benchmark.id not in failed:
            by_series[point.benchmark.id, point.benchmark.series].append(point)
    firsts = [now[0] for now in by_series.values()]
    job_size = job_size_of(firsts, settings)

    def trends_of(now: Sequence[Point], past: Past) -> list[Trend]:
        return find_trends(now, past, settings.of(now[0].benchmark.names), job_size)

    items = []
    for now, past in zip(by_series.values(), find_pasts(history.runs, firsts), strict=True):
        benchmark = now[0].benchmark
        item = _Item(benchmark=benchmark, verdict="new", gates_by_default=benchmark.headline)
        item.trends = trends_of(now, past)
        if item.trend:
            # A run that was asked for other benchmarks cannot agree. One that lost this one is no excuse.
            is_in_every_run = {run.selection for run in runs} <= {point.run.selection for point in now}
            item.verdict, item.note = _verdict(item.trend, past, is_in_every_run)
        items.append(item)
    _excuse_new_cards(items, trends_of)
    return items


def _excuse_new_cards(items: Sequence[_Item], trends_of: Refit) -> None:
    trends = [item.trend for item in items if item.trend]
    changed = [
        (item.trend, _DIRECTIONS[item.verdict])
        for item in items
        if item.trend and item.verdict in _DIRECTIONS
    ]
    excused = set(excused_by_new_card(trends, changed, trends_of))
    for item in items:
        if item.trend in excused:
            item.verdict = "inconclusive"
            item.note = (
                "many results changed on a card that is new to the history, and no other card confirms it"
            )


def _unmeasured(runs: Sequence[Snapshot], history: History) -> Iterator[_Item]:
    """Account for what failed in any run, and for what earlier runs had and none of these has."""
    benchmarks = [benchmark for run in runs for benchmark in run.benchmarks]
    measured = {benchmark.id for benchmark in benchmarks if not benchmark.problem}
    problems = {benchmark.id: benchmark for benchmark in benchmarks if benchmark.problem}
    problems |= {benchmark.id: benchmark for benchmark in benchmarks if benchmark.failed}
    by_caller = {benchmark.id for benchmark in benchmarks if benchmark.timer == "host"}
    lost = vanished(runs, history.runs)
    for benchmark in problems.values():
        if benchmark.failed:
            yield _Item(benchmark=benchmark, verdict="missing", note=benchmark.problem, gates_by_default=True)
        elif benchmark.problem == NO_TIME and benchmark.id not in lost and benchmark.id not in measured:
            yield _Item(benchmark=benchmark, verdict="inconclusive", note=NO_TIME, gates_by_default=False)
    for benchmark in lost.values():
        now = problems.get(benchmark.id)
        if (now or benchmark).experimental:
            note = f"experimental, and {now.problem if now else 'not measured'}"
            yield _Item(benchmark=benchmark, verdict="inconclusive", note=note, gates_by_default=False)
        elif now is None:
            note = ONLY_CALLERS_TIME if benchmark.id in by_caller and benchmark.timer == "device" else GONE
            yield _Item(benchmark=benchmark, verdict="missing", note=note, gates_by_default=True)
        elif not now.failed:
            yield _Item(
                benchmark=benchmark, verdict="missing", note=now.problem, gates_by_default=benchmark.headline
            )


def _which(number: int, runs: Sequence[Snapshot]) -> str:
    return f"run {number} of {len(runs)}" if len(runs) > 1 else "the run"


def _cut_short(runs: Sequence[Snapshot]) -> str:
    """Say which run is incomplete, if any is. What it did measure can still regress."""
    for number, run in enumerate(runs, 1):
        if not run.complete:
            return f"{_which(number, runs)} was cut short"
    return ""


def _obstacle(items: Sequence[_Item], runs: Sequence[Snapshot], history: History) -> str:
    """Say why the runs cannot be judged at all, if that is so."""
    for number, run in enumerate(runs, 1):
        if all(benchmark.problem for benchmark in run.benchmarks):
            return f"{_which(number, runs)} measured no benchmark"
    if any(item.trend for item in items):
        return ""
    if history.damaged:
        return "nothing could be compared, and the history has entries that cannot be read"
    now = {b for run in runs for b in run.benchmarks if not b.problem}
    listings = {run.benchmarks for run in history.runs}
    before = {b for benchmarks in listings for b in benchmarks if b.required and not b.problem}
    knows_hardware = {b.series.hardware for b in now} & {b.series.hardware for b in before}
    if knows_hardware and not set(map(identity, now)) & set(map(identity, before)):
        return NO_MATCH
    return ""


def _state(item: _Item, gates: bool, is_in_doubt: bool) -> State | None:
    if item.benchmark.failed:  # no setting waives a benchmark that crashes or gives a wrong result
        return State.FAILED
    if item.verdict in ("regressed", "missing"):
        if gates:
            return State.UNCHECKED if is_in_doubt else State.FAILED
        return State.WAIVED if item.gates_by_default else None
    if gates and item.verdict in ("unchanged", "improved"):
        return State.PASSED
    return None


def _finding(item: _Item, settings: Settings, is_in_doubt: bool) -> Finding:
    benchmark = item.benchmark
    trend = item.trend
    gates = benchmark.failed or _gates(benchmark, item.gates_by_default, settings)
    cause = ""
    if trend and item.verdict != "unchanged":
        cause = likely_cause(item.steps)
    finding = Finding(
        id=benchmark.id,
        name=benchmark.id,
        verdict=item.verdict,
        state=_state(item, gates, is_in_doubt),
        gates=gates,
        cause=cause,
        note=item.note,
        details={
            "detectable": as_share(from_log(trend.limit)) if trend else None,
            "per_cycle": bool(trend and trend.cost == CYCLES),
            "cause": cause or None,
            "hardware": benchmark.series.hardware,
            **since_keys(item.steps if item.verdict == "regressed" else []),
        },
    )
    if not trend:
        return finding
    before, unit = as_people_know_it(benchmark, trend.cost, trend.baseline.level)
    after, _ = as_people_know_it(benchmark, trend.cost, trend.baseline.level + trend.log_ratio)
    return replace(finding, change=trend.change, before=before, after=after, unit=unit)


def _subject(trends: Sequence[Trend]) -> str:
    """Say which commits are compared, if the runs name them."""
    if not trends or not trends[0].now[0].run.commit.id:
        return ""
    now = trends[0].now[0].run.commit
    last = max(trends[0].past.snapshots, key=lambda run: run.time).commit
    sentence = f"{commit_text(now.id, now.dirty)} is compared with its history"
    if last.id:
        sentence += f", which ends at {commit_text(last.id, last.dirty)}"
    return f"{sentence}."


def _advice(items: Sequence[_Item], findings: Sequence[Finding], settings: Settings) -> Iterator[str]:
    """What a reader should know about the comparison as a whole."""
    with_new = {item.benchmark.series.hardware for item in items if item.verdict == "new"}
    unseen = with_new - {item.benchmark.series.hardware for item in items if item.trend}
    if unseen:
        yield f"The history has no earlier results to compare with on {listed(sorted(unseen))}."
    short = sum(1 for item in items if item.trend and item.trend.least)
    if short:
        which = counted(short, "benchmark")
        yield (
            f"Short history: with fewer than {SHORT_HISTORY} earlier runs, only a large change can be "
            f"detected in {which}."
        )
    compared = [finding for finding in findings if finding.change]
    if compared and not any(finding.gates for finding in compared):
        yield "No benchmark compared here can fail the gate. Set `fail = true` in [tool.warpmeter.gate]."
    unused = settings.unused(item.benchmark.names for item in items)
    if unused:
        yield f"In [tool.warpmeter.gate], no benchmark of this run matches {listed(map(repr, unused))}."


def judge_runs(
    runs: Sequence[Snapshot], history: History, settings: Settings, repeats: Sequence[Snapshot] = ()
) -> HistoryOutcome:
    """Judge what `runs` agree on. The `repeats` measured only the suspects, and must agree on those."""
    items = [*_unmeasured([*runs, *repeats], history), *_measured(runs, repeats, history, settings)]
    obstacle = _obstacle(items, runs, history)
    cut_short = _cut_short(runs)
    findings = []
    for item in items:
        is_in_doubt = bool(obstacle or (cut_short and item.verdict == "missing"))
        findings.append(_finding(item, settings, is_in_doubt))
    regressions = {item.benchmark.id: item.steps for item in items if item.verdict == "regressed"}
    notes = list(history.notes)
    pairs = zip(items, findings, strict=True)
    if obstacle == NO_MATCH or any(finding.fails and not item.benchmark.failed for item, finding in pairs):
        notes.append("If that is intended: warpmeter accept RUN --history DIR [--only PATTERN]")
    notes += _advice(items, findings, settings)
    notes += [f"Passed over a damaged entry. {line}" for line in history.damaged]
    findings = worst_first(findings)
    return HistoryOutcome(
        findings=findings,
        obstacle=obstacle or cut_short,
        subject=_subject([item.trend for item in items if item.trend]),
        notes=[*since_sentences([regressions.get(finding.id, []) for finding in findings]), *notes],
        runs=runs,
        history=history,
        trends={item.benchmark.id: item.trends for item in items if item.trends},
        regressions=regressions,
    )


def judge_with_repeats(
    run: Snapshot, history: History, settings: Settings, remeasure: Callable[[Collection[str]], Snapshot]
) -> HistoryOutcome:
    """Judge one run, and have `remeasure` give a second and a third opinion on its suspects."""
    repeats: list[Snapshot] = []
    while True:
        outcome = judge_runs([run], history, settings, repeats)
        regressed = [finding for finding in outcome.findings if finding.verdict == "regressed"]
        suspects = [finding.id for finding in regressed if finding.gates or not repeats]
        if not suspects or len(repeats) == MAX_REPEATS:
            return outcome
        repeats.append(remeasure(suspects))
