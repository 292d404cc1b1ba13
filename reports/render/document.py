"""A report before it is drawn: a page of questions, each with its answer."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import pandas as pd
from matplotlib.figure import Figure

_FIGURE = re.compile(r"[-+]?[\d,./]+( to -?[\d,.]+|%\*?|x| [\w/]+)?")


@dataclass(frozen=True)
class Section:
    """All text is plain: whoever writes a page escapes it."""

    name: str  # names the anchor and the files in plots/
    question: str
    answer: Sequence[str]  # computed sentences, one paragraph each; the first should be enough
    _: KW_ONLY
    note: str = ""  # how to read the plots
    figures: Sequence[Figure] = ()  # from `style.new_plot`
    table: pd.DataFrame | None = None  # of text, ready to show
    open_rows: int = 0  # a table of up to this many rows is shown unfolded, and in report.md too

    @property
    def is_open(self) -> bool:
        return self.table is not None and 0 < len(self.table) <= self.open_rows


@dataclass(frozen=True, kw_only=True)
class Page:
    title: str
    subtitle: str
    lead: Sequence[str]
    verdict: str = ""
    tone: str = ""  # of the verdict: "good", "bad", or "open" where something is unknown
    notices: Sequence[str] = ()
    glance: Sequence[Section] = ()  # side by side on the first screen
    sections: Sequence[Section] = ()
    command: str = ""


def text_table(records: Sequence[dict[str, str]]) -> pd.DataFrame:
    """A table to show, without the columns that are empty."""
    columns = dict.fromkeys(name for record in records for name in record)
    filled = [name for name in columns if any(record.get(name) for record in records)]
    return pd.DataFrame([[record.get(name, "") for name in filled] for record in records], columns=filled)


def first_sentence(paragraph: str) -> tuple[str, str]:
    """The answer, and the detail that follows it."""
    first, stop, rest = paragraph.partition(". ")
    return first + stop, rest


def is_figures(cells: "pd.Series[str]") -> bool:
    """Whether a column reads best flush right."""
    filled = [str(cell) for cell in cells if cell]
    return 2 * sum(bool(_FIGURE.fullmatch(cell)) for cell in filled) > len(filled)
