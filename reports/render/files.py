"""A page as `report.html`, `report.md` and `plots/`, and a table as CSV."""

import base64
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from warpmeter.errors import InputError
from warpmeter.reports.format import printable
from warpmeter.reports.render.document import Page, Section
from warpmeter.reports.render.markdown import markdown
from warpmeter.reports.render.tables import is_figures


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    svg_base64: str
    width: int
    height: int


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


def _picture(figure: Figure, path: Path) -> Picture:
    svg = io.BytesIO()
    with warnings.catch_warnings():
        # A label in a script that our font lacks is still right in the page, where the browser sets it.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)  # or each file would cost a layout and a second drawing
        figure.savefig(path, metadata={"Software": None}, pil_kwargs={"compress_level": 3})
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    width, height = (round(inches * 100) for inches in figure.get_size_inches())
    title = figure.get_suptitle() or next((axes.get_title() for axes in figure.axes), "")
    return Picture(title, str(figure.get_label()), base64.b64encode(svg.getvalue()).decode(), width, height)


def _anchor(name: str, taken: set[str]) -> str:
    """A name that is safe as a file's on any system, and new."""
    stem = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:60] or "section"
    anchor = next(
        a for n in range(1, len(taken) + 2) if (a := stem if n == 1 else f"{stem}-{n}") not in taken
    )
    taken.add(anchor)
    return anchor


def write_page(page: Page, out: Path) -> None:
    anchors: set[str] = set()
    stems: set[str] = set()

    def drawn(section: Section) -> tuple[Section, str, list[Picture]]:
        if section.figures:
            (out / "plots").mkdir(exist_ok=True)
        paths = [out / "plots" / f"{_anchor(section.name, stems)}.png" for _ in section.figures]
        return section, _anchor(section.name, anchors), list(map(_picture, section.figures, paths))

    parts = {"glance": list(map(drawn, page.glance)), "sections": list(map(drawn, page.sections))}
    folder = files(__package__) / "templates"
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda file: (folder / file).read_text(encoding="utf-8")),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["is_figures"] = is_figures
    html = environment.get_template("report.html.j2").render(page=page, **parts)
    for name, text in (("report.html", html), ("report.md", markdown(page))):
        (out / name).write_text(text, encoding="utf-8", newline="\n")


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Twelve digits keep every size in bytes whole."""
    table.map(_cell).rename(columns=_cell).to_csv(
        path, index=False, float_format="%.12g", lineterminator="\n"
    )
