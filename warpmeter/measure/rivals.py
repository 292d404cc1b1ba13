"""Sampling several functions in turn, and the table of `warpmeter.compare`."""

import datetime
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING
from unittest.mock import patch

from warpmeter.measure.function import TimedFunction
from warpmeter.measure.options import Options
from warpmeter.measure.schedule import IN_TURN, Schedule
from warpmeter.measure.timers import Sample
from warpmeter.measure.timing import Timing
from warpmeter.measure.timings import UNNAMED, timing_of
from warpmeter.reports.compare.finding import Finding
from warpmeter.reports.compare.functions import judge_function, speedups
from warpmeter.reports.views.findings import change_in_words
from warpmeter.stats import relative_width

if TYPE_CHECKING:
    import pandas as pd

Functions = Mapping[str, Callable[..., object]]
Row = dict[str, object]
# In the order in which a table has them. One that no row has is left out.
COLUMNS = (
    *("seconds", "speedup", "low", "high", "rate", "unit", "share_of_peak", "device", "flags", "change"),
    *("seconds_low", "seconds_high", "device_seconds", "caller_seconds", "max_error"),
)


def _row(timing: Timing, finding: Finding | None) -> Row:
    """One function's row, without the columns that do not apply."""
    cells: Row = {
        "seconds": timing.seconds,
        "rate": timing.rate,
        "unit": timing.unit,
        "share_of_peak": timing.share_of_peak,
        "device": timing.device,
        "flags": ", ".join(timing.flags),
        "seconds_low": timing.low,
        "seconds_high": timing.high,
        "device_seconds": timing.device_seconds,
        "caller_seconds": None if timing.device == "cpu" else timing.caller_seconds,
        "max_error": timing.max_error,
    }
    if finding and finding.change:
        speedup = finding.change.speedup
        cells |= {"speedup": speedup.value, "low": speedup.low, "high": speedup.high}
        cells["change"] = str(change_in_words(finding))  # and not an enum's member
    return {name: value for name, value in cells.items() if value is not None}


class Rivals:
    """Functions that are compared with the first of them.

    With `goes_on`, one that fails is dropped and its error is kept in `failures`. Otherwise that is raised.
    """

    def __init__(self, functions: Functions, options: Options, *, goes_on: bool = False) -> None:
        self._functions = functions
        self._options = options
        self._goes_on = goes_on
        self._timed: dict[str, TimedFunction] = {}
        self._times_s: dict[str, list[float]] = {name: [] for name in functions}  # of a call, in each round
        self.failures: dict[str, Exception] = {}

    @contextmanager
    def _running(self, name: str) -> Iterator[None]:
        """Lay whatever is raised meanwhile to this function."""
        try:
            yield
        except Exception as error:
            if not self._goes_on:
                error.add_note(f"warpmeter was timing {name!r}")
                raise
            # Its frames would keep the inputs alive, and with them the GPU's memory.
            self.failures[name] = error.with_traceback(None)
            self._timed.pop(name, None)

    def _take(self, name: str, calls: int | None) -> Sample | None:
        if name in self._timed:
            with self._running(name):
                sample = self._timed[name].sampler.take(calls)
                self._times_s[name].append(sample.seconds_each)
                return sample
        return None

    def _widest_interval(self, _rounds: Sequence[object]) -> float:
        """The widest of the speed-ups' intervals, as a share of its median; or a lone function's own."""
        times_s = [self._times_s[name] for name in self._timed]
        if len(times_s) < 2:
            return max(map(relative_width, times_s), default=0)
        return max(relative_width(speedups(times_s[0], each)) for each in times_s)

    def _sample(self) -> dict[str, list[Sample]]:
        """Sample the functions in turn, all by the device's time or all by the caller's."""
        names = list(self._timed)
        if not all(function.has_device_time for function in self._timed.values()):
            for function in self._timed.values():
                function.timer.by_caller = True
        schedule = Schedule(list(self._timed.values()), IN_TURN)
        with ExitStack() as stack:
            for name in names:
                with self._running(name):
                    stack.enter_context(self._timed[name].sampler)
                    schedule.warm_up(self._timed[name])
            rounds = schedule.take_rounds(
                [partial(self._take, name) for name in names], self._widest_interval
            )
        return {name: list(filter(None, samples)) for name, *samples in zip(names, *rounds, strict=True)}

    def rows(self) -> dict[str, Row]:
        """Time the functions, and give the row of each that did not fail."""
        for name, function in self._functions.items():
            with self._running(name):
                self._timed[name] = TimedFunction(function, self._options, has_rivals=True)
        samples = self._sample() if self._timed else {}
        timings = {}
        for name, timed in list(self._timed.items()):
            with self._running(name):
                timings[name] = timing_of(timed, timed.result(timed.declare(UNNAMED), samples[name]))
        first = next(iter(self._functions))
        rows = {}
        for name, timing in timings.items():
            finding = None
            if first in timings:
                finding = judge_function(name, self._times_s[first], self._times_s[name])
            rows[name] = _row(timing, finding)
        return rows


def table_of(rows: Sequence[Row], columns: Sequence[str]) -> "pd.DataFrame":
    """The rows as a table of these columns."""
    # pandas must meet the real date classes. With freezegun's in their place, it crashes the process.
    frozen = (datetime.date, datetime.datetime)
    real = {each.__name__: each for fake in frozen for each in fake.__mro__ if each.__module__ == "datetime"}
    with patch.multiple(datetime, **real):  # type: ignore[call-overload]
        import pandas as pd
    return pd.DataFrame(rows, columns=list(columns))


def columns_in(rows: Sequence[Row]) -> list[str]:
    """Those of `COLUMNS` that any row has, and always the first four."""
    return [*COLUMNS[:4], *(name for name in COLUMNS[4:] if any(name in row for row in rows))]


def time_in_turn(functions: Functions, options: Options) -> "pd.DataFrame":
    """Time several functions in turn, and give the table of `warpmeter.compare`."""
    rows = [{"name": name, **row} for name, row in Rivals(functions, options).rows().items()]
    return table_of(rows, ["name", *columns_in(rows)]).set_index("name")
