"""A report before it is drawn: a page of questions, each with its answer."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import pandas as pd
from matplotlib.figure import Figure


@dataclass(frozen=True)
class Section:
    """All text is plain: whoever writes a page escapes it."""

    name: str  # names the anchor and the files in plots/
    question: str
    answer: Sequence[str]  # one or two sentences for each device
    _: KW_ONLY
    details: Sequence[str] = ()  # further sentences, which are folded away with the table
    note: str = ""  # what the numbers count
    figures: Sequence[Figure] = ()  # from `style.new_plot`
    table: pd.DataFrame | None = None  # of text, ready to show
    open_rows: int = 0  # a table of up to this many rows is shown unfolded, and in report.md too
    in_markdown: bool = True

    @property
    def is_open(self) -> bool:
        return self.table is not None and 0 < len(self.table) <= self.open_rows


@dataclass(frozen=True, kw_only=True)
class Page:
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
    def prose(self) -> list[str]:
        """Every paragraph and caption."""
        said = [*self.lead, *self.verdict, *self.notices]
        for section in (*self.glance, *self.sections):
            said += [section.question, *section.answer, *section.details, section.note]
            said += [str(figure.get_label()) for figure in section.figures]
        return said


def text_table(records: Sequence[dict[str, str]]) -> pd.DataFrame:
    """A table to show, without the columns that are empty."""
    columns = dict.fromkeys(name for record in records for name in record)
    filled = [name for name in columns if any(record.get(name) for record in records)]
    return pd.DataFrame([[record.get(name, "") for name in filled] for record in records], columns=filled)


def sentences(paragraph: str) -> list[str]:
    return re.split(r"(?<=\.) ", paragraph)
