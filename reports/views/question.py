"""What a module in `families/` declares: its questions, and how to answer each from any subset of rows.

A sentence or a plot is a function of rows. It asks for the rows that it needs, and where the run lacks one,
`Unmeasured` is raised and the report goes without that sentence or plot.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import pandas as pd
from matplotlib.figure import Figure

from warpmeter.reports.analysis.rows import Row, Rows, Unmeasured, each
from warpmeter.reports.format import listed
from warpmeter.reports.render.charts import Curve
from warpmeter.reports.render.document import Section, sentences
from warpmeter.reports.views.results_table import results_table

ANSWER_SENTENCES = 2  # the others are details
MAX_UNFOLDED_ROWS = 20  # of a question's own table
Sentence = Callable[[Rows], str]
_In = TypeVar("_In")
_Out = TypeVar("_Out")


def at_least_one(make: Callable[[_In], _Out], things: Iterable[_In]) -> list[_Out]:
    """Apply `make` to each thing for which the run has the rows. Raises `Unmeasured` if that is none."""
    made = each(make, things)
    if not made:
        raise Unmeasured("any")
    return made


def attempt(makers: Iterable[Callable[[Rows], _Out]], rows: Rows) -> list[_Out]:
    """Apply each maker to the rows, leaving out the makers that need other rows."""
    return each(lambda make: make(rows), makers)


def if_measured(phrase: Callable[[], str]) -> str:
    """Return an optional part of a sentence, or nothing where the run lacks what it needs."""
    try:
        return phrase()
    except Unmeasured:
        return ""


def result_value(row: Row) -> float:
    """Return the row's median, as a key for sorting."""
    return row.result.value


def others_in_table(rows: Rows) -> str:
    """Return the sentence to append to one that names only the first of these rows."""
    if len(rows) > 1:
        return f" The table has {len(rows) - 1} more."
    return ""


def where_it_wins(points: Sequence[tuple[str, bool]]) -> str:
    """Say at which points of a rising parameter something wins: `from 16`, `only at 2 and 4`, or nothing."""
    won = [name for name, wins in points if wins]
    if not won:
        return ""
    names = [name for name, _ in points]
    if won == names[-len(won) :]:
        return f"from {won[0]}"
    consecutive = names.index(won[-1]) - names.index(won[0]) == len(won) - 1
    if len(won) > 2 and consecutive:
        return f"from {won[0]} to {won[-1]}"
    return f"only at {listed(won)}"


def _paragraph(makers: Iterable[Sentence], rows: Rows) -> str:
    return " ".join(sentence for sentence in attempt(makers, rows) if sentence)


def _device_prefix(device: Rows, lead: Rows) -> str:
    """Name the device that a paragraph is about, and the front end of `lead` if the device has several."""
    if not device.run.gpus:
        return ""
    if len(lead) < len(device):
        return f"{device.who} ({lead.chosen[0].result.frontend}): "
    return f"{device.who}: "


@dataclass(frozen=True, kw_only=True)
class Question:
    """One section of a report: a question, the benchmarks that answer it, and its sentences and plots."""

    name: str
    text: str
    cpu_text: str = ""  # in place of `text`, where no GPU has these benchmarks
    benchmarks: tuple[str, ...]
    gpu: Sequence[Sentence] = ()  # each gets one GPU's rows from one front end
    cpu: Sequence[Sentence] = ()
    node: Sequence[Sentence] = ()  # in place of those two: each gets the rows of all GPUs
    table: Callable[[Rows], pd.DataFrame] | None = None  # in place of a line for each row, and unfolded
    plots: Sequence[Callable[[Rows], Figure]] = ()  # each gets all the rows
    plot_otherwise: Callable[[Rows], Figure] | None = None  # where none of those can be drawn
    overlays: Sequence[Curve] = ()  # for comparing runs, besides the curves among `plots`
    has_table: bool = True  # and not where another question tabulates the same rows
    note: str = ""  # what the numbers count
    gpu_note: str = ""  # the same, for what concerns only a GPU
    every_gpu: bool = False  # whether to show each, rather than one of each model

    def select(self, family: Rows) -> Rows:
        """Pick the family's rows that this question is about."""
        rows = family.where(name=self.benchmarks)
        return rows if self.every_gpu else rows.one_of_each_model()

    def heading(self, family: Rows) -> str:
        """Return the question's text, in the CPU's wording where no GPU has rows for it."""
        if self.cpu_text and not self.select(family).on("gpu"):
            return self.cpu_text
        return self.text

    def paragraphs(self, family: Rows) -> list[str]:
        """Answer in words alone, with a paragraph for each device."""
        return [prefix + text for prefix, text in self._prefixed_paragraphs(self.select(family))]

    def answer(self, family: Rows) -> Section:
        """Answer with words, plots and a table. Raises `Unmeasured` where the rows give no answer."""
        rows = self.select(family)
        answer = []
        details = []
        for prefix, text in self._prefixed_paragraphs(rows):
            parts = sentences(text)
            answer.append(prefix + " ".join(parts[:ANSWER_SENTENCES]))
            if len(parts) > ANSWER_SENTENCES:
                details.append(prefix + " ".join(parts[ANSWER_SENTENCES:]))
        if not answer:
            raise Unmeasured(self.name)
        return Section(
            self.name,
            self.heading(family),
            answer,
            details=details,
            note=f"{self.note} {self.gpu_note}".strip() if rows.on("gpu") else self.note,
            figures=self._figures(rows),
            table=self._table(rows),
            open_rows=MAX_UNFOLDED_ROWS if self.table else 0,
        )

    def _prefixed_paragraphs(self, rows: Rows) -> list[tuple[str, str]]:
        """Return each paragraph as the prefix that names its device, and its text."""
        if not rows:
            return []
        if self.node:
            text = _paragraph(self.node, rows)
            return [("", text)] if text else []
        paragraphs = []
        for device in rows.devices():
            lead = device.lead_frontend()
            text = _paragraph(self.cpu if device.device == "cpu" else self.gpu, lead)
            if text:
                paragraphs.append((_device_prefix(device, lead), text))
        return paragraphs

    def _figures(self, rows: Rows) -> list[Figure]:
        figures = attempt(self.plots, rows)
        if not figures and self.plot_otherwise:
            return attempt([self.plot_otherwise], rows)
        return figures

    def _table(self, rows: Rows) -> pd.DataFrame | None:
        if not self.has_table:
            return None
        return self.table(rows) if self.table else results_table(rows)
