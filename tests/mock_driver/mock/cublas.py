"""cuBLAS's general product, in NumPy."""

import ctypes
from functools import cache

import numpy as np

from tests.mock_driver.mock import Refusal, driver, put

NOT_SUPPORTED, TRANSPOSED = 15, 1
EFFICIENCY = 0.93  # of what the card's own kernels reach
F32, F16, I8, I32, BF16, E4M3 = 0, 2, 3, 10, 14, 28  # cudaDataType
STORED = {F32: np.float32, F16: np.float16, I8: np.int8, I32: np.int32, BF16: np.uint16, E4M3: np.uint8}
# The operands', the result's and the compute type, as cublasGemmEx's table allows them.
UNITS = {(F16, F16, 68): "fp16", (BF16, BF16, 68): "bf16", (F32, F32, 77): "tf32", (I8, I32, 72): "int8"}


def _matrix(address, kind, rows, columns, leading):
    """Column by column, as cuBLAS keeps it."""
    size_bytes = leading * columns * np.dtype(STORED[kind]).itemsize
    driver.instance().queue.memory.require(address, size_bytes)
    flat = np.frombuffer((ctypes.c_char * size_bytes).from_address(address), STORED[kind])
    return flat.reshape(columns, leading).T[:rows]


def _numbers(matrix):
    if matrix.dtype == np.uint8:
        exponent, fraction = (matrix >> 3 & 15).astype(int), matrix & 7
        size = np.ldexp(fraction + 8.0 * (exponent > 0), np.maximum(exponent, 1) - 10)
        return np.where(matrix & 128, -size, size).astype(np.float32)
    is_bf16 = matrix.dtype == np.uint16
    return (matrix.astype(np.uint32) << 16).view(np.float32) if is_bf16 else matrix.astype(np.float32)


def multiply(stream, unit, alpha, left, right, beta, out):
    gpu, scale = driver.instance(), ctypes.c_int32 if unit == "int8" else ctypes.c_float
    factor, kept = (scale.from_address(address).value for address in (alpha, beta))

    def work(checked):
        if checked:
            product = factor * (_numbers(left) @ _numbers(right)) + (kept * _numbers(out) if kept else 0)
            out[:] = product.view(np.uint32) >> 16 if out.dtype == np.uint16 else product
        seconds = 2 * out.size * len(right) / (1e9 * EFFICIENCY * gpu.card().gflops(f"tensor_{unit}"))
        longer = gpu.queue.slowed("tensor", seconds)
        gpu.queue.now_ns += 1e9 * longer

    gpu.submit(stream, work)


class Cublas:
    stream = 0

    def cublasCreate(self, out):
        put(out, 0xB1A5, driver.WORD)

    def cublasDestroy(self, handle):
        self.stream = 0

    def cublasSetStream(self, handle, stream):
        self.stream = stream

    def cublasGemmEx(
        self, handle, op_a: int, op_b: int, m: int, n: int, k: int, alpha, a, a_type: int, lda: int,
        b, b_type: int, ldb: int, beta, c, c_type: int, ldc: int, compute: int, algorithm: int,
    ):  # fmt: skip
        unit = UNITS.get((a_type, c_type, compute))
        if unit is None or a_type != b_type:
            raise Refusal(NOT_SUPPORTED, "no such combination of types")
        left = _matrix(a, a_type, k, m, lda).T if op_a == TRANSPOSED else _matrix(a, a_type, m, k, lda)
        right = _matrix(b, b_type, n, k, ldb).T if op_b == TRANSPOSED else _matrix(b, b_type, k, n, ldb)
        multiply(self.stream, unit, alpha, left, right, beta, _matrix(c, c_type, m, n, ldc))


instance = cache(Cublas)
