"""The numba version of `kernels.cu`. A vector is a tuple."""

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


def vectors(width: int, steps: int) -> Function:
    """Run FMAs on four vectors of `width` components."""
    start = starter(width)
    advance = stepper("fp32", steps)

    def kernel(out: Pointer, starts: Pointer, a: float, iterations: int, timestamps: Pointer) -> None:
        first = thread_index()
        p, q = start(starts, first), start(starts, first + width)
        r, s = start(starts, first + 2 * width), start(starts, first + 3 * width)
        timestamp(timestamps, BEGIN)
        while iterations > 0:
            iterations = count_down(iterations)
            p, q, r, s = advance(p, a), advance(q, a), advance(r, a), advance(s, a)
        keep(out, p + q + r + s, 0)
        timestamp(timestamps, END)

    return kernel
