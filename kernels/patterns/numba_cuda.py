"""The numba version of `kernels.cu`."""

from collections.abc import Callable
from typing import Any

from numba import cuda, float32, uint32, uint64

from warpmeter.kernels._cuda.common import (
    BEGIN,
    END,
    Function,
    Pointer,
    device,
    loader,
    store_quads,
    thread_index,
    timestamp,
)

load = loader(1, 4, "cg")
PASSES: dict[str, Callable[[Any], Any]] = {
    "multiply": lambda x: x * float32(10),
    "add": lambda x: x + float32(10),
    "compare": lambda x: float32(x > float32(0)),
    "narrow": lambda x: x,
    "fused": lambda x: x * float32(10) + float32(10),
}


def to_floats(name: str) -> Function:
    """Apply one of `PASSES` to four floats a thread."""
    apply = device(PASSES[name])

    def kernel(out: Pointer, x: Pointer, timestamps: Pointer) -> None:
        timestamp(timestamps, BEGIN)
        p, q, r, s = load(x, 4 * thread_index(), 0)
        store_quads(out, 4 * thread_index(), 0, (apply(p), apply(q), apply(r), apply(s)))
        timestamp(timestamps, END)

    return kernel


def to_mask(name: str) -> Function:
    """Apply one of `PASSES` to four floats a thread, and store a byte for each: 1 if it is positive."""
    apply = device(PASSES[name])

    def kernel(mask: Pointer, x: Pointer, timestamps: Pointer) -> None:
        timestamp(timestamps, BEGIN)
        values = load(x, 4 * thread_index(), 0)
        packed = uint32(0)
        for i in range(4):
            packed = uint32(packed | uint32(apply(values[i]) > float32(0)) << 8 * i)
        mask[thread_index()] = packed
        timestamp(timestamps, END)

    return kernel


def any_set() -> Function:
    """Set `found` if any byte of the mask is set."""

    def kernel(found: Pointer, mask: Pointer, timestamps: Pointer) -> None:
        timestamp(timestamps, BEGIN)
        packed = uint64(0)
        for i in range(4):
            packed |= mask[(4 * cuda.blockIdx.x + i) * cuda.blockDim.x + cuda.threadIdx.x]
        if packed:
            found[0] = 1
        timestamp(timestamps, END)

    return kernel


def permute(direction: str) -> Function:
    """Gather or scatter four elements a thread."""
    gather = direction == "gather"

    def kernel(out: Pointer, x: Pointer, index: Pointer, timestamps: Pointer) -> None:
        timestamp(timestamps, BEGIN)
        step = cuda.blockDim.x
        i = 4 * cuda.blockIdx.x * step + cuda.threadIdx.x
        j, k, m = i + step, i + 2 * step, i + 3 * step
        p, q, r, s = index[i], index[j], index[k], index[m]
        if gather:
            out[i], out[j], out[k], out[m] = x[p], x[q], x[r], x[s]
        else:
            out[p], out[q], out[r], out[s] = x[i], x[j], x[k], x[m]
        timestamp(timestamps, END)

    return kernel
