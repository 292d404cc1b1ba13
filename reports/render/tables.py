"""Writing a table of text, as Markdown or for the terminal. Every table in either form comes from here."""

import re
from collections.abc import Callable, Iterable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from warpmeter.reports.format import markdown_text, printable

_FIGURE = re.compile(r"[-+]?[\d,./]+( to -?[\d,.]+|%\*?|x( slower)?| [\w/]+)?")
_RULE_UNDER_HEAD = box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)


def is_figures(cells: Iterable[object]) -> bool:
    """Whether most cells of a column are figures, which read best flush right."""
    filled = [str(cell) for cell in cells if cell]
    figures = [cell for cell in filled if _FIGURE.fullmatch(cell)]
    return 2 * len(figures) > len(filled)


def markdown_table(
    columns: Sequence[str], rows: Sequence[Sequence[str]], escape: Callable[[str], str] = markdown_text
) -> list[str]:
    """The lines of a Markdown table. Each cell goes through `escape`, so that it stays text."""
    rule = ["--:" if is_figures(row[index] for row in rows) else "---" for index in range(len(columns))]
    lines = [list(map(escape, columns)), rule]
    lines += [list(map(escape, row)) for row in rows]
    return [f"| {' | '.join(cells)} |" for cells in lines]


def terminal_table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    """A table for rich to print. Cells are `Text`, so that brackets in them are not read as markup."""
    table = Table(box=_RULE_UNDER_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(columns):
        flush_right = is_figures(row[index] for row in rows)
        table.add_column(Text(printable(name)), justify="right" if flush_right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table
