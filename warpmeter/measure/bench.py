"""Timing any function from a script or a notebook: `warpmeter.bench`, `compare` and `sweep`.

A call of `bench` goes through `timings.py` to `function.py`, which has the function checked (`checks.py`) and
finds its device (`placement.py`). `schedule.py` then takes the samples, each from `call_timer.py`. All those
are imported on first use, since every pytest beside warpmeter imports this module.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from warpmeter.measure.timing import Timing

if TYPE_CHECKING:
    import pandas as pd


def _options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The options among the arguments of one of these functions."""
    return {name: arguments[name] for name in bench.__kwdefaults__ or ()}


def _require_names(functions: object) -> None:
    if not isinstance(functions, Mapping) or not functions:
        raise ValueError('give the functions by name, as in {"torch": f, "mine": g}')


def bench(
    function: Callable[..., object],
    *,
    inputs: Callable[[], object] | None = None,
    reference: Callable[..., object] | None = None,
    tolerance: float | None = None,
    flop: float | None = None,
    bytes: float | None = None,
    dtype: object = None,
    setup: Callable[[], object] | None = None,
    verify: Callable[[], object] | None = None,
    cold_l2: bool = True,
    device: object = None,
    budget_s: float | None = None,
    calls: int | None = None,
) -> Timing:
    """Check a function and time it, on the GPU that it uses or else on the CPU.

        >>> warpmeter.bench(my_matmul, inputs=make_a_and_b, reference=torch.mm, flop=2 * n**3)

    Args:
        function: It is called many times, with what `inputs` gives or else with no arguments. It may launch
            work from any framework on any stream, and need not wait for it. A JAX array, coroutine,
            generator or future that it returns is taken to its end.
        inputs: Makes new arguments for each call, outside the timer: a tuple or list of them, a dict of them
            by name, or the only one.
        reference: A function that is known to be right. It gets copies of the arguments. What it returns, and
            what it leaves in them, must agree with `function` before, during and after the timing.
        tolerance: The largest error, as a share of the reference's value or of its array's typical size. The
            default follows the type, and allows another order of summing.
        flop: The operations of one call, with an FMA as two. The rate is then in GFLOP/s.
        bytes: The bytes that one call reads and writes. Without `flop`, the rate is in GB/s. With it, the
            peak is that of the roofline.
        dtype: The type whose peak `flop` is compared with, on the tensor cores where they have it: "fp64",
            "fp32" (the default), "tf32", "fp16", "bf16", "fp8", "fp4", "int32" or "int8", or such a type of
            torch, JAX or NumPy. With only `bytes`, any type will do.
        setup: Called before each call, outside the timer, to undo what the last call changed.
        verify: Called after the first call, and after one more call at the end. It gives one boolean, or None
            if it asserts. The timing fails if it raises or gives false.
        cold_l2: On a GPU, each call finds its data in DRAM. False leaves it in L2 from the call before.
        device: "gpu" or "cuda" fails unless the function uses one, and "cuda:1" unless it uses that one.
            "cpu" takes the host's time, whatever it does. A device of torch, JAX or cupy works too.
        budget_s: The most seconds to spend after the first call. The checks and one sample are always made.
        calls: The number of timed calls. A collective needs it, so that every rank makes as many.

    Returns:
        A `Timing`, with `seconds` (the median of a call), its 95% interval `low` to `high`, and more.

    Raises:
        RuntimeError: The output is wrong, the work cannot be timed, or its rate is beyond the device.
        ValueError, TypeError: An argument is wrong, or `verify` gives neither a boolean nor None.
    """
    from warpmeter.measure.options import Options
    from warpmeter.measure.timings import time_alone

    return time_alone(function, Options(**_options(locals())))


def compare(
    functions: Mapping[str, Callable[..., object]],
    *,
    inputs: Callable[[], object] | None = None,
    reference: Callable[..., object] | None = None,
    tolerance: float | None = None,
    flop: float | None = None,
    bytes: float | None = None,
    dtype: object = None,
    setup: Callable[[], object] | None = None,
    verify: Callable[[], object] | None = None,
    cold_l2: bool = True,
    device: object = None,
    budget_s: float | None = None,
    calls: int | None = None,
) -> "pd.DataFrame":
    """Time several functions in turn, so that a drifting clock or a noisy host treats them alike.

        >>> warpmeter.compare({"torch": torch.mm, "mine": my_matmul}, inputs=make_a_and_b, reference=torch.mm)

    The other arguments are those of `bench`, and apply to every function; `budget_s` is for all together.
    `verify` must not hold before a function's first call, so functions that share an output need a `setup`
    that spoils it.

    Returns:
        A DataFrame indexed by name, with `seconds`, and `speedup` over the first function with its 95%
        interval `low` to `high`. Then come `rate`, `unit` and `share_of_peak` where they apply, `device`,
        `flags`, the `change` from the first function in words, and more of each one's `Timing`.
    """
    from warpmeter.measure.options import Options
    from warpmeter.measure.rivals import time_in_turn

    _require_names(functions)
    return time_in_turn(functions, Options(**_options(locals())))


def sweep(
    functions: Mapping[str, Callable[..., object]],
    over: Mapping[str, Iterable[object]],
    *,
    inputs: Callable[..., object] | None = None,
    reference: Callable[..., object] | None = None,
    tolerance: float | Callable[..., float] | None = None,
    flop: float | Callable[..., float] | None = None,
    bytes: float | Callable[..., float] | None = None,
    dtype: object = None,
    setup: Callable[..., object] | None = None,
    verify: Callable[..., object] | None = None,
    cold_l2: bool = True,
    device: object = None,
    budget_s: float | None = None,
    calls: int | None = None,
) -> "pd.DataFrame":
    """Compare several functions at every combination of some parameters. `warpmeter.plot` draws the result.

        >>> warpmeter.sweep({"torch": torch.mm, "mine": my_matmul}, over={"n": [256, 1024, 4096]},
        ...                 inputs=lambda n: ..., flop=lambda n: 2 * n**3, reference=torch.mm)

    The other arguments are those of `compare`; `budget_s` is for the whole sweep. `inputs`, `setup` and
    `verify` get the parameters that they name, and so may functions in place of `flop`, `bytes`, `dtype` and
    `tolerance`. Without `inputs`, the timed functions get them.

    Returns:
        A DataFrame with a row for each `name` and point, and the columns of `compare`. A function that is
        wrong or raises at a point has no `seconds` there, but a `reason`, which is also given as a warning.
    """
    from warpmeter.measure.sweep import time_over

    _require_names(functions)
    return time_over(functions, over, _options(locals()))
