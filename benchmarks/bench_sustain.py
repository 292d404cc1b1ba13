"""The heaviest load that proven kernels make, for `--sustain` to hold. A plain run leaves it out."""

from dataclasses import replace

from pytest import mark

from warpmeter.benchmarks import Measure, all_cores
from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.kernels.bandwidth import gpu as bandwidth
from warpmeter.kernels.fma import cpu as on_cpu
from warpmeter.kernels.fma import gpu as fma
from warpmeter.kernels.tensor import cublas, dtypes
from warpmeter.kernels.tensor import gpu as tensor
from warpmeter.workload import Frontend

KERNELS = {"cublas": [], "mma": tensor.MMA["fp16"], "fp32": fma.PEAK["fp32"]}


def _heaviest(gpu: Gpu) -> list[str]:
    """The proven kernel that draws the most power on this GPU, as a sweep of one."""
    if not dtypes.has(gpu, "fp16"):
        return ["fp32"]
    if cublas.is_installed():
        return ["cublas"]
    has_mma = gpu.cc not in dtypes.TCGEN05 and any(gpu.arch in kernel.archs for kernel in KERNELS["mma"])
    return ["mma"] if has_mma else ["fp32"]


@mark.sweep(kernel=_heaviest)
@mark.frontends("cupy")
@mark.kernels.with_args(lambda kernel: [*KERNELS[kernel], *bandwidth.STREAM["triad"]])
@mark.bound("tensor_fp16")
@mark.bound("tensor_fp16", reach=2 / 3, kernel="mma", cc="9.0")
@mark.bound("fp32", kernel="fp32")
@mark.library(kernel="cublas")
@mark.check
def bench_load(measure: Measure, frontend: Frontend, kernel: str) -> None:
    """fp16 products on random operands, in turn with a triad through DRAM."""
    if kernel == "cublas":
        loads = [cublas.product(frontend, "fp16")]
    elif kernel == "mma":
        loads = tensor.mma(frontend, "fp16")
    else:
        loads = fma.peak(frontend, "fp32")
    triad = bandwidth.dram(frontend, "triad")[0]
    measure([replace(load, beside=triad) for load in loads])


@mark.sweep(threads=all_cores)
@mark.bound("fp32")
@mark.compute_bound
def bench_cpu_peak(measure: Measure, cpu: Cpu, threads: int) -> None:
    """FMAs on registers, on every core."""
    measure(on_cpu.peak(cpu, "fp32", threads))
