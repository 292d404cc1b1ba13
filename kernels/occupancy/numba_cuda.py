"""The numba version of `kernels.cu`."""

from numba import float32, uint32

from warpmeter.kernels._cuda.common import (
    BEGIN,
    END,
    Function,
    Pointer,
    loader,
    multiply_add,
    thread_index,
    timestamp,
)
from warpmeter.kernels._cuda.ptx import count_down, load_pointer


def walk(count: int) -> Function:
    load = loader(count, 1, "ca")

    def kernel(
        positions: Pointer, values: Pointer, out: Pointer, a: float, iterations: int, timestamps: Pointer
    ) -> None:
        live = load(values, 0, 1)
        pointer = positions[thread_index() >> 5]
        timestamp(timestamps, BEGIN)
        while iterations > 0:
            iterations = count_down(iterations)
            pointer = load_pointer(pointer)
        positions[thread_index() >> 5] = pointer
        out[thread_index()] = multiply_add((float32(uint32(pointer) & 127),), a, live)[0]
        timestamp(timestamps, END)

    return kernel
