"""Runs beside the first: their values, their changes, overlaid curves, and `comparison.csv`."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from warpmeter.reports.analysis import Analysis
from warpmeter.reports.analysis.matches import Match, headline_matches
from warpmeter.reports.analysis.rows import Rows, Unmeasured, each
from warpmeter.reports.compare.change import Change, Direction
from warpmeter.reports.compare.runs import INVALID
from warpmeter.reports.format import counted, exactly, listed
from warpmeter.reports.render import style
from warpmeter.reports.render.charts import Bar, Curve, line, ratio_plot
from warpmeter.reports.render.document import Section
from warpmeter.reports.views.energy import per_joule
from warpmeter.reports.views.families import in_order, questions
from warpmeter.reports.views.findings import change_in_words

HEADLINES = "headlines"  # the name of that section
MOST_RUNS = len(style.RUN_COLOURS)  # that a plot can tell apart
MOST_RESULTS = 40  # of a plot or an open table; the suite's headline results all fit
KINDS = ("gpu", "cpu")
ALLOWANCE_NOTE = (
    "Results vary between runs even when nothing has changed. So a difference counts only if the gap "
    "between the two intervals is over 2% on a GPU, 10% for the CPU and for copies, and 20% for launches "
    "and whatever else the host times."
)
_TALLY_WORDS = {
    Direction.FASTER: "faster",
    Direction.SLOWER: "slower",
    Direction.WITHIN_NOISE: "within noise",
    Direction.UNCLEAR: "too noisy to tell",
}


def _changes(label: str, baseline: str, matches: Sequence[Match]) -> dict[str, Change]:
    """One run's change in each benchmark that can be compared, by name."""
    findings = {match.name: match.against(label, baseline) for match in matches}
    return {name: finding.change for name, finding in findings.items() if finding.change}


def _tally(label: str, baseline: str, matches: Sequence[Match], noun: str) -> str:
    """Say how one run fares against the first. `noun` is what a match is called."""
    changes = _changes(label, baseline, matches)
    counts = Counter(change.direction for change in changes.values())
    sentences = [f"{label} against {baseline}:"]
    if changes:
        shares = [f"{counts[way]} {words}" for way, words in _TALLY_WORDS.items() if counts[way]]
        sentences.append(f"of {counted(len(changes), noun)} in both, {listed(shares)}.")
    else:
        sentences.append(f"no {noun} to compare.")

    slowest_first = sorted(changes, key=lambda name: -changes[name].ratio.value)
    losses = [name for name in slowest_first if changes[name].direction is Direction.SLOWER]
    gains = [name for name in slowest_first if changes[name].direction is Direction.FASTER]
    if losses:
        sentences.append(f"The largest loss is {losses[0]}: {changes[losses[0]]}.")
    if gains:
        sentences.append(f"The largest gain is {gains[-1]}: {changes[gains[-1]]}.")

    for one, other in ((label, baseline), (baseline, label)):
        alone = [match for match in matches if one in match.rows and other not in match.rows]
        if alone:
            sentences.append(f"In {one} alone: {counted(len(alone), noun)}.")
    return " ".join(sentences)


def _tallies(labels: Sequence[str], matches: Sequence[Match], noun: str) -> list[str]:
    baseline, *others = labels
    return [_tally(label, baseline, matches, noun) for label in others]


def _value_cell(match: Match, label: str) -> str:
    if label not in match.rows:
        return match.why_absent(label)
    row = match.rows[label]
    return INVALID if row.invalid else row.cell


def _speed_cells(labels: Sequence[str], match: Match) -> list[str]:
    """A benchmark's row of the table."""
    baseline, *others = labels
    cells = [match.name, _value_cell(match, baseline)]
    for label in others:
        cells += [_value_cell(match, label), change_in_words(match.against(label, baseline))]
    return cells


def _per_watt_cells(labels: Sequence[str], match: Match) -> list[str]:
    """A benchmark's row of the work per watt. Power has no interval, so its ratio gets no verdict."""
    baseline, *others = labels
    metered = {label: row for label, row in match.rows.items() if row.power_w > 0}
    values = {label: per_joule(metered[label]) if label in metered else "not measured" for label in labels}
    cells = [f"{match.name} per watt", values[baseline]]
    for label in others:
        share = ""
        if label in metered and baseline in metered and match.against(label, baseline).change:
            share = f"{metered[label].per_joule / metered[baseline].per_joule:.0%} of it"
        cells += [values[label], share]
    return cells


def _largest_slowdown(labels: Sequence[str], match: Match) -> float:
    """The largest ratio by which any run is clearly slower than the first, or 1 if none is."""
    baseline, *others = labels
    findings = [match.against(label, baseline) for label in others]
    return max((found.change.ratio.value for found in findings if found.change and found.fails), default=1)


def _table(labels: Sequence[str], matches: Sequence[Match]) -> pd.DataFrame:
    """The first run's value, and then each other run's value and speed. What is slower comes first."""
    worst_first = sorted(matches, key=lambda match: -_largest_slowdown(labels, match))
    rows = [_speed_cells(labels, match) for match in worst_first]
    for match in matches:
        if any(row.power_w > 0 for row in match.rows.values()):
            rows.append(_per_watt_cells(labels, match))
    columns = ["Benchmark", labels[0]]
    for label in labels[1:]:
        columns += [label, f"{label}: speed"]
    return pd.DataFrame(rows, columns=columns)


def _speed_plot(labels: Sequence[str], matches: Sequence[Match]) -> Figure:
    """Plot each run's speed over the first run's."""
    baseline, *others = labels
    bars = []
    for match in matches[:MOST_RESULTS]:
        for label, colour in zip(others, style.RUN_COLOURS[1:], strict=False):
            finding = match.against(label, baseline)
            if finding.change is None:
                continue
            speedup = finding.change.speedup
            bar = Bar(
                category=match.name,
                series=label,
                colour=colour,
                estimate=speedup if math.isfinite(speedup.high) else exactly(speedup.value),
                text=change_in_words(finding),
                limit=1,
            )
            bars.append(bar)
    caption = "Right of the dashed line is faster. A result that is 50% slower takes 50% more time."
    return ratio_plot(f"Speed against {baseline}", bars, baseline, caption)


def _main_results(runs: Mapping[str, Analysis], matches: Sequence[Match]) -> tuple[list[Match], str]:
    """The headline results, or every benchmark where there are none, and the noun for one of them."""
    headlines = [match for kind in KINDS for match in headline_matches(runs, matches, kind)]
    if headlines:
        return headlines, "headline result"
    return [replace(match, name=f"{match.family}, {match.name}") for match in matches], "benchmark"


def headline_tallies(runs: Mapping[str, Analysis], matches: Sequence[Match]) -> list[str]:
    """A paragraph for each run but the first, on how its main results compare."""
    main, noun = _main_results(runs, matches)
    return _tallies(list(runs), main, noun)


def headline_section(runs: Mapping[str, Analysis], matches: Sequence[Match], *, in_markdown: bool) -> Section:
    """The main results side by side. Many runs have no room for plots or an open table, so get words."""
    labels = list(runs)
    main, noun = _main_results(runs, matches)
    section = Section(
        name=HEADLINES,
        question=f"How do the {noun}s compare?",
        answer=[],
        note=ALLOWANCE_NOTE,
        table=_table(labels, main),
        in_markdown=in_markdown,
    )
    if len(runs) > MOST_RUNS:
        return replace(section, answer=_tallies(labels, main, noun))
    figures = each(lambda kind: _speed_plot(labels, headline_matches(runs, matches, kind)), KINDS)
    return replace(section, figures=figures, open_rows=MOST_RESULTS)


def _rows_to_overlay(curve: Curve, kind: str, family: str, runs: Mapping[str, Analysis]) -> dict[str, Rows]:
    """A curve's rows on each run's first "gpu", or on its "cpu". Raises `Unmeasured` for fewer than two."""
    rows_by_label = {}
    for label, analysis in runs.items():
        devices = curve.select(analysis.rows.where(family=family)).on(kind).devices()
        if devices:
            rows_by_label[label] = devices[0].lead_frontend()
    if len(rows_by_label) < 2:
        raise Unmeasured(curve.name)
    return rows_by_label


def _overlay(curve: Curve, kind: str, family: str, runs: Mapping[str, Analysis]) -> Figure:
    """Plot one curve of each run, in the run's colour. Markers tell its variants apart, or else the runs."""
    rows_by_label = _rows_to_overlay(curve, kind, family, runs)
    all_rows = [row for rows in rows_by_label.values() for row in rows]
    title = curve.title if kind.upper() in curve.title else f"{kind.upper()}: {curve.title}"
    caption = "Each run has its own colour, and the first has the wide line."
    figure, axes, divisor = curve.start(all_rows, title, caption)
    variants = list(dict.fromkeys(map(curve.variant, all_rows)))
    has_variants = any(variants)

    for label, rows in rows_by_label.items():
        place = list(runs).index(label)
        colour = style.RUN_COLOURS[place]
        for variant, series in rows.groups(curve.variant).items():
            look = variants.index(variant) if has_variants else place
            line(axes, curve.points(series, divisor), colour, "", look, under=place == 0)
        name = style.label(label, 28)
        if kind == "gpu" and rows.chosen[0].result.frontend == "numba":
            name += " (numba)"
        marker = "" if has_variants else style.MARKERS[place]
        style.legend_key(axes, name, colour, marker, hollow=place % 2 == 1)
    if has_variants:
        for look, variant in enumerate(variants):
            marker = style.MARKERS[look % len(style.MARKERS)]
            style.legend_key(axes, variant, style.GREY, marker, line="", hollow=look % 2 == 1)
    return curve.finish(figure, axes, all_rows)


def family_section(family: str, runs: Mapping[str, Analysis], matches: Sequence[Match]) -> Section:
    """Every benchmark of one family, side by side."""
    labels = list(runs)
    of_family = [match for match in matches if match.family == family]
    plots = [plot for question in questions(family) for plot in (*question.plots, *question.overlays)]
    figures = []
    for curve in plots:
        if isinstance(curve, Curve):
            figures += each(partial(_overlay, curve, family=family, runs=runs), KINDS)
    return Section(
        name=family,
        question=f"How do they compare in {family}?",
        answer=_tallies(labels, of_family, "benchmark"),
        figures=figures,
        table=_table(labels, of_family),
        in_markdown=False,
    )


def family_sections(runs: Mapping[str, Analysis], matches: Sequence[Match]) -> list[Section]:
    families = in_order({match.family for match in matches})
    return [family_section(family, runs, matches) for family in families]


def _comparison_record(match: Match, label: str, baseline: str) -> dict[str, object]:
    result = match.rows[label].result
    low, value, high = result.estimate
    record: dict[str, object] = {
        "run": label,
        "id": result.id,
        "value": value,
        "unit": result.unit,
        "low": low,
        "high": high,
    }
    if label != baseline:
        finding = match.against(label, baseline)
        record["difference"] = str(finding.verdict)
        if finding.change:
            record["speed_ratio"] = finding.change.speedup.value
    return record


def comparison_table(labels: Sequence[str], matches: Sequence[Match]) -> pd.DataFrame:
    """`comparison.csv`: a row for each measurement of each run."""
    records = []
    for label in labels:
        records += [_comparison_record(match, label, labels[0]) for match in matches if label in match.rows]
    columns = ["run", "id", "value", "unit", "low", "high", "speed_ratio", "difference"]
    return pd.DataFrame(records, columns=columns)
