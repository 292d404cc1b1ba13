"""A picture of a launch: a cell for each thread, coloured by what its warp does at the bounds check."""

from collections.abc import Iterator
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from warpmeter.errors import InputError
from warpmeter.reports.render import style
from warpmeter.reports.warps.model import GridLaunch, Shape, Thread, format_shape, threads_of

MAX_DRAWN_THREADS = 1 << 16
MAX_LABELLED_CELLS = 24  # along each side
FORMATS = (".png", ".svg", ".pdf")
COLOURS = {
    "whole warp inside": style.tint(style.PALETTE[0], 0.6),
    "divergent: inside": style.PALETTE[3],
    "divergent: outside": style.tint(style.PALETTE[3], 0.7),
    "idle warp": style.FAINT,
}

Cells = dict[tuple[int, int], Thread]  # by x and y in the picture
Corner = tuple[float, float]


def _cells(threads: list[Thread]) -> Cells:
    """Place each thread in the picture. The layers of a 3-D problem lie side by side, a cell apart."""
    layer_width = max(thread.place[0] for thread in threads) + 2
    cells = {}
    for thread in threads:
        x, y, z = thread.place
        cells[x + z * layer_width, y] = thread
    return cells


def _square(x: int, y: int) -> list[Corner]:
    """The corners of a cell: top left, top right, bottom right and bottom left."""
    return [(x - 0.5, y - 0.5), (x + 0.5, y - 0.5), (x + 0.5, y + 0.5), (x - 0.5, y + 0.5)]


def _fill_cells(axes: Axes, cells: Cells) -> None:
    """Colour each cell by whether its thread passes the check, and whether its warp diverges."""
    warps_inside = {thread.warp for thread in cells.values() if thread.inside}
    warps_outside = {thread.warp for thread in cells.values() if not thread.inside}
    divergent = warps_inside & warps_outside
    fills = []
    for thread in cells.values():
        if thread.warp in divergent:
            kind = "divergent: inside" if thread.inside else "divergent: outside"
        else:
            kind = "whole warp inside" if thread.inside else "idle warp"
        fills.append(COLOURS[kind])
    squares = [_square(x, y) for x, y in cells]
    axes.add_collection(PolyCollection(squares, facecolors=fills, antialiased=False, rasterized=True))


def _borders(cells: Cells, id_name: str) -> Iterator[list[Corner]]:
    """The sides of cells at which a "warp" or a "block" ends. Of two that meet, the later gives the side."""
    for (x, y), thread in cells.items():
        top_left, top_right, bottom_right, bottom_left = _square(x, y)
        sides = {
            (x + 1, y): [top_right, bottom_right],
            (x - 1, y): [bottom_left, top_left],
            (x, y + 1): [bottom_left, bottom_right],
            (x, y - 1): [top_right, top_left],
        }
        for neighbour, side in sides.items():
            if neighbour not in cells or getattr(cells[neighbour], id_name) < getattr(thread, id_name):
                yield side


def _draw_borders(axes: Axes, cells: Cells, cells_across: int) -> None:
    """Draw thin lines between warps and thick ones between blocks, finer as the cells get smaller."""
    thickness = min(40 / cells_across, 1)
    between_warps = list(_borders(cells, "warp"))
    between_blocks = list(_borders(cells, "block"))
    axes.add_collection(LineCollection(between_warps, colors=style.GREY, linewidths=0.7 * thickness))
    axes.add_collection(LineCollection(between_blocks, colors=style.INK, linewidths=2 * thickness))


def _write_warp_ids(axes: Axes, cells: Cells, cells_across: int) -> None:
    font_size = min(10, 140 / cells_across)
    for (x, y), thread in cells.items():
        axes.text(x, y, str(thread.warp), ha="center", va="center", fontsize=font_size)


def _fit_axes(axes: Axes, width: int, height: int) -> None:
    """Show every cell with y running down, and as a square unless the picture would be very thin."""
    axes.set(xlim=(-0.6, width - 0.4), ylim=(height - 0.4, -0.6))
    axes.set_aspect("equal" if 1 / 8 < width / height < 8 else "auto")
    axes.grid(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def picture(launch: GridLaunch, size: Shape) -> Figure:
    """Plot every thread of a launch over a problem of `size`."""
    if launch.threads > MAX_DRAWN_THREADS:
        raise InputError(
            f"{launch.threads:,} threads are too many to draw; give at most {MAX_DRAWN_THREADS:,}: "
            "taking whole blocks off --size leaves the edges as they are"
        )
    counts = launch.counts()
    cells = _cells(list(threads_of(launch, size)))
    width = max(x for x, _ in cells) + 1
    height = max(y for _, y in cells) + 1
    cells_across = max(width, height)
    has_layers = any(thread.place[2] > 0 for thread in cells.values())
    figure, axes = style.new_plot(
        f"{format_shape(size)} in blocks of {format_shape(launch.block)}: "
        f"{counts.divergent:,} of {counts.warps:,} warps diverge, {counts.idle:,} idle",
        x_label="x, in a layer for each z" if has_layers else "x",
        y_label="y",
        height_in=1.7 + min(max(4.6 * height / width, 0.6), 4.6),
        caption="Each square is a thread.",
    )
    _fill_cells(axes, cells)
    _draw_borders(axes, cells, cells_across)
    if cells_across <= MAX_LABELLED_CELLS:
        _write_warp_ids(axes, cells, cells_across)
    _fit_axes(axes, width, height)
    if has_layers:
        axes.set_xticks([])
    keys = [Patch(color=colour, label=name) for name, colour in COLOURS.items()]
    figure.legend(
        handles=keys,
        loc="outside lower center",
        ncols=2,
        title="thick lines separate blocks, thin ones warps",
    )
    return figure


@style.applied
def draw(launch: GridLaunch, size: Shape, path: Path) -> None:
    """Save the picture of a launch, in the format that the file's name ends in."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"--draw {path}: give a file name that ends in {', '.join(FORMATS)}")
    try:
        picture(launch, size).savefig(path, dpi=150)
    except OSError as error:
        raise InputError(
            f"--draw {path}: {error.strerror}; give a file in a folder that you can write to"
        ) from None
