"""A report before it is drawn: a page of questions, each with its answer."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import pandas as pd
from matplotlib.figure import Figure

from warpmeter.record.charts import Charts


class Link(str):
    """A cell of printable text that leads somewhere in report.html, and is plain text anywhere else."""

    address: str

    def __new__(cls, text: str, address: str) -> "Link":
        link = super().__new__(cls, text)
        link.address = address
        return link


@dataclass(frozen=True)
class Section:
    """One question with its answer, plots and table. All text is plain: whoever writes a page escapes it.

    report.html shows all of it. If `in_markdown` is set, report.md shows the question, the whole answer and
    the first `open_rows` rows of the table, so a table lists its most important rows first.
    """

    name: str  # names the anchor and the files in plots/
    question: str
    answer: Sequence[str]  # one or two sentences for each device
    _: KW_ONLY
    details: Sequence[str] = ()  # further sentences, which are folded away with the table
    note: str = ""  # what the numbers count
    figures: Sequence[Figure] = ()  # from `style.new_plot`
    charts: Charts | None = None  # of a history; one section of a page may have them
    bisect_commands: Sequence[str] = ()
    table: pd.DataFrame | None = None  # of text, ready to show
    is_filtered: bool = False  # whether the charts' filter applies to the table's first column too
    open_rows: int = 0  # report.md shows this many rows, and report.html folds a longer table away
    in_markdown: bool = True

    @property
    def is_open(self) -> bool:
        """Whether report.html shows the table unfolded."""
        return self.table is not None and 0 < len(self.table) <= self.open_rows


@dataclass(frozen=True, kw_only=True)
class Page:
    """A whole report, from which both report.html and report.md are written."""

    title: str
    subtitle: str
    lead: Sequence[str]
    verdict: Sequence[str] = ()  # the answer to "is it healthy", and what stands behind it
    tone: str = ""  # of the verdict: "good", "bad", or "open" where something is unknown
    notices: Sequence[str] = ()
    glance: Sequence[Section] = ()  # side by side on the first screen
    sections: Sequence[Section] = ()
    command: str = ""

    @property
    def has_filtered_tables(self) -> bool:
        return any(section.is_filtered for section in self.sections)

    @property
    def prose(self) -> list[str]:
        """Every paragraph and caption."""
        paragraphs = [*self.lead, *self.verdict, *self.notices]
        for section in (*self.glance, *self.sections):
            paragraphs += [section.question, *section.answer, *section.details, section.note]
            paragraphs += [str(figure.get_label()) for figure in section.figures]
        return paragraphs


def text_table(records: Sequence[dict[str, str]]) -> pd.DataFrame:
    """Make a table to show from one record a row, without the columns that are empty."""
    names = dict.fromkeys(name for record in records for name in record)
    columns = []
    for name in names:
        if any(record.get(name) for record in records):
            columns.append(name)
    rows = []
    for record in records:
        rows.append([record.get(name, "") for name in columns])
    return pd.DataFrame(rows, columns=columns, dtype=object)  # which keeps a `Link`


def sentences(paragraph: str) -> list[str]:
    """Split a paragraph after each full stop."""
    return re.split(r"(?<=\.) ", paragraph)
