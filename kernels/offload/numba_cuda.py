"""The numba version of `kernels.cu`."""

import operator

from numba import cuda

from warpmeter.kernels._cuda.common import Function, Pointer, loader, stepper, store_quads, thread_index


def update(op: str) -> Function:
    """Multiply or xor four elements a thread, in place."""
    apply = operator.mul if op == "multiply" else operator.xor

    def kernel(data: Pointer, v: int) -> None:
        step = cuda.blockDim.x
        i = 4 * cuda.blockIdx.x * step + cuda.threadIdx.x
        j, k, m = i + step, i + 2 * step, i + 3 * step
        p, q, r, s = data[i], data[j], data[k], data[m]
        data[i], data[j], data[k], data[m] = apply(p, v), apply(q, v), apply(r, v), apply(s, v)

    return kernel


def heavy(steps: int) -> Function:
    """Take four elements a thread through `steps` FMAs, in place."""
    load = loader(1, 4, "cg")
    advance = stepper("fp32", steps)

    def kernel(data: Pointer, a: float) -> None:
        own = 4 * thread_index()
        store_quads(data, own, 0, advance(load(data, own, 0), a))

    return kernel
