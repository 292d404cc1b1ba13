"""Turning tracks into the charts that `templates/history.js` draws."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from warpmeter.record import RATES
from warpmeter.record.charts import Chart, ChartRun, Charts, Links
from warpmeter.record.history import History
from warpmeter.record.snapshot import CODE_HASH, CYCLES, Snapshot
from warpmeter.reports.compare.history.cause import NEW_CARD, NEW_CODE, version_changes
from warpmeter.reports.compare.history.past import Past
from warpmeter.reports.compare.history.since import date_of
from warpmeter.reports.compare.history.tracks import Track
from warpmeter.reports.compare.history.units import in_unit, usual_cost
from warpmeter.reports.format import printable, scale
from warpmeter.reports.views.findings import change_in_words

DIGITS = 5  # of a chart's smallest value
MOST_NEW_CARDS = 1 / 4  # if a larger share of the runs gets another card, that is no news
NEW_VERSION = "a new version of the benchmark or of its timing, which starts a new series"


class _Axis:
    """The unit in which one chart's values read best."""

    def __init__(self, track: Track, cost: int) -> None:
        self.cost = cost
        self._result_unit = track.latest.benchmark.unit
        latest, unit = in_unit(self._result_unit, cost, track.latest.measurement[cost])
        self._divisor, self.unit = scale(float(latest), unit)

    def values(self, log_costs: ArrayLike) -> list[float]:
        values = in_unit(self._result_unit, self.cost, log_costs)[0] / self._divisor
        decimals = DIGITS - 1 - math.floor(math.log10(values.min()))
        rounded: list[float] = values.round(min(decimals, 15)).tolist()
        return rounded


def _caption(track: Track, cost: int, with_hardware: bool) -> str:
    benchmark = track.latest.benchmark
    parts = [f"not measured since {date_of(track.latest.run) or 'an earlier run'}"]
    if track.finding:
        parts = [change_in_words(track.finding)]
    if cost == CYCLES and cost != usual_cost(benchmark):
        parts.append("measured per cycle, so independent of the clock")
    parts.append("higher is faster" if benchmark.unit in RATES else "lower is faster")
    if with_hardware:
        parts.append(f"on {benchmark.series.hardware}")
    return "; ".join(parts)


class _Drawing:
    """Makes the charts of one history, which share its runs and the texts of its changes."""

    def __init__(self, history: History) -> None:
        self._places = history.places_in_time()
        self.changes: dict[str, int] = {}

    def _places_of(self, points: Past) -> list[int]:
        return [self._places[run] for run in points.snapshots]

    def _changes(self, track: Track) -> Iterator[tuple[int, str]]:
        """Find what was new in each run of a series."""
        runs = track.points.snapshots
        places = self._places_of(track.points)
        cards = track.points.cards
        hashes = track.points.measurements[:, CODE_HASH].tolist()
        pairs = list(pairwise(sorted(range(len(runs)), key=places.__getitem__)))
        new_cards = {new for old, new in pairs if cards[old] != cards[new]}
        if len(new_cards) > max(MOST_NEW_CARDS * len(pairs), 1):
            new_cards = set()
        for old, new in pairs:
            changes = []
            if runs[old].versions != runs[new].versions:
                changes += version_changes(runs[old].versions, runs[new].versions)
            if new in new_cards:
                changes.append(NEW_CARD)
            if abs(hashes[old] - hashes[new]) > 0:  # which an unknown one is not
                changes.append(NEW_CODE)
            if changes:
                yield places[new], ", ".join(changes)

    def _levels(self, track: Track, axis: _Axis) -> Iterator[tuple[int, int, float]]:
        timeline = track.timelines.get(axis.cost)
        if not timeline:
            return
        values = axis.values([level.cost for level in timeline.levels])
        for level, value in zip(timeline.levels, values, strict=True):
            first = self._places[timeline.point(level.runs[0]).run]
            last = self._places[timeline.point(level.runs[-1]).run]
            yield first, last, value

    def _left_out(self, track: Track, cost: int, measured: Sequence[int]) -> set[int]:
        timeline = track.timelines.get(cost)
        if not timeline:
            return set()
        trend = timeline.trend
        judged = [self._places.get(point.run) for point in trend.now]  # a repeat has no place
        return set(measured).difference(self._places_of(trend.past), judged)

    def chart(self, tracks: Sequence[Track], cost: int, with_hardware: bool) -> Chart:
        """Draw the series of one benchmark, which are given newest first, one after another."""
        newest = tracks[0]
        axis = _Axis(newest, cost)
        values: dict[int, float] = {}
        levels: list[tuple[int, int, float]] = []
        accepted: set[int] = set()
        left_out: set[int] = set()
        changes: dict[int, str] = {}
        for track in reversed(tracks):
            points = track.points.where(~np.isnan(track.points.measurements[:, cost]))
            if not points:
                continue
            places = self._places_of(points)
            if values:
                changes[min(places)] = NEW_VERSION
            values.update(zip(places, axis.values(points.measurements[:, cost]), strict=True))
            levels += self._levels(track, axis)
            accepted.update(self._places_of(points.where(points.accepted)))
            left_out |= self._left_out(track, cost, places)
            changes.update(self._changes(track))
        band = None
        if newest.finding and cost in newest.timelines:
            trend = newest.timelines[cost].trend
            low, high = sorted(axis.values([trend.baseline.level + side * trend.limit for side in (-1, 1)]))
            band = low, high
        return Chart(
            name=printable(newest.latest.benchmark.id),
            caption=printable(_caption(newest, cost, with_hardware)),
            is_at_fault=bool(newest.finding and newest.finding.verdict == "regressed"),
            unit=axis.unit,
            first_run=min(values),
            values=[values.get(place) for place in range(min(values), max(values) + 1)],
            levels=levels,
            band=band,
            accepted=sorted(accepted),
            left_out=sorted(left_out),
            changes=[
                (place, self.changes.setdefault(printable(text), len(self.changes)))
                for place, text in sorted(changes.items())
            ],
        )


def _chart_run(run: Snapshot) -> ChartRun:
    time = run.time.isoformat(" ", "minutes").removesuffix("+00:00") if run.is_dated else ""
    return ChartRun(time, printable(run.commit.id or ""), bool(run.commit.dirty))


def needs_hardware(tracks: Sequence[Track]) -> bool:
    """Whether any id is on several kinds of hardware, so that a reader needs to be told which."""
    slots = {(track.latest.benchmark.id, track.latest.benchmark.series.hardware) for track in tracks}
    return len(slots) > len({name for name, _ in slots})


def draw(tracks: Sequence[Track], history: History, links: Links | None) -> tuple[Charts, dict[Track, int]]:
    """Make a chart for each benchmark, in the tracks' order. Also give the index of each track's chart."""
    by_benchmark = defaultdict(list)
    for track in tracks:
        benchmark = track.latest.benchmark
        by_benchmark[benchmark.id, benchmark.series.hardware, benchmark.unit].append(track)
    drawing = _Drawing(history)
    with_hardware = needs_hardware(tracks)
    charts: list[Chart] = []
    indices = {}
    for series in by_benchmark.values():
        series.sort(key=lambda track: track.latest.run.time, reverse=True)
        indices.update(dict.fromkeys(series, len(charts)))
        latest = series[0].latest
        costs = dict.fromkeys([usual_cost(latest.benchmark), *series[0].timelines])
        known = [cost for cost in costs if not math.isnan(latest.measurement[cost])]
        charts += [drawing.chart(series, cost, with_hardware) for cost in known]
    runs = list(map(_chart_run, history.measured_runs()))
    return Charts(runs=runs, changes=list(drawing.changes), links=links, charts=charts), indices
