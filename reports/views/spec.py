"""What `warpmeter spec` prints: one device with its arithmetic, several side by side, or a list."""

import json
import textwrap
from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from warpmeter.hardware.devices import UserDatasheet
from warpmeter.record import Json
from warpmeter.reports.format import printable
from warpmeter.reports.render.tables import terminal_table
from warpmeter.reports.render.terminal import COLUMNS, plain
from warpmeter.reports.specs.catalog import Datasheet
from warpmeter.reports.specs.explain import explain
from warpmeter.reports.specs.figures import COMPARED_UNITS, PublishedFigure, figures_as_json, figures_of
from warpmeter.reports.specs.lookup import containing, known_datasheets, unknown_name_error

LABEL_WIDTH = 18  # of the labelled lines about one device
MIN_NAME_WIDTH = len("Workstation")
COLUMN_GAP = 2
UNLIMITED_WIDTH = 100_000  # a table may outgrow the terminal, so that no figure or name is ever folded
MARKS = {"third-party": "*", "derived": "+", "unconfirmed": "?", "yours": "!"}
PER_WATT_UNITS = ("fp32", "tensor_fp16")  # that the table has; the JSON has them all
_UNIT_WORDS = {unit: unit.replace("tensor_", "dense ") for unit in COMPARED_UNITS}
# By the key of each figure: its row when cards are side by side, and its column in the list.
ROW_HEADINGS = {
    "memory_gb": "memory, GB",
    "memory_gbps": "bandwidth, GB/s",
    **{f"{unit}_tflops": f"{words}, TFLOP/s" for unit, words in _UNIT_WORDS.items()},
    "tensor_int8_tflops": "dense int8, TOP/s",
    "nvlink_gbps": "NVLink, GB/s each way",
    "pcie_gbps": "PCIe, GB/s each way",
    "power_w": "rated power, W",
    "memory_gbps_per_w": "GB/s per watt",
    **{
        f"{unit}_gflops_per_w": f"{words} GFLOP/s per watt"
        for unit, words in _UNIT_WORDS.items()
        if unit in PER_WATT_UNITS
    },
}
LIST_HEADINGS = {"memory_gb": "GB", "memory_gbps": "GB/s", "fp32_tflops": "fp32", "power_w": "W"}

FigureRow = tuple[str, list[PublishedFigure]]  # with its heading


def _cell(figure: PublishedFigure) -> str:
    """Write a figure, followed by the mark of its provenance."""
    if figure.value is None:
        return "-"
    if figure.value == 0:
        return "none"
    digits = f"{figure.value:.0f}" if figure.value >= 100 else f"{figure.value:.3g}"
    return digits + MARKS.get(figure.provenance, "")


def _figures_table(columns: Sequence[str], rows: Sequence[FigureRow]) -> Table:
    table = terminal_table(columns, [[heading, *map(_cell, figures)] for heading, figures in rows])
    for column in table.columns[1:]:
        column.justify = "right"  # also where most cells are words or have a mark
    return table


def _wrap_names(table: Table) -> None:
    """Wrap the models' names above their columns, so that up to four models fit the terminal."""
    model_columns = table.columns[1:]
    free_width = COLUMNS - max(map(len, ROW_HEADINGS.values()))
    name_width = max(free_width // len(model_columns) - COLUMN_GAP, MIN_NAME_WIDTH)
    for column in model_columns:
        column.header = Text(textwrap.fill(str(column.header), name_width))


def _legend(rows: Sequence[FigureRow]) -> str:
    """Explain the marks and the dashes that these rows have."""
    figures = [figure for _, row in rows for figure in row]
    provenances = {figure.provenance for figure in figures if figure.value}
    marks = [f"{mark} {provenance}" for provenance, mark in MARKS.items() if provenance in provenances]
    lines = []
    if marks:
        lines.append(f"Not the vendor's own figure: {', '.join(marks)}.")
    if any(figure.value is None for figure in figures):
        lines.append("A dash is a figure that is not known.")
    return "\n".join(lines)


def _short_name(datasheet: Datasheet) -> str:
    return printable(datasheet.label).removeprefix("NVIDIA ").removeprefix("GeForce ")


def _notes(datasheets: Sequence[Datasheet]) -> str:
    """The note of each datasheet that has one. A card that was named twice gets its note once."""
    notes = {_short_name(datasheet): datasheet.note for datasheet in datasheets if datasheet.note}
    wrapped = [
        textwrap.fill(f"{name}: {note}", COLUMNS, subsequent_indent="  ") for name, note in notes.items()
    ]
    return "\n".join(wrapped)


def _join_paragraphs(*paragraphs: str) -> str:
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)


def _json_list(datasheets: Sequence[Datasheet]) -> str:
    return json.dumps([figures_as_json(datasheet) for datasheet in datasheets], indent=1)


def device_text(name: str, given: Json, user_datasheets: Sequence[UserDatasheet], as_json: bool) -> str:
    """Write one device's theoretical peaks with their arithmetic, and its datasheet."""
    explanation = explain(name, given, user_datasheets)
    if as_json:
        return json.dumps(explanation.as_json(), indent=1)
    paragraphs = []
    for paragraph in explanation.paragraphs:
        lines = [f"  {label:<{LABEL_WIDTH}}{text}" for label, text in paragraph.lines]
        paragraphs.append("\n".join([printable(paragraph.heading), *lines]))
    return _join_paragraphs(*paragraphs)


def side_by_side_text(names: Sequence[str], user_datasheets: Sequence[UserDatasheet], as_json: bool) -> str:
    """Write a table with a column for each model. A row is left out if none of them has the figure."""
    explanations = [explain(name, {}, user_datasheets) for name in names]
    datasheets = [explanation.datasheet for explanation in explanations if explanation.datasheet]
    if as_json:
        return _json_list(datasheets)
    cards = [figures_of(datasheet) for datasheet in datasheets]
    rows = []
    for key, heading in ROW_HEADINGS.items():
        figures = [card[key] for card in cards]
        if any(figure.value for figure in figures):
            rows.append((heading, figures))
    table = _figures_table(["", *map(_short_name, datasheets)], rows)
    _wrap_names(table)
    title = "Published figures, not measured. Per watt is by the rated power."
    if any(heading.startswith("dense") for heading, _ in rows):
        title += "\nThe tensor cores' rates are for dense matrices, with 32-bit sums."
    return _join_paragraphs(title, plain([table], UNLIMITED_WIDTH), _legend(rows), _notes(datasheets))


def list_text(words: str, user_datasheets: Sequence[UserDatasheet], as_json: bool) -> str:
    """Write a table with a row for each datasheet that has all these words, under the name that picks it."""
    datasheets = containing(words, known_datasheets(user_datasheets))
    if not datasheets:
        raise unknown_name_error(words, user_datasheets)
    if as_json:
        return _json_list(datasheets)
    rows = []
    for datasheet in datasheets:
        figures = figures_of(datasheet)
        rows.append((datasheet.label, [figures[key] for key in LIST_HEADINGS]))
    table = _figures_table(["name", *LIST_HEADINGS.values()], rows)
    table.padding = 0  # or the longest name would take the table past 80 columns
    title = "Published figures, not measured. fp32 is in TFLOP/s."
    return _join_paragraphs(title, plain([table], UNLIMITED_WIDTH), _legend(rows))
