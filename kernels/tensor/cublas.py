"""A large matrix product through NVIDIA's libraries: what real code gets from the tensor cores."""

from collections.abc import Callable
from functools import partial

import numpy as np

from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.driver import Buffer
from warpmeter.kernels._cuda.program import load
from warpmeter.kernels._support.gpu import FILL, TIMING, TimingKernel, fill_random, fit, rng, same_each_time
from warpmeter.kernels.tensor import cublaslt, dtypes
from warpmeter.kernels.tensor.dtypes import TYPES, Gemm
from warpmeter.workload import MIB, Frontend, GpuWorkload, Unsupported, expect, repeat

DTYPES = tuple(dtype for dtype, tensor_type in TYPES.items() if tensor_type.gemm)
CUDA_R_32I = 10
VERIFIED_SIZE = 256  # small enough that bf16 holds the sums exactly

# From square matrices a, b and c and their size, a call that sets c to b times a transposed, row by row.
# That is the layout of every type's fastest kernel, and the only one for fp8.
Binder = Callable[[Buffer, Buffer, Buffer, int], Callable[[], None]]


def is_installed() -> bool:
    try:
        from cupy_backends.cuda.libs import cublas  # noqa: F401
    except ImportError:
        return False
    return True


def _result_type(gemm: Gemm) -> int:
    """The cudaDataType of the product."""
    result = TYPES[gemm.result].gemm if gemm.result else None
    return result.operand if result else CUDA_R_32I


def _gemm_ex(gemm: Gemm, a: Buffer, b: Buffer, c: Buffer, n: int) -> Callable[[], None]:
    """Make a call that multiplies the matrices with `cublasGemmEx`. Given `gemm`, this is a `Binder`."""
    import cupy
    from cupy_backends.cuda.libs import cublas as library

    handle = cupy.cuda.Device().cublas_handle
    scales = np.array([1, 0], np.float32 if gemm.result else np.int32)

    def multiply() -> None:
        left, right = ((matrix.address, gemm.operand, n) for matrix in (a, b))
        alpha = scales.ctypes.data
        beta = scales[1:].ctypes.data
        layout_and_sizes = library.CUBLAS_OP_T, library.CUBLAS_OP_N, n, n, n
        result = c.address, _result_type(gemm), n
        library.gemmEx(
            handle,
            *layout_and_sizes,
            alpha,
            *left,
            *right,
            beta,
            *result,
            gemm.compute,
            library.CUBLAS_GEMM_DEFAULT,
        )

    return multiply


def _fitting_size(gpu: Gpu, wanted: int) -> int:
    """The matrices' side: as wanted, or halved until three matrices of fp32 fit."""
    n = wanted
    while 4 * n * n > fit(gpu, 4 * wanted * wanted, least_bytes=4 * MIB, buffers=3):
        n //= 2
    return n


def product(frontend: Frontend, dtype: str, zeros: bool = False) -> GpuWorkload:
    """The product of two large square matrices, of random numbers or of zeros."""
    gpu = frontend.gpu
    tensor_type = dtypes.require(frontend.gpu, dtype)
    gemm = tensor_type.gemm
    assert gemm is not None
    fill, timer = load(frontend, FILL, TIMING)
    bind: Binder = partial(_gemm_ex, gemm)
    if gemm.needs_lt:
        bind = partial(cublaslt.bind, gemm.operand, _result_type(gemm), gemm.compute)

    wanted = 8192 if gpu.sms >= 64 else 4096  # which keeps one product within about 20 ms
    n = _fitting_size(gpu, wanted)
    a, b, c = (Buffer(n * n * bits // 8, np.uint8) for bits in (tensor_type.bits, tensor_type.bits, 32))
    for matrix in (a, b):
        fill_random(fill, matrix, *tensor_type.random_bits(zeros))
    try:
        timing = TimingKernel(timer)
        multiply = repeat(bind(a, b, c, n))
    except ImportError:
        raise Unsupported("cuBLAS is not installed: add the extra cublas12 or cublas13") from None

    def verify() -> None:
        left, right = rng().integers(-1, 2, (2, VERIFIED_SIZE, VERIFIED_SIZE)).astype(np.float32)
        exact = (right @ left.T).ravel()
        result = TYPES[gemm.result].words(exact) if gemm.result else exact.astype(np.int32)
        out = Buffer.of(result)
        out.poison()
        small = bind(
            Buffer.of(tensor_type.words(left)), Buffer.of(tensor_type.words(right)), out, VERIFIED_SIZE
        )
        small()
        expect("the product", out.read(), result)

    def enqueue(iterations: int) -> None:
        timing.open()
        multiply(iterations)
        timing.close()

    return GpuWorkload(
        unit=tensor_type.unit,
        work_per_iteration=2 * n**3,
        enqueue=enqueue,
        counters=timing.counters,
        verify=verify,
        check=same_each_time(c, partial(multiply, 1)),
        evidence={"shape": {"n": n}, "shrunk": n < wanted},
    )
