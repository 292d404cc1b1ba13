"""The figure of `warpmeter.plot`."""

import io
import math
from collections.abc import Hashable, Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from warpmeter.reports.format import Estimate
from warpmeter.reports.render import style
from warpmeter.reports.render.lines import Mark, is_number, lines_plot

NEEDED_COLUMNS = {"name", "seconds", "seconds_low", "seconds_high"}


class NotebookFigure(Figure):
    """A figure that a notebook shows, even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def _as_key(value: object) -> Hashable:
    return value if is_number(value) else str(value)


def _mark(row: Mapping[Hashable, Any], x: str, has_rate: bool) -> Mark:
    time_s = Estimate(row["seconds_low"], row["seconds"], row["seconds_high"])
    if not has_rate:
        return Mark(_as_key(row[x]), time_s * 1e9)
    work = row["rate"] * row["seconds"]
    rate = Estimate(work / time_s.high, row["rate"], work / time_s.low)
    return Mark(_as_key(row[x]), rate, peak=row["rate"] / row.get("share_of_peak", math.nan))


@style.applied
def sweep_plot(table: pd.DataFrame) -> Figure:
    """Plot the table of a sweep, or some of its rows.

    The x axis has the parameter with the most values, a numeric one if there is any. The others name lines.
    """
    columns = list(getattr(table, "columns", ()))
    if "seconds" in columns and table["seconds"].isna().all():
        raise ValueError("no function has a time at any point; the column `reason` says why")
    if not NEEDED_COLUMNS.issubset(columns) or columns.index("seconds") < columns.index("name") + 2:
        raise ValueError("give the table of warpmeter.sweep, with its columns in their order")
    parameters = columns[columns.index("name") + 1 : columns.index("seconds")]
    values = {name: set(map(_as_key, table[name])) for name in parameters}
    varied = [name for name in parameters if len(values[name]) > 1] or parameters
    x = max(varied, key=lambda name: (all(map(is_number, values[name])), len(values[name])))
    has_rate = "rate" in columns
    lines: dict[str, list[Mark]] = {}
    for row in table.to_dict("records"):
        words = [
            str(row["name"]),
            *(f"{name}={row[name]}" for name in varied if name != x and len(values[name]) > 1),
        ]
        lines.setdefault(", ".join(words), []).append(_mark(row, x, has_rate))
    timed = table.dropna(subset="seconds")
    title = f"{'Rate' if has_rate else 'Time'} on {' and '.join(timed['device'].unique())}"
    figure = lines_plot(title, x, timed["unit"].iloc[0] if has_rate else "ns", lines)
    figure.__class__ = NotebookFigure
    figure.draw_without_rendering()  # which makes the ticks, while our style applies
    return figure
