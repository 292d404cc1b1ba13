"""The numba version of `kernels.cu`."""

from numba import uint32, uint64

from warpmeter.kernels._cuda.common import Function, Pointer, thread_count, thread_index
from warpmeter.kernels._cuda.ptx import read_timer


def blocking() -> Function:
    """Keep the stream busy for `ns` nanoseconds."""

    def kernel(ns: int) -> None:
        until = read_timer() + ns
        while read_timer() < until:
            pass

    return kernel


def fill() -> Function:
    """Fill a buffer with words that look random."""

    def kernel(out: Pointer, count: int, wrap: int, odd: int, shift: int, kept: int, bits: int) -> None:
        i = thread_index()
        while i < count:
            x = i
            for _ in range(3):
                x = uint32(x * odd & wrap)
                x = uint32(x ^ x >> shift)
            out[i] = x & kept | bits
            i = uint32(i + thread_count())

    return kernel


def link_nodes() -> Function:
    """Point the first word of each 128-byte node at the node that follows it."""

    def kernel(nodes: Pointer, base: int, following: Pointer, count: int) -> None:
        i = thread_index()
        while i < count:
            nodes[16 * i] = base + uint64(128) * following[i]
            i = uint32(i + thread_count())

    return kernel
