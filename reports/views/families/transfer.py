"""Copies between the host and the device, against the link."""

from matplotlib.axes import Axes

from warpmeter.reports.analysis.rows import Rows
from warpmeter.reports.format import as_fast, binary, listed, percent, quantity
from warpmeter.reports.render import style
from warpmeter.reports.render.charts import Bars, Curve, Sweep
from warpmeter.reports.views.question import Question, at_least_one

DIRECTIONS = {"to_device": "to the device", "to_host": "to the host"}


def _pinned_rates(rows: Rows) -> str:
    copies = at_least_one(lambda direction: rows.get("copy", direction=direction, headline=True), DIRECTIONS)
    rates = listed(f"{row} {DIRECTIONS[row['direction']]}" for row in copies)
    text = f"Large copies of pinned memory move {rates}."
    shares = [percent(row.of_peak) for row in copies if row.has_peak]
    if shares:
        text += f" That is {listed(shares)} of the link's own rate."
    return text


def _link_state(rows: Rows) -> str:
    """Say how the PCIe link ran under load, against the best that the card could do."""
    loaded = rows.spec.link
    best = rows.spec.best_link
    if loaded is None and best:
        return f"The link was not read under load; the card could do {best}, which is taken as the peak."
    if loaded is None:
        return "No PCIe link is known, so there is no peak to compare with."
    sentence = f"Under load the link ran at {loaded}"
    if loaded.gbps > 0:
        sentence += f", or {quantity(loaded.gbps, 'GB/s')} each way"
    if best and loaded.gbps < best.gbps:
        sentence += f", below the {best} that the card could do"
    return f"{sentence}."


def _pageable_against_pinned(rows: Rows) -> str:
    def phrase(direction: str) -> str:
        pageable = rows.along("bytes", "copy", direction=direction, memory="pageable")[-1]
        pinned = rows.get("copy", direction=direction, memory="pinned", bytes=pageable["bytes"])
        return f"{as_fast(pageable.estimate, pinned.estimate)} pinned memory {DIRECTIONS[direction]}"

    return f"In the largest copies, pageable memory is {listed(at_least_one(phrase, DIRECTIONS))}."


def _size_for_half_bandwidth(rows: Rows) -> str:
    sweep = rows.along("bytes", "copy", direction="to_device", memory="pinned")
    best_gbps = max(row.result.value for row in sweep)
    first_at_half = next(row for row in sweep if row.result.value >= best_gbps / 2)
    if first_at_half is sweep[0]:
        return ""
    return f"A copy needs {binary(first_at_half['bytes'])} to reach half of the best rate."


def _draw_link_rate(axes: Axes, rows: Rows, divisor: float) -> None:
    if link := rows.spec.link or rows.spec.best_link:
        style.limit_line(axes, link.gbps / divisor, str(link))


_SIZE_PLOTS = [
    Curve(
        title=f"Copies {label}",
        name="copy",
        x=Sweep("bytes", "size of a copy", "bytes"),
        y_label="bandwidth",
        where={"direction": direction},
        variant=lambda row: str(row["memory"]),
        models=_draw_link_rate,
        caption="Small copies are all overhead. "
        "Large ones level off below the link's own rate, which is dashed.",
    )
    for direction, label in DIRECTIONS.items()
]
_PINNED_PLOT = Bars(
    title="Pinned copies",
    names=("copy",),
    x_label="bandwidth",
    category=lambda row: f"{binary(row['bytes'])} {DIRECTIONS[row['direction']]}",
    where={"memory": "pinned"},
    caption="Longer is faster, and the dashed mark is the link's own rate.",
)
QUESTIONS = (
    Question(
        name="transfer",
        text="How fast does data cross the link?",
        benchmarks=("copy",),
        gpu=(_pinned_rates, _link_state, _pageable_against_pinned, _size_for_half_bandwidth),
        plots=_SIZE_PLOTS,
        plot_otherwise=_PINNED_PLOT,
    ),
)
