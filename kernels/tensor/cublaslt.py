"""cuBLASLt's product, by ctypes: cupy has no binding of it. The constants are those of `cublasLt.h`."""

import ctypes
import weakref
from collections.abc import Callable
from ctypes import byref, c_float, c_int, c_int8, c_int64, c_size_t, c_uint64, c_void_p, sizeof
from functools import cache

import numpy as np

from warpmeter.hardware.driver import Buffer
from warpmeter.workload import MIB, Unsupported

CUDA_R_32F = 0
OP_T = 1
DESC_TRANSA = 3
DESC_FAST_ACCUM = 25
PREF_MAX_WORKSPACE_BYTES = 1
STATUS_ARCH_MISMATCH = 8
STATUS_NOT_SUPPORTED = 15
WORKSPACE_BYTES = 32 * MIB
HeuristicResult = c_uint64 * 12  # it begins with the algorithm


@cache
def _library() -> ctypes.CDLL:
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

    try:
        return ctypes.CDLL(load_nvidia_dynamic_lib("cublasLt").abs_path)
    except DynamicLibNotFoundError as error:
        raise ImportError("cublasLt") from error


def _call(name: str, *arguments: object) -> None:
    """Call `cublasLt<name>`, and raise unless it succeeds."""
    status = getattr(_library(), f"cublasLt{name}")(*arguments)
    if status in (STATUS_ARCH_MISMATCH, STATUS_NOT_SUPPORTED):
        raise Unsupported("this cuBLASLt has no such product for this GPU")
    if status:
        raise RuntimeError(f"cublasLt{name}: status {status}")


def _create(kind: str, *arguments: object) -> c_void_p:
    """Create one of the library's objects. It is destroyed along with the handle that this returns."""
    handle = c_void_p()
    _call(f"{kind}Create", byref(handle), *arguments)
    weakref.finalize(handle, _call, f"{kind}Destroy", c_void_p(handle.value)).atexit = False
    return handle


@cache
def _handle() -> c_void_p:
    return _create("")


def bind(
    operand: int, result: int, compute: int, a: Buffer, b: Buffer, c: Buffer, n: int
) -> Callable[[], None]:
    """A call that sets c to b times a transposed, by the algorithm that the library ranks first."""
    operation = _create("MatmulDesc", compute, CUDA_R_32F)
    preference = _create("MatmulPreference")
    for kind, owner, attribute, value in (
        ("MatmulDesc", operation, DESC_TRANSA, c_int(OP_T)),
        ("MatmulDesc", operation, DESC_FAST_ACCUM, c_int8(1)),  # sums stay in the tensor cores, like ours
        ("MatmulPreference", preference, PREF_MAX_WORKSPACE_BYTES, c_uint64(WORKSPACE_BYTES)),
    ):
        _call(f"{kind}SetAttribute", owner, attribute, byref(value), c_size_t(sizeof(value)))
    operand_layout = _create("MatrixLayout", operand, c_uint64(n), c_uint64(n), c_int64(n))
    result_layout = _create("MatrixLayout", result, c_uint64(n), c_uint64(n), c_int64(n))
    best = HeuristicResult()
    found = c_int()
    layouts = (operand_layout, operand_layout, result_layout, result_layout)
    _call("MatmulAlgoGetHeuristic", _handle(), operation, *layouts, preference, 1, best, byref(found))
    if not found.value:
        raise Unsupported("this cuBLASLt has no such product for this GPU")
    workspace = Buffer(WORKSPACE_BYTES, np.uint8)
    alpha = c_float(1)
    beta = c_float(0)

    def multiply() -> None:
        left, right, out, scratch = (c_void_p(buffer.address) for buffer in (a, b, c, workspace))
        terms = (
            byref(alpha),
            left,
            operand_layout,
            right,
            operand_layout,
            byref(beta),
            out,
            result_layout,
            out,
            result_layout,
        )
        _call("Matmul", _handle(), operation, *terms, best, scratch, c_size_t(WORKSPACE_BYTES), c_void_p())

    return multiply
