"""The numba version of `kernels.cu`."""

from warpmeter.kernels._cuda.common import (
    BEGIN,
    END,
    Function,
    Pointer,
    keep,
    starter,
    stepper,
    thread_index,
    timestamp,
)
from warpmeter.kernels._cuda.ptx import count_down


def chains(dtype: str, count: int, steps: int) -> Function:
    """Run `count` independent chains of FMAs, with `steps` in each per iteration."""
    start = starter(count)
    advance = stepper(dtype, steps)

    def kernel(out: Pointer, starts: Pointer, a: float, iterations: int, timestamps: Pointer) -> None:
        x = start(starts, thread_index())
        timestamp(timestamps, BEGIN)
        while iterations > 0:
            iterations = count_down(iterations)
            x = advance(x, a)
        keep(out, x, 0)
        timestamp(timestamps, END)

    return kernel
