"""Text and tables in the terminal: 80 columns, plain when piped."""

import io
import sys
from typing import TYPE_CHECKING

from rich.console import Console, RenderableType
from rich.text import Text

from warpmeter.reports.format import printable
from warpmeter.reports.render.tables import terminal_table

if TYPE_CHECKING:  # a gate prints its verdict without importing pandas
    import pandas as pd

COLUMNS = 80
Parts = list[RenderableType]


def text(value: object, style: str = "") -> Text:
    """Wrap anyone's text for printing, so that brackets in a label are not read as markup."""
    return Text(printable(value), style)


def table_of(frame: "pd.DataFrame") -> Parts:
    """Turn a data frame into a table for the terminal, with a blank line above it."""
    return ["", terminal_table(list(frame.columns), frame.to_numpy().tolist())]


def plain(parts: Parts, width: int = COLUMNS) -> str:
    """Lay the parts out as text, with no colour and no trailing spaces."""
    file = io.StringIO()
    console = Console(file=file, width=width, color_system=None, force_jupyter=False, legacy_windows=False)
    for part in parts:
        console.print(part)
    return "\n".join(line.rstrip() for line in file.getvalue().splitlines())


def show(parts: Parts) -> None:
    """Print the parts: in colour to a terminal, and plain to anything else."""
    if not sys.stdout.isatty():
        print(plain(parts))
        return
    console = Console()
    for part in parts:
        console.print(part, width=min(console.width, COLUMNS))
