"""The fp32 peak again, for `--sustain` to hold. It is no family of a plain run."""

from pytest import mark

from warpmeter.benchmarks import Measure, all_cores
from warpmeter.devices import Cpu
from warpmeter.kernels.fma import cpu as on_cpu
from warpmeter.kernels.fma import gpu as on_gpu
from warpmeter.workload import Frontend

pytestmark = [mark.bound("fp32"), mark.compute_bound]


@mark.frontends("cupy")
@mark.kernels(*on_gpu.PEAK["fp32"])
@mark.check
def bench_peak(measure: Measure, frontend: Frontend) -> None:
    """FMAs on registers, with every lane busy."""
    measure(on_gpu.peak(frontend, "fp32"))


@mark.sweep(threads=all_cores)
def bench_cpu_peak(measure: Measure, cpu: Cpu, threads: int) -> None:
    """The same on every core."""
    measure(on_cpu.peak(cpu, "fp32", threads))
