"""Matrix products on the tensor cores: `mma.sync` on registers, and cuBLAS on real matrices."""

import re
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from warpmeter.devices import Gpu
from warpmeter.driver import Buffer
from warpmeter.kernels._cuda.chains import TABLE, encode
from warpmeter.kernels._cuda.claims import Loop
from warpmeter.kernels._cuda.kernel import Kernel
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.kernels._cuda.program import Program, load
from warpmeter.kernels._cuda.timestamps import Timestamps
from warpmeter.kernels._support.gpu import FILL, TIMING, TimingKernel, fill_random, fit, rng
from warpmeter.workload import Frontend, GpuWorkload, Unit, Unsupported, expect, repeat

CHAINS, STEPS = 4, 16
PLAIN_TURING = r"GTX 16\d\d|\bT(400|500|550|600|1000|1200|2000)\b|MX[45]50"  # these have no tensor cores
ITEM_BYTES = {"fp16": 2, "bf16": 2, "tf32": 4, "int8": 1}
# The bits kept and the bits set that make random words into numbers of size 0.5 to 1, or any int8.
RANDOM_BITS = {
    "fp16": (0x83FF83FF, 0x38003800),
    "bf16": (0x807F807F, 0x3F003F00),
    "tf32": (0x807FE000, 0x3F000000),
    "int8": (0xFFFFFFFF, 0),
}
# cudaDataType of the operands and of the result, and cublasComputeType_t.
CUBLAS_TYPES = {"fp16": (2, 2, 68), "bf16": (14, 14, 68), "tf32": (0, 0, 77), "int8": (3, 10, 72)}


def _kernel(dtype: str, archs: range, pieces: int = 1) -> Kernel:
    claim = Loop("IMMA" if dtype == "int8" else "HMMA", CHAINS * STEPS * pieces)
    return Kernel(
        "tensor", "products", (dtype, CHAINS, STEPS), "u32* u32* int32 u64*", (claim,), ("cupy",), archs
    )


MMA = {dtype: _kernel(dtype, range(80, 1000)) for dtype in ITEM_BYTES}
TURING = {"fp16": _kernel("fp16", range(75, 80), 2), "int8": _kernel("int8", range(75, 80), 4)}
KERNELS = (*MMA.values(), *TURING.values())


def _unit(dtype: str) -> Unit:
    return "GOP/s" if dtype == "int8" else "GFLOP/s"


def _elements(dtype: str, numbers: ArrayLike) -> NDArray[Any]:
    """Small whole numbers as operands of this type."""
    if dtype in ("fp16", "bf16"):
        return encode(dtype, numbers).astype(np.uint16)
    return np.asarray(numbers, np.int8 if dtype == "int8" else np.float32)


def _require_tensor_cores(gpu: Gpu, dtype: str) -> None:
    if gpu.arch < {"fp16": 70, "int8": 75}.get(dtype, 80) or re.search(PLAIN_TURING, gpu.name):
        raise Unsupported(f"this GPU has no tensor cores for {dtype}")


def _mma(program: Program, fill: Program, dtype: str, grid: Grid) -> GpuWorkload:
    depth, sum_type = 32 // ITEM_BYTES[dtype], np.int32 if dtype == "int8" else np.float32
    out, operands, timestamps = (
        Buffer(4 * CHAINS * grid.threads, sum_type),
        Buffer(3 * TABLE, np.uint32),
        Timestamps(grid),
    )
    fill_random(fill, operands, *RANDOM_BITS[dtype])

    def verify() -> None:
        a, b = (_elements(dtype, np.full(4 * TABLE // ITEM_BYTES[dtype], n)).view(np.uint32) for n in (2, 3))
        starts = np.arange(TABLE).astype(sum_type)
        known = Buffer.of(np.concatenate([a, b, starts.view(np.uint32)]))
        began = np.concatenate([np.resize(np.roll(starts, -c), grid.threads) for c in range(4 * CHAINS)])
        for iterations in (1, 2):
            out.poison()
            program(grid, out, known, iterations, timestamps)
            expect(
                f"the sums after {iterations} iterations",
                out.read(),
                began + iterations * STEPS * depth * 2 * 3,
            )

    return GpuWorkload(
        unit=_unit(dtype),
        work_per_iteration=2 * 16 * 8 * depth * CHAINS * STEPS * grid.threads // 32,
        enqueue=lambda iterations: program(grid, out, operands, iterations, timestamps),
        counters=timestamps.counters,
        verify=verify,
        evidence=program.evidence(grid, chains=CHAINS, steps=STEPS),
    )


def mma(frontend: Frontend, dtype: str) -> list[GpuWorkload]:
    _require_tensor_cores(frontend.gpu, dtype)
    program, fill = load(frontend, (TURING if frontend.gpu.arch < 80 else MMA)[dtype], FILL)
    return [_mma(program, fill, dtype, grid) for grid in (program.full_grid(), Grid(frontend.gpu.sms, 512))]


def cublas(frontend: Frontend, dtype: str) -> GpuWorkload:
    gpu = frontend.gpu
    _require_tensor_cores(gpu, dtype)
    fill, timer = load(frontend, FILL, TIMING)
    import cupy

    try:
        from cupy_backends.cuda.libs import cublas as library

        handle = cupy.cuda.Device().cublas_handle
    except ImportError:
        raise Unsupported("cuBLAS is not installed: add the extra cublas12 or cublas13") from None

    operand_type, result_type, compute_type = CUBLAS_TYPES[dtype]
    scales = np.array([1, 0], np.int32 if dtype == "int8" else np.float32)  # alpha and beta

    def multiply(a: Buffer, b: Buffer, c: Buffer, n: int) -> None:
        """Row by row, c = b times a transposed: the layout that every type's fastest kernel takes."""
        left, right = ((matrix.address, operand_type, n) for matrix in (a, b))
        alpha, beta = scales.ctypes.data, scales[1:].ctypes.data
        shape = library.CUBLAS_OP_T, library.CUBLAS_OP_N, n, n, n
        result = c.address, result_type, n
        library.gemmEx(
            handle, *shape, alpha, *left, *right, beta, *result, compute_type, library.CUBLAS_GEMM_DEFAULT
        )

    wanted = 8192 if gpu.sms >= 64 else 4096  # which keeps one product within about 20 ms
    n = wanted
    while 4 * n * n > fit(gpu, 4 * wanted * wanted, 4 << 20, 3):
        n //= 2
    a, b, c = (Buffer(n * n * size, np.uint8) for size in (ITEM_BYTES[dtype], ITEM_BYTES[dtype], 4))
    fill_random(fill, a, *RANDOM_BITS[dtype])
    fill_random(fill, b, *RANDOM_BITS[dtype])
    timing, product = TimingKernel(timer), repeat(lambda: multiply(a, b, c, n))

    def verify() -> None:
        left, right = rng().integers(-1, 2, (2, 256, 256)).astype(np.float32)
        exact = (right @ left.T).ravel() + 0
        result = exact.astype(np.int32) if dtype == "int8" else _elements(dtype, exact)
        out, operands = Buffer.of(result), [Buffer.of(_elements(dtype, matrix)) for matrix in (left, right)]
        out.poison()
        multiply(operands[0], operands[1], out, 256)
        expect("the product", out.read(), result)

    def enqueue(iterations: int) -> None:
        timing.open()
        product(iterations)
        timing.close()

    return GpuWorkload(
        unit=_unit(dtype),
        work_per_iteration=2 * n**3,
        enqueue=enqueue,
        counters=timing.counters,
        verify=verify,
        evidence={"shape": {"n": n}, "shrunk": n < wanted},
    )
