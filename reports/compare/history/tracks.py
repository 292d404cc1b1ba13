"""Every series of a history, with the gate's verdict on its latest run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property

import numpy as np

from warpmeter.record.history import History
from warpmeter.record.snapshot import Point, Selection, Series, Snapshot
from warpmeter.reports.compare.finding import Finding, Outcome
from warpmeter.reports.compare.history.judge import HistoryOutcome, job_size_of, judge_runs
from warpmeter.reports.compare.history.past import Past, find_all_points, find_pasts
from warpmeter.reports.compare.history.since import date_of
from warpmeter.reports.compare.history.timeline import Step, Timeline
from warpmeter.reports.compare.history.trend import Trend, find_trends
from warpmeter.reports.compare.history.units import usual_cost
from warpmeter.reports.compare.settings import Settings

RETIRED_AFTER = timedelta(days=14)  # without a run, hardware or a selection no longer gets a verdict


@dataclass(frozen=True, eq=False, kw_only=True)
class Track:
    """One series on one device, over a whole history."""

    latest: Point
    points: Past  # all of them, with those that the gate leaves out
    trends: Sequence[Trend]  # in time and in cycles; none for a series of one point
    finding: Finding | None = None  # None for a series that has ended
    regression: Sequence[Step] = ()  # the steps of one that lasts

    @cached_property
    def timelines(self) -> dict[int, Timeline]:
        """The timeline of each cost that says something: the usual one, and another with steps of its own."""
        timelines = {trend.cost: Timeline(trend) for trend in self.trends}
        usual = timelines.get(usual_cost(self.latest.benchmark))
        if not usual:
            return timelines
        shown = {usual.trend.cost: usual}
        starts = {usual.point(level.runs.start).run for level in usual.levels}
        for cost, timeline in timelines.items():
            has_own_step = any(timeline.point(each.runs.start).run not in starts for each in timeline.levels)
            if has_own_step or any(step.cost == cost for step in self.regression):
                shown[cost] = timeline
        return shown

    def steps(self) -> list[Step]:
        """Every step. One that shows both in time and in cycles counts once."""
        by_run = {step.first_bad.run: step for step in self.regression}
        for timeline in self.timelines.values():
            for step in timeline.steps():
                by_run.setdefault(step.first_bad.run, step)
        return list(by_run.values())


def tracks_of(outcome: HistoryOutcome, wanted: Sequence[Point], runs: Sequence[Snapshot]) -> list[Track]:
    """Follow some points of the judged runs through all of `runs`."""
    findings = {finding.id: finding for finding in outcome.findings}
    tracks = []
    for point, points in zip(wanted, find_all_points(runs, wanted), strict=True):
        name = point.benchmark.id
        tracks.append(
            Track(
                latest=point,
                points=points,
                trends=outcome.trends.get(name, ()),
                finding=findings.get(name),
                regression=outcome.regressions.get(name, ()),
            )
        )
    return tracks


def _ended_tracks(wanted: Sequence[Point], history: History, settings: Settings) -> Iterator[Track]:
    """Follow the series whose last points these are. They are all of one run."""
    run = wanted[0].run
    job_size = job_size_of([point for point in run.points if not point.benchmark.problem], settings)
    pasts = find_pasts(history.without([run]).runs, wanted)
    for point, past, points in zip(wanted, pasts, find_all_points(history.runs, wanted), strict=True):
        trends = find_trends([point], past, settings.of(point.benchmark.names), job_size)
        yield Track(latest=point, points=points, trends=trends)


@dataclass
class WholeHistory:
    """What a history says now."""

    history: History
    tracks: list[Track] = field(default_factory=list)  # those of the newest run first
    missing: list[Finding] = field(default_factory=list)
    newest: Outcome = field(default_factory=lambda: Outcome(findings=[]))  # the verdict on that run alone


class _Walk:
    """Goes through a history from its newest run, and gives each series a track where it first meets it.

    The newest run of each selection on each hardware is judged as `warpmeter check` would, unless it is old.
    """

    def __init__(self, history: History, settings: Settings) -> None:
        self.found = WholeHistory(history)
        self._history = history
        self._settings = settings
        self._newest = history.measured_runs()[-1]
        self._judged: set[tuple[frozenset[str], Selection]] = set()
        self._followed: set[tuple[str, Series]] = set()  # by id
        self._has_verdict: set[tuple[str, str]] = set()  # by id and hardware, so in any version
        # By run and row. A series is followed under its earlier ids too.
        self._places = {run: at for at, run in enumerate(history.runs)}
        self._is_on_track = np.zeros((len(history.runs), max(len(r.benchmarks) for r in history.runs)), bool)

    def _new_points(self, run: Snapshot) -> list[Point]:
        rows = np.flatnonzero(~self._is_on_track[self._places[run], : len(run.benchmarks)]).tolist()
        benchmarks = ((row, run.benchmarks[row]) for row in rows)
        return [
            run.point(row)
            for row, b in benchmarks
            if not b.problem and (b.id, b.series) not in self._followed
        ]

    def _add(self, tracks: Sequence[Track]) -> None:
        for track in tracks:
            self.found.tracks.append(track)
            self._followed.add((track.latest.benchmark.id, track.latest.benchmark.series))
            self._is_on_track[track.points.runs, track.points.rows] = True

    def _dated(self, finding: Finding, run: Snapshot) -> Finding:
        if date_of(run) == date_of(self._newest):
            return finding
        return replace(finding, note=f"{finding.note}; in the run of {date_of(run)}")

    def _judge(self, run: Snapshot) -> None:
        """Take the gate's verdicts on a run, except where a newer run has given one."""
        outcome = judge_runs([run], self._history.without([run]), self._settings)
        if run is self._newest:
            self.found.newest = outcome
        points = self._new_points(run)
        wanted = [p for p in points if (p.benchmark.id, p.benchmark.series.hardware) not in self._has_verdict]
        self._add(tracks_of(outcome, wanted, self._history.runs))
        for finding in outcome.findings:
            key = finding.id, finding.details["hardware"]
            if finding.verdict == "missing" and key not in self._has_verdict:
                self.found.missing.append(self._dated(finding, run))
            self._has_verdict.add(key)

    def visit(self, run: Snapshot) -> None:
        is_recent = self._newest.time - run.time <= RETIRED_AFTER
        if is_recent and (run.hardware, run.selection) not in self._judged:
            self._judged.add((run.hardware, run.selection))
            self._judge(run)
        ended = self._new_points(run)
        if ended:
            self._add(list(_ended_tracks(ended, self._history, self._settings)))


def follow_all(history: History, settings: Settings) -> WholeHistory:
    """Follow every series of a history that has a run."""
    walk = _Walk(history, settings)
    for run in reversed(history.measured_runs()):
        walk.visit(run)
    return walk.found
