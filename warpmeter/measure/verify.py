"""A user's `verify`: when it is called, and what its answer means."""

import inspect
import math
from contextlib import suppress

from warpmeter.hardware import driver
from warpmeter.hardware.probe import contexts
from warpmeter.measure.call import Function, run_awaitable
from warpmeter.workload import WrongOutput

HOLDS_ALREADY = (
    "verify() passes even before this function's first call, so it proves nothing. Another function may "
    "have written the same buffer. Give a setup= that spoils the output, such as `lambda: out.fill(0)`, "
    "or check with inputs= and reference="
)
FAILS_AFTERWARDS = (
    "verify() held after the first call but not after the timing, so the timed calls were not the verified "
    "work. If the function changes its own input, give a setup= that restores it, "
    "or make new ones with inputs="
)


def wait_for_gpus() -> None:
    """Wait for every stream, since the check may read on another than the one that wrote."""
    with suppress(ImportError):  # without the bindings, only the host's time can be asked for
        for context in contexts():
            with driver.current(context):
                driver.call("cuCtxSynchronize")


def _answer(verify: Function) -> object:
    answer = verify()
    return run_awaitable(answer) if inspect.isawaitable(answer) else answer


def _holds(answer: object) -> bool:
    """Read an answer. None holds, since a check that raises on failure gives that."""
    if answer is None or isinstance(answer, bool):
        return answer is not False
    dtype = getattr(answer, "dtype", None)
    shape = getattr(answer, "shape", None)
    if dtype is None or shape is None:
        kind = f"a value of the type {type(answer).__name__}"
    elif str(dtype).removeprefix("torch.") == "bool" and math.prod(shape) == 1:
        return bool(answer)
    else:
        kind = f"{dtype} in the shape {tuple(shape)}"
    raise TypeError(f"verify() gave {kind}; return one boolean, as `(a == b).all()` does, or assert")


def before_first_call(verify: Function) -> None:
    """Refuse a check that holds without the function."""
    wait_for_gpus()
    try:
        answer = _answer(verify)
    except Exception:  # an assertion fails, or what it reads is not there yet
        return
    if _holds(answer):
        raise WrongOutput(HOLDS_ALREADY)


def after_first_call(verify: Function) -> None:
    wait_for_gpus()
    if not _holds(_answer(verify)):
        raise WrongOutput("verify() returned false")


def after_timing(verify: Function) -> None:
    wait_for_gpus()
    try:
        answer = _answer(verify)
    except Exception as error:
        raise WrongOutput(f"{FAILS_AFTERWARDS}. It raised {type(error).__name__}: {error}") from error
    if not _holds(answer):
        raise WrongOutput(FAILS_AFTERWARDS)
