"""Timing one function alone, or several in turn, and putting the results as the user gets them."""

import datetime
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING
from unittest.mock import patch

from warpmeter.measure.function import Options, TimedFunction
from warpmeter.measure.sampler import HEADLINE, Sampler, sample_in_turn
from warpmeter.measure.stopping import Steady
from warpmeter.measure.timers import Sample
from warpmeter.measure.timing import Timing
from warpmeter.record import RATES, Result
from warpmeter.record.model import HOST_BOUND
from warpmeter.reports.compare.finding import Finding
from warpmeter.reports.compare.functions import judge_function, speedups
from warpmeter.reports.format import Estimate, quantity
from warpmeter.reports.specs.peak_at_clock import PeakAtClock, peak_at_clock, share_of_peak_in_words
from warpmeter.reports.specs.peaks import GpuSpec
from warpmeter.reports.views.findings import change_in_words
from warpmeter.stats import relative_width

if TYPE_CHECKING:
    import pandas as pd

# Short samples put those of one round close in time, so that all meet the same noise.
TURN_S = 0.005
TURN_SETTLE_S = 0.02
MIN_ROUNDS = 21
SPEEDUP_TOLERANCE = 0.01
BUDGET_EACH_S = 0.5

_UNNAMED = Result(family="", name="", device="cpu", frontend="python")


def _known(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _in_words(result: Result, peak: PeakAtClock) -> str:
    """A result on one line, as `5.4 ms on gpu0, 620 GB/s, 19% of the DRAM peak`."""
    estimate = Estimate(*result.estimate)
    parts = [f"{quantity(Estimate(*result.call_seconds) * 1e9, 'ns')} on {result.device}"]
    if result.unit in RATES:
        parts.append(quantity(estimate, result.unit))
    if peak.is_known:
        share = share_of_peak_in_words(estimate / peak.value, peak.bound)
        if peak.theory.clock == "SM" and result.clocks_mhz:
            share += f" at {Estimate(*result.interval(result.clocks_mhz))} MHz"
        parts.append(share)
    for flag in result.flags:
        if flag == HOST_BOUND:
            parts.append(f"{flag} ({quantity(result.evidence['launch_s'] * 1e9, 'ns')} to launch)")
        else:
            parts.append(flag)
    return ", ".join(parts)


def timing_of(function: TimedFunction, result: Result) -> Timing:
    """A function's result as the user gets it."""
    peak = peak_at_clock(result, GpuSpec(function.gpu) if function.gpu else None)
    low, seconds, high = result.call_seconds
    has_rate = result.unit in RATES
    return Timing(
        seconds=seconds,
        low=low,
        high=high,
        device=result.device,
        flags=result.flags,
        rate=result.value if has_rate else None,
        unit=result.unit if has_rate else None,
        clock_mhz=_known(result.clock_mhz),
        share_of_peak=_known(result.value / peak.value),
        _text=_in_words(result, peak),
    )


def time_alone(function: Callable[[], object], options: Options) -> Timing:
    """Time one function."""
    timed = TimedFunction(function, options)
    result = timed.measure(timed.declare(_UNNAMED), HEADLINE)
    return timing_of(timed, result)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    """Add the function's name to whatever is raised meanwhile."""
    try:
        yield
    except Exception as error:
        error.add_note(f"warpmeter was timing {name!r}")
        raise


def warm_up_for_turns(sampler: Sampler) -> None:
    """Make a sampler ready to take short samples in turn with others."""
    sampler.warm_up(TURN_S, TURN_SETTLE_S)
    sampler.watch.reads_state = True


def _times_s(rounds: Sequence[Sequence[Sample]], index: int) -> list[float]:
    """The seconds of one function's call, in each round."""
    return [samples[index].seconds_each for samples in rounds]


def _widest_speedup(rounds: Sequence[Sequence[Sample]]) -> float:
    """The widest of the speed-ups' intervals, as a share of its median."""
    first_s = _times_s(rounds, 0)
    return max(relative_width(speedups(first_s, _times_s(rounds, at))) for at in range(len(rounds[0])))


def _measure_in_turn(
    functions: Mapping[str, Callable[[], object]], options: Options
) -> Iterator[tuple[Timing, Finding]]:
    """Sample the functions in turn. Give each one's timing, and how it compares with the first."""
    timed: dict[str, TimedFunction] = {}

    def take(name: str) -> Sample:
        with _naming(name):
            return timed[name].sampler.take()

    with ExitStack() as stack:
        for name, function in functions.items():
            with _naming(name):
                timed[name] = TimedFunction(function, options, has_rivals=True)
                warm_up_for_turns(stack.enter_context(timed[name].sampler))
        rule = Steady(
            min_samples=MIN_ROUNDS,
            tolerance=SPEEDUP_TOLERANCE,
            budget_s=BUDGET_EACH_S * len(timed),
            width=_widest_speedup,
        )
        rounds = sample_in_turn([partial(take, name) for name in timed], rule)
    for index, (name, each) in enumerate(timed.items()):
        with _naming(name):
            result = each.result(each.declare(_UNNAMED), [samples[index] for samples in rounds])
        yield timing_of(each, result), judge_function(name, _times_s(rounds, 0), _times_s(rounds, index))


def _table_row(timing: Timing, finding: Finding) -> dict[str, object]:
    """One function's row of `compare`, without the columns that do not apply."""
    assert finding.change
    speedup = finding.change.speedup
    cells = {
        "seconds": timing.seconds,
        "speedup": speedup.value,
        "low": speedup.low,
        "high": speedup.high,
        "rate": timing.rate,
        "unit": timing.unit,
        "share_of_peak": timing.share_of_peak,
        "device": timing.device,
        "flags": ", ".join(timing.flags),
        "change": str(change_in_words(finding)),  # and not an enum's member
    }
    return {name: value for name, value in cells.items() if value is not None}


def _import_pandas() -> None:
    """Import pandas with the real date classes. With freezegun's in their place, it crashes the process."""
    frozen = (datetime.date, datetime.datetime)
    real = {each.__name__: each for fake in frozen for each in fake.__mro__ if each.__module__ == "datetime"}
    with patch.multiple(datetime, **real):  # type: ignore[call-overload]
        import pandas  # noqa: F401


def time_in_turn(functions: Mapping[str, Callable[[], object]], options: Options) -> "pd.DataFrame":
    """Time several functions in turn, and give the table of `warpmeter.compare`."""
    _import_pandas()
    import pandas as pd

    rows = [_table_row(timing, finding) for timing, finding in _measure_in_turn(functions, options)]
    return pd.DataFrame(rows, index=pd.Index(list(functions), name="name", tupleize_cols=False))
