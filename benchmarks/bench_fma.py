"""FMAs on registers: the peak, and the latency of one."""

from pytest import mark

from warpmeter.benchmarks import Measure, one_and_all
from warpmeter.hardware.devices import Cpu
from warpmeter.kernels.fma import cpu as on_cpu
from warpmeter.kernels.fma import gpu as on_gpu
from warpmeter.workload import Frontend

pytestmark = mark.compute_bound

FLOATS = ("fp32", "fp64")
DTYPES = (*FLOATS, "fp16", "bf16", "int32")


def efficiency_core_dtypes(cpu: Cpu) -> list[str]:
    """The types to measure on an efficiency core: none, if the CPU has no such core."""
    return ["fp32"] if cpu.efficiency_cores else []


@mark.sweep(dtype=DTYPES)
@mark.kernels.with_args(lambda dtype: on_gpu.PEAK[dtype])
@mark.bound("{dtype}")
@mark.headline("{dtype}", dtype=FLOATS)
@mark.check("{dtype}", dtype=FLOATS)
@mark.energy(dtype=FLOATS)
def bench_peak(measure: Measure, frontend: Frontend, dtype: str) -> None:
    """FMAs on registers, with every lane busy."""
    measure(on_gpu.peak(frontend, dtype))


@mark.sweep(dtype=FLOATS)
def bench_latency(measure: Measure, frontend: Frontend, dtype: str) -> None:
    """One chain of FMAs, each waiting for the last."""
    measure(on_gpu.latency(frontend, dtype))


@mark.sweep(dtype=DTYPES, threads=one_and_all)
@mark.bound("{dtype}")
@mark.headline("{dtype}", dtype=FLOATS)
@mark.version(2)
def bench_cpu_peak(measure: Measure, cpu: Cpu, dtype: str, threads: int) -> None:
    """FMAs on registers, at whichever vector width is fastest."""
    measure(on_cpu.peak(cpu, dtype, threads))


@mark.sweep(dtype=efficiency_core_dtypes)
@mark.quick
def bench_cpu_efficiency_core(measure: Measure, cpu: Cpu, dtype: str) -> None:
    """The peak of one efficiency core. Other benchmarks of one core take a performance core."""
    measure(on_cpu.on_efficiency_core(cpu, dtype))


@mark.sweep(dtype=FLOATS, width=lambda cpu: cpu.widths, threads=one_and_all)
@mark.version(2)
def bench_cpu_width(measure: Measure, cpu: Cpu, dtype: str, width: str, threads: int) -> None:
    """FMAs on registers, as scalars and at every vector width."""
    measure(on_cpu.at_width(cpu, dtype, width, threads))


@mark.sweep(dtype=FLOATS)
def bench_cpu_latency(measure: Measure, cpu: Cpu, dtype: str) -> None:
    """One chain of FMAs, each waiting for the last."""
    measure(on_cpu.latency(cpu, dtype))
