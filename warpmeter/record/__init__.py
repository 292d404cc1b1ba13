"""What a run stores. `docs/results.md` describes the format."""

from warpmeter.record.files import read_run, write_run
from warpmeter.record.model import RATES, TIMES, Bound, Commit, Json, Result, Run
from warpmeter.stats import median_interval

__all__ = [
    "RATES", "TIMES", "Bound", "Commit", "Json", "Result", "Run", "median_interval", "read_run", "write_run",
]  # fmt: skip
