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

COLUMNS, MOST_ROWS = 80, 40
Parts = list[RenderableType]


def text(value: object, style: str = "") -> Text:
    """As `Text`, so that brackets in a label are not read as markup."""
    return Text(printable(value), style)


def table_of(frame: "pd.DataFrame", most: int = MOST_ROWS) -> Parts:
    table = terminal_table(list(frame.columns), frame.head(most).to_numpy().tolist())
    more = [f"... and {len(frame) - most} more in the report."] if len(frame) > most else []
    return ["", table, *more]


def plain(parts: Parts, width: int = COLUMNS) -> str:
    file = io.StringIO()
    console = Console(file=file, width=width, color_system=None, force_jupyter=False, legacy_windows=False)
    for part in parts:
        console.print(part)
    return "\n".join(line.rstrip() for line in file.getvalue().splitlines())


def show(parts: Parts) -> None:
    if not sys.stdout.isatty():
        print(plain(parts))
        return
    console = Console()
    for part in parts:
        console.print(part, width=min(console.width, COLUMNS))
