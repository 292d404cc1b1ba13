"""The charts of a history, as its page embeds them and as a gated run's folder keeps them."""

from typing import Annotated
from urllib.parse import quote

from msgspec import Meta, Struct

_Address = Annotated[str, Meta(pattern="^https?://")]


class Links(Struct, frozen=True):
    """The starts of the addresses of a commit, and of a range `OLD...NEW`."""

    commit: _Address
    compare: _Address

    def to_commit(self, commit: str) -> str:
        return self.commit + quote(commit, safe="", errors="replace")

    def to_range(self, old: str, new: str) -> str:
        return self.compare + quote(f"{old}...{new}", safe="", errors="replace")


class ChartRun(Struct):
    """One run, which all charts share."""

    time: str = ""  # in UTC, as "2026-01-31 23:59"; empty if unknown
    commit: str = ""
    dirty: bool = False


class Chart(Struct, kw_only=True):
    """One benchmark over time. A run is given as its index in `Charts.runs`."""

    name: str
    caption: str
    is_at_fault: bool = False
    unit: str
    first_run: int
    values: list[float | None]  # one for each run from that one on, or None where it lacks the benchmark
    levels: list[tuple[int, int, float]]  # each one's first run, last run and value
    band: tuple[float, float] | None = None  # that the latest run is held to
    accepted: list[int] = []
    left_out: list[int] = []  # by the gate, since the machine was busy
    changes: list[tuple[int, int]] = []  # a run, and the index in `Charts.changes` of what was new in it


class Charts(Struct, kw_only=True):
    runs: list[ChartRun] = []  # oldest first
    changes: list[str] = []
    links: Links | None = None
    charts: list[Chart] = []
