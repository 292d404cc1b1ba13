"""The section of a family that has no module of its own, such as a user's benchmarks."""

from dataclasses import replace

from matplotlib.figure import Figure

from warpmeter.record import TIMES
from warpmeter.reports.analysis.roofline import own_kernels
from warpmeter.reports.analysis.rows import Rows, describe, share_in_words
from warpmeter.reports.render.charts import Bars
from warpmeter.reports.render.document import Section
from warpmeter.reports.views.question import attempt, others_in_table
from warpmeter.reports.views.results_table import results_table
from warpmeter.reports.views.roofline import roofline_plot

MAX_BARS = 30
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


def generic_section(family: str, rows: Rows) -> Section:
    """Show any rows: a sentence for each device, a plot for each unit, and a table."""
    rows = rows.one_of_each_model()
    by_unit = rows.groups(lambda row: row.result.unit)
    figures = [_bar_plot(family, unit, of_unit) for unit, of_unit in by_unit.items()]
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
