"""The first screen: measured against the datasheet, why they differ, and GPU against CPU."""

from typing import NamedTuple

import pandas as pd

from warpmeter.reports.analysis import Analysis
from warpmeter.reports.analysis.memory_levels import is_gpus_last_level
from warpmeter.reports.analysis.rows import Row, Rows, each
from warpmeter.reports.format import Estimate, as_fast, counted, listed, percent, times
from warpmeter.reports.render import style
from warpmeter.reports.render.charts import Bar, bar_plot, ratio_plot
from warpmeter.reports.render.document import Section
from warpmeter.reports.specs.catalog import is_laptop
from warpmeter.reports.views import headlines
from warpmeter.reports.views.cores import cores_in_words
from warpmeter.reports.views.families.fma import cpu_peak
from warpmeter.reports.views.gap import gap_section


class HeadlineRatio(NamedTuple):
    """A GPU's headline result over something else: its datasheet, its peak, or the CPU's result."""

    gpu: Rows
    name: str
    row: Row
    estimate: Estimate

    def bar(self, estimate: Estimate, text: str, limit: float) -> Bar:
        """A bar in its GPU's colour. The legend names the GPU where there are several."""
        series = self.gpu.who if len(self.gpu.run.gpus) > 1 else ""
        colour = style.colour(self.gpu.device)
        return Bar(
            category=self.name, series=series, colour=colour, estimate=estimate, text=text, limit=limit
        )


def _extremes(ratios: list[HeadlineRatio]) -> list[HeadlineRatio]:
    """The least and the greatest, or the only one."""
    ranked = sorted(ratios, key=lambda ratio: ratio.estimate.value)
    return [ranked[0], ranked[-1]] if len(ranked) > 1 else ranked


def _shares(analysis: Analysis, gpu: Rows) -> list[HeadlineRatio]:
    """A GPU's peak results as shares of its datasheet, or if it has none, of its theoretical peaks."""
    peaks = [(label, row) for label, row in analysis.reliable_headlines(gpu.device).items() if row.saturates]
    if any(row.has_datasheet for _, row in peaks):
        return [HeadlineRatio(gpu, label, row, row.of_datasheet) for label, row in peaks if row.has_datasheet]
    return [HeadlineRatio(gpu, label, row, row.of_peak) for label, row in peaks if row.has_peak]


def _range_of_shares(analysis: Analysis, shares: list[HeadlineRatio]) -> str:
    """The least and the greatest share in words: `from 70% in tensor fp16 to 99.6% in fp64`."""
    ends = []
    for share in _extremes(shares):
        end = f"{percent(share.estimate)} in {share.name}"
        ends.append(f"{end} on {share.gpu.who}" if len(analysis.run.gpus) > 1 else end)
    return f"from {ends[0]} to {ends[1]}" if len(ends) > 1 else ends[0]


def _datasheet_note(shares: list[HeadlineRatio]) -> str:
    """Say which figures are not simply NVIDIA's, and why a GPU has no datasheet."""
    notes = []
    for share in shares:
        if share.row.theory.provenance:
            notes.append(f"The datasheet's {share.name} is {share.row.theory.provenance}.")
    unlisted = dict.fromkeys(share.gpu.gpu.name for share in shares if not share.row.has_datasheet)
    if unlisted:
        if all(is_laptop(name) for name in unlisted):
            why = "A laptop GPU has no one datasheet"
        else:
            why = f"No datasheet is known for {listed(unlisted)}"
        notes.append(f"{why}, so the peaks follow from its attributes and its clock.")
    return " ".join(dict.fromkeys(notes))


def _against_datasheet(analysis: Analysis) -> Section:
    """The section on how near each peak result is to the datasheet. Without any, it is `Unmeasured`."""
    shares = [share for gpu in analysis.gpus for share in _shares(analysis, gpu)]
    question = "How near its datasheet is it?"
    if all(share.row.has_datasheet for share in shares):
        whole = "the datasheet"
    elif any(share.row.has_datasheet for share in shares):
        whole = "the peak or the datasheet"
    else:
        whole = "the peak"
        question = "How near its theoretical peaks is it?"
    bars = [share.bar(share.estimate * 100, percent(share.estimate), limit=100) for share in shares]
    caption = f"A bar that reaches the dashed line delivers all of {whole}."
    figure = bar_plot(f"Measured against {whole}", f"share of {whole} (%)", bars, caption=caption)
    return Section(
        name="datasheet",
        question=question,
        answer=[f"Against {whole}, it reaches {_range_of_shares(analysis, shares)}."],
        note=_datasheet_note(shares),
        figures=[figure],
    )


def _ratios_to_cpu(analysis: Analysis) -> list[HeadlineRatio]:
    """Each headline result of each model of GPU over its counterpart on the CPU."""
    ratios = []
    for gpu in analysis.gpus:
        for label, row in analysis.headlines[gpu.device].items():
            if estimate := analysis.over_cpu(row):
                name = "last-level cache latency" if is_gpus_last_level(row) else label
                ratios.append(HeadlineRatio(gpu, name, row, estimate))
    return ratios


def _against_cpu(analysis: Analysis) -> Section:
    """The section on how the CPU compares. Without a result that both have, it is `Unmeasured`."""
    ratios = _ratios_to_cpu(analysis)
    bars = [ratio.bar(ratio.estimate, times(ratio.estimate), limit=1) for ratio in ratios]
    caption = "Right of the dashed line, the GPU is faster. The scale is logarithmic."
    figure = ratio_plot("The GPU against the CPU", bars, base="the CPU", caption=caption)
    first_gpu = ratios[0].gpu
    comparisons = []
    for ratio in reversed(_extremes([ratio for ratio in ratios if ratio.gpu is first_gpu])):
        if on_cpu := analysis.on_cpu(ratio.row):
            comparisons.append(f"{as_fast(ratio.row.speed, on_cpu.speed)} the CPU in {ratio.name}")
    return Section(
        name="gpu-cpu",
        question="How does the CPU compare?",
        answer=[f"{first_gpu.who.replace('GPU', 'The GPU')} is {listed(comparisons)}."],
        note=" ".join(cores_in_words(analysis.rows)),
        figures=[figure],
    )


def _headline_note(analysis: Analysis, table: pd.DataFrame) -> str:
    footnote = headlines.footnote(table)
    if "CPU" not in table:
        return footnote
    cores = counted(len(analysis.run.cpu.cores), "core")
    return f"The CPU's arithmetic and bandwidth are on {cores}. {footnote}".strip()


def headline_sections(analysis: Analysis) -> list[Section]:
    """A section for each headline table, and one for the table of the user's own benchmarks."""
    sections = []
    tables = headlines.tables(analysis)
    for model, table in tables.items():
        of_model = f" of {model}" if len(tables) > 1 else ""
        sections.append(
            Section(
                name="headlines",
                question=f"What are the headline results{of_model}?",
                answer=[],
                note=_headline_note(analysis, table),
                table=table,
                open_rows=len(table),
            )
        )
    own = headlines.own_table(analysis)
    if not own.empty:
        sections.append(
            Section(
                name="headlines",
                question="How fast are your own benchmarks?",
                answer=[],
                note=headlines.SLOWEST_FIRST if len(own) > headlines.MOST_OWN_ROWS else "",
                table=own,
                open_rows=headlines.MOST_OWN_ROWS,
            )
        )
    return sections


def glance(analysis: Analysis) -> list[Section]:
    """The sections of the first screen, as far as the run has the results for them."""
    if not analysis.gpus:
        return each(cpu_peak, [analysis.rows])
    return each(lambda make: make(analysis), [_against_datasheet, gap_section, _against_cpu])
