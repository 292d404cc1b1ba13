"""The numba version of `kernels.cu`. A numba kernel cannot take a variable number of arguments."""

from typing import Any

from numba import cuda

from warpmeter.kernels._cuda.common import Function, device

Array = Any


@device
def count(a: Array, b: Array, c: Array, d: Array) -> None:
    a[0] += 1
    b[0] += 1
    c[0] += 1
    d[0] += 1


def touch_1(a: Array) -> None:
    if cuda.threadIdx.x == 1:
        a[0] += 1


def touch_4(a: Array, b: Array, c: Array, d: Array) -> None:
    if cuda.threadIdx.x == 1:
        count(a, b, c, d)


def touch_16(
    a: Array, b: Array, c: Array, d: Array, e: Array, f: Array, g: Array, h: Array,
    i: Array, j: Array, k: Array, m: Array, n: Array, o: Array, p: Array, q: Array,
) -> None:  # fmt: skip
    if cuda.threadIdx.x == 1:
        count(a, b, c, d)
        count(e, f, g, h)
        count(i, j, k, m)
        count(n, o, p, q)


def touch(*dtypes: str) -> Function:
    """Pick the kernel with that many arrays. It does nothing with one thread; a second counts the launch."""
    kernels: dict[int, Function] = {1: touch_1, 4: touch_4, 16: touch_16}
    return kernels[len(dtypes)]
