"""What a GPU really delivers, how far that is from its datasheet, and why.

PYTEST_DONT_REWRITE, or pytest would warn wherever this was imported before it.
"""

from __future__ import annotations

import warnings
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from warpmeter.measure.bench import bench, compare, sweep
from warpmeter.measure.timing import Timing

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

__all__ = ["Timing", "bench", "compare", "load", "plot", "sweep"]
__version__ = "0.2.0"

# A clone made on Windows has plain files where the three symlinks should be.
if Path(__file__).with_name("kernels").is_file():
    __path__.append(str(Path(__file__).parent.parent))


def load(path: str | PathLike[str]) -> pd.DataFrame:
    """The measurements of a run, with the columns of `results.csv`, or of a history, with `history.csv`'s."""
    from warpmeter.record import read_run
    from warpmeter.record.history import is_history, read_as_one_history
    from warpmeter.reports.analysis import analyse
    from warpmeter.reports.analysis.dataframe import tidy
    from warpmeter.reports.analysis.history_table import tidy_history

    if not is_history(Path(path)):
        return tidy(analyse(read_run(Path(path))))
    history = read_as_one_history([Path(path)])
    for line in history.damaged:
        warnings.warn(f"Passed over a damaged entry. {line}", stacklevel=2)
    return tidy_history(history)


def plot(table: pd.DataFrame) -> Figure:
    """Draw the table of a `sweep`: a line for each function with its interval, and the device's peak."""
    from warpmeter.reports.views.sweep import sweep_plot

    return sweep_plot(table)
