"""Timing any function from a script or a notebook: `warpmeter.bench` and `warpmeter.compare`.

A call of `bench` goes through `timings.py` to `function.py`, which verifies the function and finds its
device; to `sampler.py`, which takes the samples; and to `timers.py`, or on a GPU `on_gpu.py`, for each one's
time. All those are imported on first use, since every pytest beside warpmeter imports this module.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from warpmeter.measure.timing import Timing

if TYPE_CHECKING:
    import pandas as pd


def bench(
    function: Callable[[], object],
    *,
    flop: float | None = None,
    bytes: float | None = None,
    dtype: object = None,
    setup: Callable[[], object] | None = None,
    verify: Callable[[], object] | None = None,
    cold_l2: bool = False,
    device: object = None,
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
            torch, JAX or NumPy. With only `bytes`, any type will do.
        setup: Called before each call, outside the timer, to undo what the last call changed.
        verify: Called after the first call, and after one more call at the end. It gives one boolean, or None
            if it asserts. The timing fails if it raises or gives false.
        cold_l2: On a GPU, overwrite L2 before each call, outside the timer.
        device: "gpu" or "cuda" fails unless the function uses one, and "cuda:1" unless it uses that one.
            "cpu" takes the host's time, whatever it does. A device of torch, JAX or cupy works too.

    Returns:
        A `Timing`, with `seconds` (the median of a call), its 95% interval `low` to `high`, `device` and
        `flags`; and `rate`, `unit`, `clock_mhz` and `share_of_peak`, which are None where they do not apply.

    Raises:
        RuntimeError: `verify` returned false, the work cannot be timed, or its rate is beyond the device.
        ValueError, TypeError: An argument is wrong, or `verify` gives neither a boolean nor None.
    """
    from warpmeter.measure.function import Options
    from warpmeter.measure.timings import time_alone

    options = Options(
        flop=flop, bytes=bytes, dtype=dtype, setup=setup, verify=verify, cold_l2=cold_l2, device=device
    )
    return time_alone(function, options)


def compare(
    functions: Mapping[str, Callable[[], object]],
    *,
    flop: float | None = None,
    bytes: float | None = None,
    dtype: object = None,
    setup: Callable[[], object] | None = None,
    verify: Callable[[], object] | None = None,
    cold_l2: bool = False,
    device: object = None,
) -> "pd.DataFrame":
    """Time several functions in turn, so that a drifting clock or a noisy host treats them alike.

        >>> warpmeter.compare({"torch": f, "mine": g})

    The other arguments are those of `bench`, and apply to every function. `verify` must not hold before a
    function's first call, so functions that share an output need a `setup` that spoils it.

    Returns:
        A DataFrame indexed by name, with `seconds`, and `speedup` over the first function with its 95%
        interval `low` to `high`. Then come `rate`, `unit` and `share_of_peak` where they apply, `device`,
        `flags`, and the `change` from the first function in words.
    """
    from warpmeter.measure.function import Options
    from warpmeter.measure.timings import time_in_turn

    if not isinstance(functions, Mapping) or not functions:
        raise ValueError('give the functions by name, as in {"torch": f, "mine": g}')
    options = Options(
        flop=flop, bytes=bytes, dtype=dtype, setup=setup, verify=verify, cold_l2=cold_l2, device=device
    )
    return time_in_turn(functions, options)
