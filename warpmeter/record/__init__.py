"""What a run stores. `docs/run-json.md` describes the format."""

from warpmeter.record.files import read_run, write_run
from warpmeter.record.model import RATES, TIMES, Bound, Commit, Json, Result, Run

__all__ = ["RATES", "TIMES", "Bound", "Commit", "Json", "Result", "Run", "read_run", "write_run"]
