"""Dense matrix products on the tensor cores, and the CPU's dot products beside them."""

from pytest import mark

from warpmeter.benchmarks import Measure, one_and_all
from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.kernels.fma import cpu as on_cpu
from warpmeter.kernels.tensor import cublas
from warpmeter.kernels.tensor import gpu as on_gpu
from warpmeter.kernels.tensor.dtypes import TCGEN05
from warpmeter.workload import Frontend

pytestmark = [mark.frontends("cupy"), mark.bound("tensor_{dtype}"), mark.version(2), mark.sustained]

HOPPER = "9.0"  # where ptxas spaces `mma.sync` 6 cycles apart, and the peak needs 4
KERNELS = {"mma": on_gpu.MMA, "wgmma": on_gpu.WGMMA, "cublas": {}}


def _has_mma_fp8(cc: str) -> bool:
    """Whether this compute capability has a fast `mma.sync` for fp8. It is empty where there is no GPU."""
    arch = int(cc.replace(".", "") or 0)
    return any(arch in kernel.archs for kernel in on_gpu.MMA["fp8"])


def _strongest(gpu: Gpu) -> list[str]:
    """The kernel that comes nearest to this GPU's peak, as a sweep of one."""
    if gpu.cc == HOPPER:
        return ["wgmma"]
    if gpu.cc in TCGEN05:
        return ["cublas"]
    return ["mma"]


@mark.sweep(dtype=list(on_gpu.MMA))
@mark.kernels.with_args(lambda dtype: on_gpu.MMA[dtype])
@mark.bound("tensor_{dtype}", reach=2 / 3, dtype=("fp16", "bf16", "tf32", "int8"), cc=HOPPER)
@mark.bound("tensor_fp16", saturates=False, dtype="fp16", cc=TCGEN05)
@mark.compute_bound
@mark.headline("tensor fp16", dtype="fp16")
@mark.headline("tensor fp8", dtype="fp8", cc=_has_mma_fp8)
@mark.label("mma.sync fp16", dtype="fp16", cc=TCGEN05)
@mark.check(dtype="fp16", cc=lambda cc: cc not in TCGEN05)
@mark.check(dtype="fp8", cc=_has_mma_fp8)
@mark.experimental("mma.sync {dtype}", dtype=("fp8", "fp4", "fp64"))
def bench_mma(measure: Measure, frontend: Frontend, dtype: str) -> None:
    """`mma.sync` on registers, with sums of 32 bits, or 64 for fp64."""
    measure(on_gpu.mma(frontend, dtype))


@mark.sweep(dtype=cublas.DTYPES)
@mark.kernels
@mark.library
@mark.headline("tensor fp16", dtype="fp16")
@mark.headline("tensor fp8", dtype="fp8", cc=(HOPPER, *TCGEN05))
@mark.label("tensor fp8", dtype="fp8")
@mark.check(dtype=("fp16", "fp8"))
@mark.experimental("cuBLASLt", dtype="fp8")
def bench_cublas(measure: Measure, frontend: Frontend, dtype: str) -> None:
    """A large product of random matrices through cuBLAS: what real code gets."""
    measure(cublas.product(frontend, dtype))


@mark.sweep(dtype=list(on_gpu.WGMMA))
@mark.kernels.with_args(lambda dtype: on_gpu.WGMMA[dtype])
@mark.compute_bound
@mark.headline("tensor {dtype}", dtype=("fp16", "fp8"), cc=HOPPER)
@mark.check(dtype=("fp16", "fp8"), cc=HOPPER)
@mark.experimental("wgmma")
def bench_wgmma(measure: Measure, frontend: Frontend, dtype: str) -> None:
    """Hopper's warpgroup products, with B in shared memory, and A there or in registers."""
    measure(on_gpu.wgmma(frontend, dtype))


@mark.sweep(dtype=["fp16"], kernel=_strongest)
@mark.kernels.with_args(lambda dtype, kernel: KERNELS[kernel].get(dtype, []))
@mark.experimental("wgmma", kernel="wgmma")
def bench_zeros(measure: Measure, frontend: Frontend, dtype: str, kernel: str) -> None:
    """This GPU's strongest kernel again, on zeros. They draw less power, so its clock stays higher."""
    if kernel == "cublas":
        measure(cublas.product(frontend, dtype, zeros=True))
    elif kernel == "wgmma":
        measure(on_gpu.wgmma(frontend, dtype, zeros=True))
    else:
        measure(on_gpu.mma(frontend, dtype, zeros=True))


@mark.sweep(dtype=["int8", "bf16"], threads=one_and_all)
@mark.compute_bound
def bench_cpu_dot(measure: Measure, cpu: Cpu, dtype: str, threads: int) -> None:
    """Dot products on the CPU: each 32-bit lane adds four products of int8, or two of bf16."""
    measure(on_cpu.peak(cpu, dtype, threads))
