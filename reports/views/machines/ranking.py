"""The devices of one model: the outliers by name, a ranking, and `fleet.csv`."""

from collections import Counter
from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from warpmeter.reports.analysis import Analysis
from warpmeter.reports.analysis.fleet import FleetDevice, Standing, devices_of, outliers
from warpmeter.reports.format import counted, listed, percent
from warpmeter.reports.render import style
from warpmeter.reports.render.document import Section, text_table
from warpmeter.reports.views.findings import change_in_words

NAMED_OUTLIERS = 6  # the slowest get a sentence, and a marker of their own in the plot
TABLED_RESULTS = 4
PLOTTED_RESULTS = 24
EXPLAINING_FLAGS = ("throttled", "shared", "shrunk")
GOLDEN_RATIO = 0.618  # steps of this size spread any number of dots evenly


def _identity(device: FleetDevice) -> str:
    """A device's name, with all that a provider needs to find it."""
    if device.gpu is None:
        return device.name
    return f"{device.name} (UUID {device.gpu.uuid}, PCI {device.gpu.pci_bus_id})"


def _explaining_flags(standing: Standing) -> list[str]:
    """The flags of the results that are slower. A throttle counts only if it lowered the clock."""
    raised = {flag for name in standing.slower for flag in standing.device.rows[name].flags}
    if not any(standing.is_clocked_lower(name) for name in standing.slower):
        raised.discard("throttled")
    return [flag for flag in EXPLAINING_FLAGS if flag in raised]


def _remarks(standing: Standing) -> str:
    """Why a device is an outlier. Empty if it is none."""
    if not standing.is_outlier:
        return ""
    clauses = []
    changes = [f"{name} is {change_in_words(standing.findings[name])}" for name in standing.outlying]
    if changes:
        clauses.append(f"against the median, {listed(changes, most=5)}")
    if standing.lacking:
        clauses.append(f"no valid {listed(standing.lacking, most=4)}")
    if flags := _explaining_flags(standing):
        clauses.append(f"flagged as {listed(flags)}")
    return "; ".join(clauses)


def _result_names(standings: Sequence[Standing]) -> list[str]:
    """The results that the ranking goes by, in the order of a run's headline table."""
    return list(dict.fromkeys(name for standing in standings for name in standing.findings))


def _ranking_table(standings: Sequence[Standing]) -> pd.DataFrame:
    """A row for each device: the outliers first, and then from the slowest up."""
    names = _result_names(standings)[:TABLED_RESULTS]
    ranks = {standing.device: rank for rank, standing in enumerate(standings, start=1)}
    others = [standing for standing in reversed(standings) if not standing.is_outlier]
    records = []
    for standing in outliers(standings) + others:
        device = standing.device
        cells = {
            "Rank": str(ranks[device]),
            "Node": device.name,
            "Of the median": percent(standing.score) if standing.speeds else "",
        }
        cells |= {name: device.rows[name].cell if name in device.rows else "" for name in names}
        if device.gpu:
            cells |= {"UUID": device.gpu.uuid, "PCI address": device.gpu.pci_bus_id}
        cells["Findings"] = _remarks(standing)
        records.append(cells)
    return text_table(records)


def _draw_usual_results(axes: Axes, standings: Sequence[Standing], names: Sequence[str]) -> None:
    """Draw a grey dot for each result that does not stand out, each device at its own height in the row."""
    percents = []
    heights = []
    for place, standing in enumerate(standings):
        offset = 0.5 * ((place * GOLDEN_RATIO) % 1 - 0.5)
        outlying = standing.outlying
        for name, speed in standing.speeds.items():
            if name in names and name not in outlying:
                percents.append(100 * speed)
                heights.append(names.index(name) + offset)
    # As a picture: thousands of dots would otherwise outweigh the rest of the page.
    axes.plot(percents, heights, "o", color=style.GREY, ms=3, alpha=0.5, mew=0, rasterized=True)


def _draw_outlying_results(axes: Axes, standings: Sequence[Standing], names: Sequence[str]) -> None:
    """Mark each result that stands out. The slowest devices are named in the legend."""
    marked_devices = [standing for standing in outliers(standings) if standing.outlying]
    for place, standing in enumerate(marked_devices):
        if place < NAMED_OUTLIERS:
            marker = style.MARKERS[place]
            label = style.label(standing.device.name, 26)
        else:
            marker = "x"
            label = "other outliers"
        marked = [name for name in standing.outlying if name in names]
        percents = [100 * standing.speeds[name] for name in marked]
        heights = [names.index(name) for name in marked]
        axes.plot(percents, heights, marker, color=style.BAD, markersize=6, label=label)


def _spread_plot(standings: Sequence[Standing]) -> Figure:
    """Plot a dot for each result of each device, with the outliers picked out."""
    names = _result_names(standings)[:PLOTTED_RESULTS]
    figure, axes = style.new_plot(
        "Each result of each device",
        "speed, against the median (%)",
        height_in=max(2.4, 1.4 + 0.24 * len(names)),
        caption="Each dot is one device, and the dashed line is the median. A marked one stands out.",
    )
    _draw_usual_results(axes, standings, names)
    _draw_outlying_results(axes, standings, names)
    axes.axvline(100, linestyle="--", linewidth=1, color=style.GREY)
    axes.set_yticks(range(len(names)), [style.label(name, 26) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    low, high = axes.get_xlim()
    axes.set_xlim(min(low, 95), max(high, 105))
    style.legend(figure)
    return figure


def lead(model: str, standings: Sequence[Standing]) -> str:
    """One model's devices and their outliers, in a sentence."""
    run_count = len({standing.device.label for standing in standings})
    subject = f"{len(standings)}x {model} in {counted(run_count, 'run')}"
    if not any(standing.findings for standing in standings):
        return f"{subject}: too few of them share any result to rank them."
    names = [standing.device.name for standing in outliers(standings)]
    if not names:
        return f"{subject}: no outlier."
    return f"{subject}: {counted(len(names), 'outlier')}, {listed(names, most=4)}."


def _outliers_in_words(standings: Sequence[Standing]) -> list[str]:
    """A sentence on each of the slowest outliers, and how many others there are."""
    found = outliers(standings)
    if not found:
        return ["None: every result is within the spread of the others."]
    sentences = [f"{_identity(each.device)}: {_remarks(each)}." for each in found[:NAMED_OUTLIERS]]
    if len(found) > NAMED_OUTLIERS:
        sentences.append(f"The ranking has {len(found) - NAMED_OUTLIERS} more.")
    return sentences


def sections(standings: Sequence[Standing]) -> list[Section]:
    """One model's outliers and its ranking, if its devices share any result."""
    scored = [standing for standing in standings if standing.speeds]
    if not scored:
        return []
    fastest = f"{scored[0].device.name} at {percent(scored[0].score)}"
    slowest = f"{scored[-1].device.name} at {percent(scored[-1].score)}"
    outliers_section = Section(
        name="outliers",
        question="Which nodes stand out?",
        answer=_outliers_in_words(standings),
        note="A result that is 50% slower takes 50% more time, so it has 67% of the median speed.",
        figures=[_spread_plot(scored)],
    )
    ranking_section = Section(
        name="ranking",
        question="How do the nodes rank?",
        answer=[f"The ranking runs from {fastest} of the median speed down to {slowest}."],
        note="The speed is the geometric mean over the headline results, launches left out. "
        "The table has the outliers first, and then the slowest.",
        table=_ranking_table(standings),
    )
    return [outliers_section, ranking_section]


def notices(runs: Mapping[str, Analysis], ranked: Mapping[str, Sequence[Standing]]) -> list[str]:
    """Name what the ranking would otherwise hide: devices of another model, and runs short of GPUs."""
    sentences = []
    unranked = []
    for label, analysis in runs.items():
        for device in devices_of(label, analysis):
            if device.model not in ranked:
                unranked.append(f"{_identity(device)}: {device.model if device.gpu else 'no GPU'}")
    if unranked:
        sentences.append(f"Not ranked, since too few runs have their model: {listed(unranked)}.")

    gpu_counts = {label: len(analysis.run.gpus) for label, analysis in runs.items()}
    usual_count, _ = Counter(gpu_counts.values()).most_common(1)[0]
    short = [label for label, count in gpu_counts.items() if 0 < count < usual_count]
    if short:
        sentences.append(f"Fewer than the usual {usual_count} GPUs: {listed(short)}.")
    return sentences


def _fleet_record(standing: Standing, rank: int) -> dict[str, object]:
    device = standing.device
    gpu = device.gpu
    record: dict[str, object] = {
        "model": device.model,
        "rank": rank,
        "run": device.label,
        "device": gpu.device if gpu else "cpu",
        "uuid": gpu.uuid if gpu else "",
        "pci_bus_id": gpu.pci_bus_id if gpu else "",
        "score": standing.score,
        "outlier": standing.is_outlier,
        "findings": _remarks(standing),
    }
    for name, row in device.rows.items():
        record[f"{name} ({row.result.unit})"] = row.result.value
    return record


def fleet_table(ranked: Mapping[str, Sequence[Standing]]) -> pd.DataFrame:
    """`fleet.csv`: a row for each device."""
    records = []
    for standings in ranked.values():
        records += [_fleet_record(standing, rank) for rank, standing in enumerate(standings, start=1)]
    return pd.DataFrame(records)
