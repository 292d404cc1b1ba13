"""The roofline: what memory and arithmetic allow, with the measured points and users' kernels under it."""

from contextlib import suppress

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from warpmeter.reports.analysis.roofline import measured_roofs, own_kernels, stated_roofs
from warpmeter.reports.analysis.rows import Rows, Unmeasured, describe, source_name
from warpmeter.reports.render import style
from warpmeter.reports.render.charts import line, x_axis

OWN_MARKERS = "*PXDv<>p"  # more kernels than these share one marker and one name
Span = tuple[float, float]  # the ends of the x axis, in FLOP per byte


def _draw_roof(axes: Axes, span: Span, *, peak_gflops: float, gbps: float, name: str, colour: str) -> None:
    """Draw a slope of `gbps` up to the ridge, and a flat `peak_gflops` beyond it."""
    left, right = span
    ridge = min(max(peak_gflops / gbps, left), right)
    intensities = [left, ridge, right]
    rates = [min(peak_gflops, gbps * intensity) for intensity in intensities]
    style.model_line(axes, intensities, rates, name=name, colour=colour)


def _draw_roofs(axes: Axes, span: Span, device: Rows, sweep: Rows) -> None:
    """Draw a device's measured roofs and its stated ones, as far as they are known."""
    with suppress(Unmeasured):
        peak, bandwidth = measured_roofs(device, sweep)
        name = f"{device.who}, measured roofs"
        colour = style.colour(device.device)
        _draw_roof(axes, span, peak_gflops=peak.value, gbps=bandwidth.value, name=name, colour=colour)
    with suppress(Unmeasured):
        peak_gflops, gbps, name = stated_roofs(device)
        _draw_roof(axes, span, peak_gflops=peak_gflops, gbps=gbps, name=name, colour=style.GREY)


def _draw_sweep(axes: Axes, sweep: Rows) -> None:
    """Draw one device's sweep, with a line for each front end."""
    for frontend, rows in sweep.groups(lambda row: row.result.frontend).items():
        line(
            axes,
            [(row["flop_per_byte"], row.estimate) for row in rows],
            colour=style.colour(sweep.device, frontend),
            name=source_name(sweep.run, rows.chosen[0].result),
            variant=2 if sweep.device == "cpu" else 0,
            under=frontend == "numba" and len(rows) < len(sweep),
        )


def _draw_own_kernels(axes: Axes, kernels: Rows) -> None:
    """Mark each of the user's kernels, by name if there are few."""
    for index, row in enumerate(kernels):
        if len(kernels) <= len(OWN_MARKERS):
            marker = OWN_MARKERS[index]
            name = " " + style.label(describe(row.result), 28)  # the space keeps a name that starts with `_`
        else:
            marker = OWN_MARKERS[0]
            name = "your kernels"
        axes.plot(
            row["flop_per_byte"],
            row.result.value,
            linestyle="",
            marker=marker,
            markersize=9,
            color=style.colour(row.result.device, row.result.frontend),
            markeredgecolor=style.INK,
            label=name,
            zorder=4,
        )


def roofline_plot(rows: Rows) -> Figure:
    """Plot the roofs, the sweep and the users' kernels of the devices in `rows`."""
    sweep = rows.beside("bandwidth").where(name="roofline")
    kernels = own_kernels(rows.everything()).where(device=tuple(row.result.device for row in rows))
    intensities = [row["flop_per_byte"] for row in (*sweep, *kernels)]
    if not intensities:
        raise Unmeasured("roofline")
    span = (min(*intensities, 0.5) / 1.5, max(*intensities, 64) * 1.5)
    figure, axes = style.new_plot(
        "Roofline of fp32 and DRAM",
        x_label="FLOP per byte",
        y_label="throughput (GFLOP/s)",
        height_in=4.2,
        caption="Under the sloping part of a dashed roof, memory limits a kernel. Under the flat part, "
        "arithmetic does. Both scales are logarithmic.",
    )
    for device in rows.devices():
        device_sweep = sweep.where(device=device.device)
        _draw_sweep(axes, device_sweep)
        _draw_roofs(axes, span, device, device_sweep)
    _draw_own_kernels(axes, kernels)
    axes.set_xlim(span)
    x_axis(axes, span, "powers")
    style.log_scale(axes, axes.yaxis)
    style.legend(figure)
    return figure
