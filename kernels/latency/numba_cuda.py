"""The numba version of `kernels.cu`."""

from numba import int32, uint32

from warpmeter.kernels._cuda.common import BEGIN, END, TABLE, Function, Pointer, timestamp
from warpmeter.kernels._cuda.ptx import count_down, load_pointer, load_shared, shared_pool, store_shared


def chase(loads: int) -> Function:
    """Chase pointers through global memory, `loads` per iteration."""

    def kernel(position: Pointer, iterations: int, timestamps: Pointer) -> None:
        pointer = position[0]
        timestamp(timestamps, BEGIN)
        while iterations > 0:
            iterations = count_down(iterations)
            for _ in range(loads):
                pointer = load_pointer(pointer)
        position[0] = pointer
        timestamp(timestamps, END)

    return kernel


def chase_shared(loads: int) -> Function:
    """Chase pointers through shared memory, `loads` per iteration."""

    def kernel(position: Pointer, following: Pointer, iterations: int, timestamps: Pointer) -> None:
        pool = shared_pool()
        node = int32(TABLE)
        while node > 0:
            node = count_down(node)
            store_shared(pool + 4 * node, pool + 4 * following[node])
        pointer = uint32(pool + 4 * position[0])
        timestamp(timestamps, BEGIN)
        while iterations > 0:
            iterations = count_down(iterations)
            for _ in range(loads):
                pointer = load_shared(pointer)
        position[0] = (pointer - pool) >> 2
        timestamp(timestamps, END)

    return kernel
