"""The latency and the throughput of single instructions."""

from pytest import mark

from warpmeter.benchmarks import Measure
from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.kernels._cpu.target import CpuTarget
from warpmeter.kernels.instructions import cpu as on_cpu
from warpmeter.kernels.instructions import gpu as on_gpu
from warpmeter.kernels.instructions.table import ROWS
from warpmeter.workload import Frontend

pytestmark = [
    mark.frontends("cupy"),
    mark.compute_bound,
    mark.experimental("the instruction table", frontend="cupy"),
]


def gpu_instructions(gpu: Gpu) -> list[str]:
    return [name for name, instruction in ROWS.items() if gpu.arch >= instruction.since]


def cpu_instructions(cpu: Cpu) -> list[str]:
    return on_cpu.forms(CpuTarget(cpu.arch, cpu.features))


@mark.sweep(op=gpu_instructions)
@mark.kernels.with_args(lambda op: [on_gpu.BY_NAME[op]])
@mark.version(2, op="div.u32")
def bench_latency(measure: Measure, frontend: Frontend, op: str) -> None:
    """One chain in one warp, in which each step waits for the last."""
    measure(on_gpu.latency(frontend, ROWS[op], on_gpu.BY_NAME[op]))


@mark.sweep(op=gpu_instructions)
@mark.kernels.with_args(lambda op: [on_gpu.BY_NAME[op]])
@mark.version(2, op="div.u32")
def bench_throughput(measure: Measure, frontend: Frontend, op: str) -> None:
    """Eight chains in each thread, with 16 warps on every SM. One operation is one thread's result."""
    measure(on_gpu.throughput(frontend, op))


@mark.sweep(op=cpu_instructions)
def bench_cpu_latency(measure: Measure, cpu: Cpu, op: str) -> None:
    """One chain on one core."""
    measure(on_cpu.workload(cpu, op, wide=False))


@mark.sweep(op=cpu_instructions)
def bench_cpu_throughput(measure: Measure, cpu: Cpu, op: str) -> None:
    """Eight or twelve chains on one core. One operation is one lane's result."""
    measure(on_cpu.workload(cpu, op, wide=True))
