"""cuBLAS's general product, in NumPy."""

import ctypes
from functools import cache

import numpy as np

from tests.mock_driver.mock import Refusal, driver, put

NOT_SUPPORTED = 15
TRANSPOSED = 1
EFFICIENCY = 0.93  # of what the card's own kernels reach
# cudaDataType.
F32 = 0
F16 = 2
I8 = 3
I32 = 10
BF16 = 14
E4M3 = 28
STORED = {F32: np.float32, F16: np.float16, I8: np.int8, I32: np.int32, BF16: np.uint16, E4M3: np.uint8}
# The operands', the result's and the compute type, as cublasGemmEx's table allows them.
UNITS = {(F16, F16, 68): "fp16", (BF16, BF16, 68): "bf16", (F32, F32, 77): "tf32", (I8, I32, 72): "int8"}


def matrix_at(address, kind, rows, columns, leading):
    """A view of a matrix in device memory, which cuBLAS keeps column by column."""
    size_bytes = leading * columns * np.dtype(STORED[kind]).itemsize
    driver.instance().queue.memory.require(address, size_bytes)
    flat = np.frombuffer((ctypes.c_char * size_bytes).from_address(address), STORED[kind])
    return flat.reshape(columns, leading).T[:rows]


def _operand(operation, address, kind, rows, columns, leading):
    """A view of an operand, with `rows` and `columns` once it is transposed as `operation` says."""
    if operation == TRANSPOSED:
        return matrix_at(address, kind, columns, rows, leading).T
    return matrix_at(address, kind, rows, columns, leading)


def _numbers(matrix):
    """Decode a matrix to fp32. Bytes hold fp8 (e4m3), and 16-bit integers hold bf16."""
    if matrix.dtype == np.uint8:
        exponent = (matrix >> 3 & 15).astype(int)
        leading_one = np.where(exponent > 0, 8.0, 0.0)
        size = np.ldexp(leading_one + (matrix & 7), np.maximum(exponent, 1) - 10)
        return np.where(matrix & 128, -size, size).astype(np.float32)
    if matrix.dtype == np.uint16:
        return (matrix.astype(np.uint32) << 16).view(np.float32)
    return matrix.astype(np.float32)


def multiply(stream, unit, alpha, left, right, beta, out):
    """Submit out = alpha x left x right + beta x out. Its work is counted from the matrices' own sizes."""
    gpu = driver.instance()
    scale = ctypes.c_int32 if unit == "int8" else ctypes.c_float
    factor = scale.from_address(alpha).value
    kept = scale.from_address(beta).value

    def work(verifying):
        if verifying:
            product = factor * (_numbers(left) @ _numbers(right))
            if kept:
                product += kept * _numbers(out)
            out[:] = product.view(np.uint32) >> 16 if out.dtype == np.uint16 else product
        flop = 2 * out.size * len(right)
        seconds = flop / (1e9 * EFFICIENCY * gpu.card().gflops(f"tensor_{unit}"))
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
        left = _operand(op_a, a, a_type, rows=m, columns=k, leading=lda)
        right = _operand(op_b, b, b_type, rows=k, columns=n, leading=ldb)
        multiply(self.stream, unit, alpha, left, right, beta, matrix_at(c, c_type, m, n, ldc))


instance = cache(Cublas)
