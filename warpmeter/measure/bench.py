"""Timing any function from a script or a notebook: `warpmeter.bench` and `warpmeter.compare`.

A call of `bench` goes through `function.py`, which verifies the function and finds its device; through
`sampler.py`, which takes the samples; and through `timers.py`, or on a GPU `on_gpu.py`, for each one's time.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from warpmeter.measure.function import Options, TimedFunction
from warpmeter.measure.sampler import HEADLINE, Sampler, sample_in_turn
from warpmeter.measure.stopping import Steady
from warpmeter.measure.timers import Sample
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


@dataclass(frozen=True, kw_only=True, repr=False)
class Timing:
    """The time of one call. What does not apply is None."""

    seconds: float  # the median
    low: float  # and its 95% interval
    high: float
    device: str  # "cpu", "gpu0", ...
    flags: tuple[str, ...]
    rate: float | None  # in `unit`
    unit: str | None  # "GFLOP/s" with `flop=`, and otherwise "GB/s" with `bytes=`
    clock_mhz: float | None  # measured during the samples
    share_of_peak: float | None  # of the GPU's theoretical peak at that clock
    _text: str = field(default="", compare=False)

    def __repr__(self) -> str:
        return f"Timing({self._text})"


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


def bench(
    function: Callable[[], object],
    *,
    flop: float | None = None,
    bytes: float | None = None,
    dtype: object = None,
    setup: Callable[[], object] | None = None,
    verify: Callable[[], object] | None = None,
    cold_l2: bool = False,
    device: str | None = None,
) -> Timing:
    """Time a function, on the GPU that it uses or else on the CPU.

        >>> warpmeter.bench(lambda: a @ b, flop=2 * n**3, dtype="bf16")

    Args:
        function: Takes no arguments, and is called many times. It may launch work from any framework on
            any stream, and need not wait for it. A JAX array, coroutine, generator or future that it
            returns is taken to its end.
        flop: The operations of one call, with an FMA as two. The rate is then in GFLOP/s.
        bytes: The bytes that one call reads and writes. Without `flop`, the rate is in GB/s. With it, the
            peak is that of the roofline.
        dtype: The type whose peak `flop` is compared with, on the tensor cores where they have it: "fp64",
            "fp32" (the default), "tf32", "fp16", "bf16", "fp8", "fp4", "int32" or "int8", or such a type of
            torch, JAX or NumPy.
        setup: Called before each call, outside the timer, to undo what the last call changed.
        verify: Called after the first call, and with `setup` after one more call at the end. The timing
            fails if it raises or returns false.
        cold_l2: On a GPU, overwrite L2 before each call, outside the timer.
        device: "gpu" fails unless the function uses one. "cpu" takes the host's time, whatever it does.

    Returns:
        A `Timing`, with `seconds` (the median of a call), its 95% interval `low` to `high`, `device` and
        `flags`; and `rate`, `unit`, `clock_mhz` and `share_of_peak`, which are None where they do not apply.

    Raises:
        RuntimeError: `verify` returned false, the work cannot be timed, or its rate is beyond the device.
        ValueError, TypeError: An argument is wrong.
    """
    options = Options(
        flop=flop, bytes=bytes, dtype=dtype, setup=setup, verify=verify, cold_l2=cold_l2, device=device
    )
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
                timed[name] = TimedFunction(function, options)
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


def compare(
    functions: Mapping[str, Callable[[], object]],
    *,
    flop: float | None = None,
    bytes: float | None = None,
    dtype: object = None,
    setup: Callable[[], object] | None = None,
    verify: Callable[[], object] | None = None,
    cold_l2: bool = False,
    device: str | None = None,
) -> "pd.DataFrame":
    """Time several functions in turn, so that a drifting clock or a noisy host treats them alike.

        >>> warpmeter.compare({"torch": f, "mine": g})

    The other arguments are those of `bench`, and apply to every function.

    Returns:
        A DataFrame indexed by name, with `seconds`, and `speedup` over the first function with its 95%
        interval `low` to `high`. Then come `rate`, `unit` and `share_of_peak` where they apply, `device`,
        `flags`, and the `change` from the first function in words.
    """
    import pandas as pd

    if not isinstance(functions, Mapping) or not functions:
        raise ValueError('give the functions by name, as in {"torch": f, "mine": g}')
    options = Options(
        flop=flop, bytes=bytes, dtype=dtype, setup=setup, verify=verify, cold_l2=cold_l2, device=device
    )
    rows = [_table_row(timing, finding) for timing, finding in _measure_in_turn(functions, options)]
    return pd.DataFrame(rows, index=pd.Index(list(functions), name="name", tupleize_cols=False))
