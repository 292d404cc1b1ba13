"""cuBLASLt's product, by ctypes: cupy has no binding of it. The constants are those of `cublasLt.h`."""

import ctypes
import weakref
from collections.abc import Callable
from ctypes import byref, c_float, c_int, c_int8, c_int64, c_size_t, c_uint64, c_void_p, sizeof
from functools import cache

import numpy as np

from warpmeter.hardware.driver import Buffer
from warpmeter.workload import MIB, Unsupported

CUDA_R_32F, OP_T = 0, 1
DESC_TRANSA, DESC_FAST_ACCUM, PREF_MAX_WORKSPACE_BYTES = 3, 25, 1
STATUS_ARCH_MISMATCH, STATUS_NOT_SUPPORTED = 8, 15
WORKSPACE_BYTES = 32 * MIB
HeuristicResult = c_uint64 * 12  # which begins with the algorithm


@cache
def _library() -> ctypes.CDLL:
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

    try:
        return ctypes.CDLL(load_nvidia_dynamic_lib("cublasLt").abs_path)
    except DynamicLibNotFoundError as error:
        raise ImportError("cublasLt") from error


def _call(name: str, *arguments: object) -> None:
    status = getattr(_library(), f"cublasLt{name}")(*arguments)
    if status in (STATUS_ARCH_MISMATCH, STATUS_NOT_SUPPORTED):
        raise Unsupported("this cuBLASLt has no such product for this GPU")
    if status:
        raise RuntimeError(f"cublasLt{name}: status {status}")


def _create(kind: str, *arguments: object) -> c_void_p:
    made = c_void_p()
    _call(f"{kind}Create", byref(made), *arguments)
    weakref.finalize(made, _call, f"{kind}Destroy", c_void_p(made.value)).atexit = False
    return made


@cache
def _handle() -> c_void_p:
    return _create("")


def bind(
    operand: int, result: int, compute: int, a: Buffer, b: Buffer, c: Buffer, n: int
) -> Callable[[], None]:
    """A call that sets c to b times a transposed, by the algorithm that the library ranks first."""
    operation, preference = _create("MatmulDesc", compute, CUDA_R_32F), _create("MatmulPreference")
    for kind, owner, attribute, value in (
        ("MatmulDesc", operation, DESC_TRANSA, c_int(OP_T)),
        ("MatmulDesc", operation, DESC_FAST_ACCUM, c_int8(1)),  # sums stay in the tensor cores, like ours
        ("MatmulPreference", preference, PREF_MAX_WORKSPACE_BYTES, c_uint64(WORKSPACE_BYTES)),
    ):
        _call(f"{kind}SetAttribute", owner, attribute, byref(value), c_size_t(sizeof(value)))
    given, made = (
        _create("MatrixLayout", t, c_uint64(n), c_uint64(n), c_int64(n)) for t in (operand, result)
    )
    best, found, layouts = HeuristicResult(), c_int(), (given, given, made, made)
    _call("MatmulAlgoGetHeuristic", _handle(), operation, *layouts, preference, 1, best, byref(found))
    if not found.value:
        raise Unsupported("this cuBLASLt has no such product for this GPU")
    workspace, alpha, beta = Buffer(WORKSPACE_BYTES, np.uint8), c_float(1), c_float(0)

    def multiply() -> None:
        left, right, out, spare = (c_void_p(buffer.address) for buffer in (a, b, c, workspace))
        terms = byref(alpha), left, given, right, given, byref(beta), out, made, out, made
        _call("Matmul", _handle(), operation, *terms, best, spare, c_size_t(WORKSPACE_BYTES), c_void_p())

    return multiply
