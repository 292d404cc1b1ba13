"""How far headline results differ between runs: `python -m tools.repeatability [--runs N] [-- ARGS]`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

import warpmeter
from warpmeter.reports.format import printable
from warpmeter.reports.render.tables import markdown_table

TARGETS = {"cpu": 0.03, "gpu": 0.005}  # of the median spread


def quick_run(arguments: list[str]) -> pd.DataFrame:
    """Make one quick run, and give its table of results."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run")
        command = [sys.executable, "-m", "warpmeter", "run", "--quick", *arguments, "--out", str(out)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return warpmeter.load(out)


def spreads(runs: list[pd.DataFrame]) -> pd.DataFrame:
    """Make a table of shares, with a row for each headline result.

    `spread` is the standard deviation between the runs, `interval` the median half-width that they state,
    and `covered` the share of runs whose interval holds the median of all.
    """
    rows = pd.concat(runs).query("headline and not invalid")
    median = rows.groupby("id")["value"].transform("median")
    rows = rows.assign(
        of_median=rows["value"] / median,
        half_width=(rows["high"] - rows["low"]) / 2 / rows["value"],
        covers=(rows["low"] <= median) & (median <= rows["high"]),
    )
    return rows.groupby("id", sort=False).agg(
        device=("device", "first"),
        spread=("of_median", "std"),
        interval=("half_width", "median"),
        covered=("covers", "mean"),
    )


def median_spreads(table: pd.DataFrame) -> dict[str, float]:
    """The median spread of the CPU's results and of the GPUs', for those of the two that have any."""
    on_cpu = table["device"] == "cpu"
    by_kind = {"cpu": table["spread"][on_cpu], "gpu": table["spread"][~on_cpu]}
    return {kind: spread.median() for kind, spread in by_kind.items() if len(spread)}


def _print_table(table: pd.DataFrame) -> None:
    shares = table.drop(columns="device").map("{:.1%}".format).reset_index()
    print("\n".join(markdown_table(list(shares.columns), shares.to_numpy().tolist(), escape=printable)))


def main(
    arguments: Annotated[list[str] | None, typer.Argument(help="For `warpmeter run --quick`.")] = None,
    runs: Annotated[int, typer.Option(min=3, max=100)] = 10,
) -> None:
    """Make quick runs in a row. The exit status is 1 if a device's median spread misses its target."""
    began = time.monotonic()
    table = spreads([quick_run(arguments or []) for _ in range(runs)])
    _print_table(table)
    print(f"\n{(time.monotonic() - began) / runs:.1f} s a run")
    medians = median_spreads(table)
    for kind, spread in medians.items():
        print(f"{kind}: a median spread of {spread:.1%}, against a target of {TARGETS[kind]:.1%}")
    if not all(spread <= TARGETS[kind] for kind, spread in medians.items()):
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
