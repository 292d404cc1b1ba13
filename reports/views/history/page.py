"""The page of a history: what is regressed now, every step, and a chart for each benchmark."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from warpmeter.record.charts import Links
from warpmeter.record.history import History
from warpmeter.record.snapshot import Snapshot
from warpmeter.reports.compare.bisect_command import commands_for
from warpmeter.reports.compare.finding import Finding, Outcome, worst_first
from warpmeter.reports.compare.history.cause import other_changes
from warpmeter.reports.compare.history.since import date_of, since_sentences
from warpmeter.reports.compare.history.steps import STEP_RUNS
from warpmeter.reports.compare.history.timeline import Step
from warpmeter.reports.compare.history.tracks import Track, WholeHistory
from warpmeter.reports.compare.history.units import in_unit
from warpmeter.reports.format import commit_text, counted, listed, printable, quantity
from warpmeter.reports.render.document import Link, Page, Section, text_table
from warpmeter.reports.views import findings as view
from warpmeter.reports.views.history.charts import draw, needs_hardware

MOST_DAMAGED = 5  # entries that get a notice each


@dataclass(frozen=True, kw_only=True)
class _Cells:
    """Writes the cells that the two tables share."""

    links: Links | None
    chart_indices: Mapping[Track, int]
    with_hardware: bool

    def of_track(self, track: Track) -> dict[str, str]:
        benchmark = track.latest.benchmark
        return {
            "benchmark": Link(printable(benchmark.id), f"#chart-{self.chart_indices[track]}"),
            "hardware": benchmark.series.hardware if self.with_hardware else "",
        }

    def _commit(self, run: Snapshot) -> str:
        text = printable(commit_text(run.commit.id, run.commit.dirty))
        if self.links and run.commit.id:
            return Link(text, self.links.to_commit(run.commit.id))
        return text

    def of_step(self, step: Step) -> dict[str, str]:
        good = step.last_good.run.commit.id
        bad = step.first_bad.run.commit.id
        between = ""
        if self.links and good and bad and good != bad:
            between = Link("compare", self.links.to_range(good, bad))
        return {
            "last good": self._commit(step.last_good.run),
            "first bad": self._commit(step.first_bad.run),
            "commits": between,
            "what else changed": "; ".join(other_changes(step)),
        }


def _values(track: Track, cost: int, before: float, after: float) -> str:
    values, unit = in_unit(track.latest.benchmark.unit, cost, [before, after])
    return " -> ".join(quantity(value, unit) for value in values.tolist())


def _step_notes(step: Step) -> list[str]:
    notes = []
    if step.is_accepted:
        notes.append("accepted")
    elif len(step.new.runs) < STEP_RUNS:
        notes.append(f"seen in {counted(len(step.new.runs), 'run')} only")
    if step.is_gradual:
        notes.append("a gradual drift")
    return notes


def _regression_row(track: Track, finding: Finding, cells: _Cells, newest: Snapshot) -> dict[str, str]:
    trend = track.trends[0]
    level = trend.baseline.level
    notes = [view.waiver_note(finding)]
    row = cells.of_track(track) | {"since": "", "change": view.change_in_words(finding)}
    row["baseline -> now"] = _values(track, trend.cost, level, level + trend.log_ratio)
    if track.regression:
        row["since"] = date_of(track.regression[0].first_bad.run)
        row |= cells.of_step(track.regression[0])
        if len(track.regression) > 1:
            notes.append(f"in {len(track.regression)} steps")
        else:
            notes += _step_notes(track.regression[0])
    if date_of(track.latest.run) != date_of(newest):
        notes.append(f"last measured on {date_of(track.latest.run)}")
    return row | {"notes": "; ".join(filter(None, notes))}


def _missing_row(finding: Finding, with_hardware: bool) -> dict[str, str]:
    return {
        "benchmark": finding.id,
        "hardware": finding.details["hardware"] if with_hardware else "",
        "change": finding.verdict,
        "notes": "; ".join(filter(None, [finding.note, view.waiver_note(finding)])),
    }


def _regressions_section(
    regressed: Sequence[Track], missing: Sequence[Finding], cells: _Cells, newest: Snapshot
) -> Section:
    regressions = [track.regression for track in regressed]
    rows = [_regression_row(track, track.finding, cells, newest) for track in regressed if track.finding]
    rows += [_missing_row(finding, cells.with_hardware) for finding in missing]
    return Section(
        "now",
        "What is regressed now?",
        list(since_sentences(regressions, pointer="The table has them all.")),
        bisect_commands=commands_for(regressions),
        table=text_table(rows),
        open_rows=len(rows),
        is_filtered=True,
    )


def _step_row(track: Track, step: Step, cells: _Cells) -> dict[str, str]:
    change = str(step.change)
    return {
        **cells.of_track(track),
        "date": date_of(step.first_bad.run),
        "size": view.per_cycle(change) if step.is_per_cycle else change,
        "before -> after": _values(track, step.cost, step.old.cost, step.new.cost),
        **cells.of_step(step),
        "notes": "; ".join(_step_notes(step)),
    }


def _steps_section(tracks: Sequence[Track], cells: _Cells, places: Mapping[Snapshot, int]) -> Section:
    steps = [(track, step) for track in tracks for step in track.steps()]
    steps.sort(key=lambda pair: (places[pair[1].first_bad.run], abs(pair[1].log_ratio)), reverse=True)
    answer = "No benchmark has changed by more than its noise."
    note = ""
    if steps:
        slower = sum(step.log_ratio > 0 for _, step in steps)
        answer = (
            f"The history has {counted(len(steps), 'step')}: {slower:,} to a slower level, and "
            f"{len(steps) - slower:,} to a faster one."
        )
        note = (
            "The newest step comes first. The last good commit is the one before the step and the first bad "
            "commit is the one after it, even if the step is a speed-up."
        )
    return Section(
        "steps",
        "When did each benchmark change?",
        [answer],
        note=note,
        table=text_table([_step_row(track, step, cells) for track, step in steps]),
        open_rows=len(steps),
        is_filtered=True,
    )


def _subtitle(runs: Sequence[Snapshot], tracks: Sequence[Track]) -> str:
    dates = list(filter(None, map(date_of, runs)))
    parts = [counted(len(runs), "run")]
    if len(set(dates)) == 1:
        parts[0] += f" on {dates[0]} (UTC)"
    elif dates:
        parts[0] += f" from {dates[0]} to {dates[-1]} (UTC)"
    parts.append(counted(len({track.latest.benchmark.id for track in tracks}), "benchmark"))
    names = dict.fromkeys(track.latest.benchmark.series.hardware for track in tracks)
    parts_of_others = {part for name in names if " with " in name for part in name.split(" with ", 1)}
    parts.append(listed([name for name in names if name not in parts_of_others], most=4))
    return " | ".join(filter(None, parts))


def _doubts(history: History) -> list[str]:
    """Name the entries that may hide the latest run."""
    damaged = history.damaged
    notices = [f"Passed over a damaged entry. {line}" for line in damaged[:MOST_DAMAGED]]
    if len(damaged) > MOST_DAMAGED:
        notices.append(f"In all, {len(damaged):,} entries cannot be read.")
    undated = sum(not run.is_dated for run in history.runs)
    if 0 < undated < len(history.runs):
        notices.append(
            f"The time of {counted(undated, 'run')} is unknown. Such a run is taken to be the oldest."
        )
    return notices


def _subject(regressed: Sequence[Track]) -> str:
    subject = "This is the gate's verdict on the latest run of each benchmark."
    if any(len(track.regression) == 1 and len(track.regression[0].new.runs) == 1 for track in regressed):
        subject += (
            " A slowdown that only the latest run shows may be noise, since the history does not keep the "
            "repeat measurements that would confirm it."
        )
    return subject


def history_page(whole: WholeHistory, links: Links | None) -> Page:
    """The page of a history. Its banner is the gate's verdict on the latest runs."""
    runs = whole.history.measured_runs()
    by_finding = {id(track.finding): track for track in whole.tracks if track.finding}
    findings = worst_first([*(track.finding for track in whole.tracks if track.finding), *whole.missing])
    current = [by_finding[id(finding)] for finding in findings if id(finding) in by_finding]
    regressed = [track for track in current if track.finding and track.finding.verdict == "regressed"]
    others = [track for track in whole.tracks if track not in regressed]
    others.sort(key=lambda track: (track.finding is None, track.latest.benchmark.id))
    tracks = [*regressed, *others]
    charts, chart_indices = draw(tracks, whole.history, links)
    cells = _Cells(links=links, chart_indices=chart_indices, with_hardware=needs_hardware(tracks))
    outcome = Outcome(findings=findings, obstacle=whole.newest.obstacle, subject=_subject(regressed))
    if view.tone(outcome) == "good" and view.tone(whole.newest) != "good":  # older runs earn it no pass
        outcome = Outcome(
            findings=whole.newest.findings, subject="This is the gate's verdict on the latest run."
        )
    tone = view.tone(outcome)
    if tone == "good" and _doubts(whole.history):
        tone = "open"
    sections = [
        _steps_section(tracks, cells, whole.history.places_in_time()),
        Section("charts", "How has each benchmark moved?", [], charts=charts),
    ]
    if regressed or whole.missing:
        sections.insert(0, _regressions_section(regressed, whole.missing, cells, runs[-1]))
    return Page(
        title="Benchmark history",
        subtitle=_subtitle(runs, tracks),
        lead=[],
        verdict=[view.first_line(outcome), view.second_line(outcome)],
        tone=tone,
        notices=[*whole.history.notes, *_doubts(whole.history)],
        sections=sections,
    )
