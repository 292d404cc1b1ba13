"""The numba version of `kernels.cu`."""

from numba import float32, uint32

from warpmeter.kernels._cuda.common import (
    BEGIN,
    END,
    Function,
    Pointer,
    keep,
    loader,
    multiply_add,
    starter,
    stepper,
    thread_index,
    timestamp,
)
from warpmeter.kernels._cuda.ptx import (
    add_shared,
    block_barrier,
    count_down,
    load_pointer,
    shared_pool,
    store_shared,
)


def steady(count: int, steps: int) -> Function:
    """Run chains of FMAs in threads that take tickets for their block's work, until none is left."""
    start = starter(count)
    advance = stepper("fp32", steps)

    def kernel(
        out: Pointer, starts: Pointer, a: float, tickets: int, timestamps: Pointer, iterations: int
    ) -> None:
        x = start(starts, thread_index())
        taken = shared_pool()
        store_shared(taken, 0)
        timestamp(timestamps, BEGIN)
        block_barrier()
        while add_shared(taken, 1) < tickets:
            left = iterations
            while left > 0:
                left = count_down(left)
                x = advance(x, a)
        keep(out, x, 0)
        timestamp(timestamps, END)

    return kernel


def walk(count: int) -> Function:
    """Chase pointers in each warp, while every thread keeps `count` other values in registers."""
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
