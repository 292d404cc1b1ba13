"""The section of a family that has no module of its own, such as a user's benchmarks."""

from dataclasses import replace

from matplotlib.figure import Figure

from warpmeter.record import TIMES, Result
from warpmeter.reports.analysis.roofline import own_kernels
from warpmeter.reports.analysis.rows import Row, Rows, describe, share_in_words
from warpmeter.reports.render.charts import Bars, series_name
from warpmeter.reports.render.document import Section
from warpmeter.reports.render.lines import Mark, is_number, lines_plot
from warpmeter.reports.views.question import attempt, others_in_table
from warpmeter.reports.views.results_table import results_table
from warpmeter.reports.views.roofline import roofline_plot

MAX_BARS = 30
MIN_LINE_POINTS = 3  # fewer are shown as bars
MAX_UNFOLDED_ROWS = 12
MAX_LINEAR_RATIO = 100  # of the largest value to the smallest; beyond it the scale is logarithmic


def in_words(device: Rows) -> str:
    """State one device's first result, and how many more it has."""
    row = device.chosen[0]
    subject = describe(row.result)
    if len(device.lead_frontend()) < len(device):
        subject += f" in {row.result.frontend}"
    verb = "takes" if row.result.unit in TIMES else "reaches"
    sentence = f"{device.who}: {subject} {verb} {row}"
    if share := share_in_words(row):
        sentence += f" ({share})"
    return f"{sentence}.{others_in_table(device)}"


def _bar_plot(family: str, unit: str, rows: Rows) -> Figure:
    """Plot the rows of one unit side by side."""
    title = family
    if len(rows) > MAX_BARS:
        title += f": the first {MAX_BARS} of {len(rows)}"
    values = [row.result.value for row in rows]
    faster_side = "left" if unit in TIMES else "right"
    plot = Bars(
        title=title,
        names=tuple(row.result.name for row in rows),
        x_label="time" if unit in TIMES else "rate",
        category=lambda row: describe(row.result),
        log=max(values) > MAX_LINEAR_RATIO * min(values),
        caption=f"Further {faster_side} is faster. A thin line is the 95% interval.",
    )
    return plot(replace(rows, chosen=rows.chosen[:MAX_BARS]))


def _swept_parameter(rows: Rows) -> str:
    """The numeric parameter with the most values in one benchmark's rows. Empty if none makes a line."""
    counts = {"": MIN_LINE_POINTS - 1}
    for name in rows.chosen[0].result.params:
        values = {row.result.params.get(name) for row in rows}
        if all(map(is_number, values)):
            counts[name] = len(values)
    return max(counts, key=lambda name: counts[name])


def _line_plot(family: str, unit: str, parameter: str, rows: Rows) -> Figure:
    """Plot rows against a parameter. A line is named by whatever else tells it from the others."""

    def words(result: Result) -> list[str]:
        others = (f"{name}={value}" for name, value in result.params.items() if name != parameter)
        return [series_name(rows, result), result.name, *others]

    def mark(row: Row) -> Mark:
        return Mark(row.result.params[parameter], row.estimate, row.peak)

    shared = set.intersection(*(set(words(row.result)) for row in rows))
    lines = rows.groups(lambda row: ", ".join(word for word in words(row.result) if word not in shared))
    title = ", ".join([family, *(word for word in words(rows.chosen[0].result) if word and word in shared)])
    return lines_plot(title, parameter, unit, {name: list(map(mark, own)) for name, own in lines.items()})


def _plots(family: str, rows: Rows) -> list[Figure]:
    """A plot for each unit and each parameter that is swept, and bars for the rest."""
    benchmarks = rows.groups(lambda row: row.result.name)
    swept = {name: _swept_parameter(own) for name, own in benchmarks.items()}
    figures = []
    for (unit, parameter), alike in rows.groups(
        lambda row: (row.result.unit, swept[row.result.name])
    ).items():
        if parameter:
            figures.append(_line_plot(family, unit, parameter, alike))
        else:
            figures.append(_bar_plot(family, unit, alike))
    return figures


def generic_section(family: str, rows: Rows) -> Section:
    """Show any rows: a sentence for each device, plots, and a table."""
    rows = rows.one_of_each_model()
    figures = _plots(family, rows)
    if own_kernels(rows):
        figures += attempt([roofline_plot], rows)
    return Section(
        family,
        f"How fast is {family}?",
        [in_words(device) for device in rows.devices()],
        figures=figures,
        table=results_table(rows),
        open_rows=0 if rows.where(own=True) else MAX_UNFOLDED_ROWS,
    )
