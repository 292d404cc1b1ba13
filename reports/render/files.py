"""A page as `report.html`, `report.md` and `plots/`, and a table as CSV."""

import base64
import hashlib
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import msgspec
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from warpmeter.errors import InputError
from warpmeter.record.charts import Charts
from warpmeter.reports.format import HOW_TO_BISECT, printable
from warpmeter.reports.render.document import Link, Page, Section
from warpmeter.reports.render.markdown import markdown
from warpmeter.reports.render.tables import is_figures

PIXELS_PER_INCH = 100  # of a plot in the page
MOST_NAME_CHARACTERS = 60  # of an anchor, and of a plot's file


@dataclass(frozen=True, kw_only=True)
class Picture:
    """A plot as report.html embeds it."""

    title: str
    caption: str
    svg_base64: str
    width_px: int
    height_px: int


@dataclass(frozen=True)
class DrawnSection:
    """A section with its anchor in report.html, and its plots drawn."""

    section: Section
    anchor: str
    pictures: list[Picture]


@dataclass(frozen=True)
class Script:
    """The script that draws a history's charts, and their data."""

    code: Markup
    data: Markup

    @classmethod
    def of(cls, charts: Charts) -> "Script":
        data = (
            msgspec.json.encode(charts).decode().replace("<", r"\u003c")
        )  # so that no name ends the element
        return cls(Markup(_template_text("history.js")), Markup(data))

    @property
    def sha256(self) -> str:
        """The hash by which the page's policy allows this script, and no other."""
        return base64.b64encode(hashlib.sha256(self.code.encode()).digest()).decode()


def _template_text(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


@contextmanager
def writing_to(out: Path) -> Iterator[None]:
    """Make the folder, and turn a failure to write in it into one line."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(
            f"{error.filename or out}: {error.strerror}; make room, or choose another folder with --out"
        ) from None


def _title(figure: Figure) -> str:
    """The figure's own title, or else that of its first axes."""
    if figure.get_suptitle() or not figure.axes:
        return figure.get_suptitle()
    return figure.axes[0].get_title()


def _draw(figure: Figure, png_path: Path) -> Picture:
    """Save a figure as a PNG file, and draw it again as SVG for the page."""
    png_path.parent.mkdir(exist_ok=True)
    svg = io.BytesIO()
    with warnings.catch_warnings():
        # A label in a script that our font lacks is still right in the page, where the browser sets it.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)  # or each file would cost a layout and a second drawing
        figure.savefig(png_path, metadata={"Software": None}, pil_kwargs={"compress_level": 3})
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return Picture(
        title=_title(figure),
        caption=str(figure.get_label()),
        svg_base64=base64.b64encode(svg.getvalue()).decode(),
        width_px=round(figure.get_figwidth() * PIXELS_PER_INCH),
        height_px=round(figure.get_figheight() * PIXELS_PER_INCH),
    )


def _claim_name(wanted: str, taken: set[str]) -> str:
    """Make a name that is safe as a file's on any system and is not yet `taken`, and add it to those."""
    stem = re.sub(r"[^a-z0-9]+", "-", wanted.lower()).strip("-")[:MOST_NAME_CHARACTERS] or "section"
    name = stem
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}-{number}"
    taken.add(name)
    return name


def _draw_sections(sections: Sequence[Section], plots_folder: Path) -> list[DrawnSection]:
    """Draw every plot, and give each section an anchor and each plot a file of its own."""
    anchors: set[str] = set()
    file_stems: set[str] = set()
    drawn = []
    for section in sections:
        pictures = []
        for figure in section.figures:
            stem = _claim_name(section.name, file_stems)
            pictures.append(_draw(figure, plots_folder / f"{stem}.png"))
        drawn.append(DrawnSection(section, _claim_name(section.name, anchors), pictures))
    return drawn


def _html_template() -> jinja2.Template:
    """The template of report.html. It escapes all text, and drops what is not printable."""
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_template_text),
        autoescape=True,
        # A macro's output is a subclass of str, and must stay as it is.
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["is_figures"] = is_figures
    environment.tests["link"] = lambda cell: isinstance(cell, Link)
    environment.globals["how_to_bisect"] = HOW_TO_BISECT
    return environment.get_template("report.html.j2")


def write_html(page: Page, out: Path) -> None:
    """Write `report.html` into the folder `out`, and any plots into its `plots/`."""
    drawn = _draw_sections([*page.glance, *page.sections], out / "plots")
    glance = drawn[: len(page.glance)]
    sections = drawn[len(page.glance) :]
    script = next((Script.of(section.charts) for section in page.sections if section.charts), None)
    html = _html_template().render(page=page, glance=glance, sections=sections, script=script)
    (out / "report.html").write_text(html, encoding="utf-8", newline="\n")


def write_page(page: Page, out: Path) -> None:
    """Write `report.html`, `report.md` and `plots/` into the folder `out`."""
    write_html(page, out)
    (out / "report.md").write_text(markdown(page), encoding="utf-8", newline="\n")


def _csv_cell(value: object) -> object:
    """Put an apostrophe before text that starts like a formula, which a spreadsheet would otherwise run."""
    if isinstance(value, datetime):
        return value.isoformat()
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _csv_column(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Write a column's texts and times. A history repeats each one many times, so each is written once."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    return column.map(lru_cache(maxsize=None, typed=True)(_csv_cell), na_action="ignore")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table as CSV that is safe to open. Twelve digits keep every size in bytes whole."""
    safe = pd.DataFrame({name: _csv_column(column) for name, column in table.items()}).rename(
        columns=_csv_cell
    )
    safe.to_csv(path, index=False, float_format="%.12g", lineterminator="\n")
