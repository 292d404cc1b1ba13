"""Run each cross-check, and print a Markdown table. The exit status is 1 if one misses its target."""

from typing import Annotated

import psutil
import typer

from tools.peers import cpu, gpu, timer
from tools.peers.pairing import CrossCheck, ToolMissing
from warpmeter.reports.format import printable
from warpmeter.reports.render.tables import markdown_table
from warpmeter.workload import Unsupported

COLUMNS = ("row", "reference tool", "ours", "theirs", "unit", "ratio", "95% interval", "target", "verdict")
LOADED_CORES = 0.3  # beside that much other work the two sides suffer unequally: a ratio can be out by half


def measure_row(check: CrossCheck, count: int) -> dict[str, str]:
    """Take `count` pairs, and give the row's cells by column. A row that cannot be measured lacks some."""
    cells = {"row": check.name, "target": check.target}
    try:
        pairs = check.measure(count)
    except (ToolMissing, Unsupported) as reason:
        return cells | {"verdict": f"not measured: {reason}"}
    ours, theirs = pairs.medians
    low, ratio, high = pairs.ratio
    return cells | {
        "reference tool": pairs.tool,
        "ours": f"{ours:.4g}",
        "theirs": f"{theirs:.4g}",
        "unit": pairs.unit,
        "ratio": f"{ratio:.3f}",
        "95% interval": f"{low:.3f} to {high:.3f}",
        "verdict": check.verdict(pairs),
    }


def _machine_is_loaded() -> bool:
    busy_cores = psutil.cpu_percent(interval=0.2) / 100 * (psutil.cpu_count() or 1)
    return busy_cores > LOADED_CORES


def _print_row(cells: dict[str, str]) -> None:
    """Print one row of the table at once, since the whole takes minutes."""
    *_, line = markdown_table(COLUMNS, [[cells.get(column, "") for column in COLUMNS]], escape=printable)
    print(line, flush=True)


def main(
    words: Annotated[list[str] | None, typer.Argument(help="Only rows whose name has one of these.")] = None,
    pairs: Annotated[int, typer.Option(min=6, max=100, help="Pairs of measurements in a row.")] = 11,
    only_names: Annotated[bool, typer.Option("--list", help="Name the rows, and measure nothing.")] = False,
) -> None:
    """Measure warpmeter and each installed reference tool in turn, and print ours over theirs."""
    checks = [*cpu.cross_checks(), *timer.cross_checks(), *gpu.cross_checks()]
    if words:
        checks = [check for check in checks if any(word.lower() in check.name.lower() for word in words)]
    if not checks:
        raise typer.BadParameter("no row has such a name; --list shows them")
    if only_names:
        print("\n".join(check.name for check in checks))
        return
    print("\n".join(markdown_table(COLUMNS, rows=[], escape=printable)))
    status = 0
    for check in checks:
        is_loaded = _machine_is_loaded()
        cells = measure_row(check, pairs)
        if cells["verdict"] == "misses":
            status = 1
        if is_loaded:
            cells["verdict"] += " (machine loaded)"
        _print_row(cells)
    raise typer.Exit(status)


if __name__ == "__main__":
    typer.run(main)
