"""Timing any function from a script or a notebook: `warpmeter.bench` and `warpmeter.compare`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from warpmeter.measure import measurement, sampling
from warpmeter.measure.subject import Options, Subject
from warpmeter.measure.turns import in_turn
from warpmeter.record import RATES, Result
from warpmeter.record.model import HOST_BOUND
from warpmeter.reports.analysis.efficiency import row_of
from warpmeter.reports.analysis.rows import share_in_words
from warpmeter.reports.format import Estimate, quantity
from warpmeter.reports.specs.peaks import GpuSpec

if TYPE_CHECKING:
    import pandas as pd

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


def timing_of(subject: Subject, result: Result) -> Timing:
    row, seconds = row_of(result, GpuSpec(subject.gpu) if subject.gpu else None), result.call_seconds
    rated, clocked = result.unit in RATES, row.has_peak and row.has_clock and row.theory.clock == "SM"
    launch = quantity(result.evidence.get("launch_s", 0) * 1e9, "ns")
    parts = [
        f"{quantity(Estimate(*seconds) * 1e9, 'ns')} on {result.device}",
        str(row) * rated,
        share_in_words(row) + (f" at {row.clock_mhz} MHz" if clocked else ""),
        *(f"{flag} ({launch} to launch)" if flag == HOST_BOUND else flag for flag in result.flags),
    ]
    return Timing(
        seconds=seconds[1],
        low=seconds[0],
        high=seconds[2],
        device=result.device,
        flags=result.flags,
        rate=result.value if rated else None,
        unit=result.unit if rated else None,
        clock_mhz=_known(result.clock_mhz),
        share_of_peak=_known(row.of_peak.value),
        _text=", ".join(filter(None, parts)),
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
    subject = Subject(function, options)
    result = measurement.measure(
        subject.declare(_UNNAMED), [subject.workload], subject.device, sampling.HEADLINE
    )
    return timing_of(subject, subject.conclude(result))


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
        interval `low` to `high`. Then come `rate`, `unit` and `share_of_peak` where they apply, `device`
        and `flags`.
    """
    import pandas as pd

    if not isinstance(functions, Mapping) or not functions:
        raise ValueError('give the functions by name, as in {"torch": f, "mine": g}')
    options = Options(
        flop=flop, bytes=bytes, dtype=dtype, setup=setup, verify=verify, cold_l2=cold_l2, device=device
    )
    rows = []
    for subject, result, (low, speedup, high) in in_turn(functions, options, _UNNAMED):
        timing = timing_of(subject, result)
        rates = {name: getattr(timing, name) for name in ("rate", "unit", "share_of_peak")}
        rows.append(
            {"seconds": timing.seconds, "speedup": speedup, "low": low, "high": high}
            | {name: value for name, value in rates.items() if value is not None}
            | {"device": timing.device, "flags": ", ".join(timing.flags)}
        )
    return pd.DataFrame(rows, index=pd.Index(list(functions), name="name", tupleize_cols=False))
