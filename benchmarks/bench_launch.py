"""What it costs to start work that does nothing."""

from pytest import mark

from warpmeter.benchmarks import Measure, all_cores
from warpmeter.hardware.devices import Cpu
from warpmeter.kernels.launch import cpu as on_cpu
from warpmeter.kernels.launch import gpu as on_gpu
from warpmeter.workload import Frontend

# No kernels are compiled beforehand, since numba's dispatcher would compile them again.
pytestmark = [mark.bound("launch", saturates=False), mark.alone, mark.kernels()]


@mark.sweep(arguments=on_gpu.ARGUMENT_COUNTS)
@mark.headline("launch", arguments=1)
def bench_enqueue(measure: Measure, frontend: Frontend, arguments: int) -> None:
    """The host's time for one launch with that many arrays, without waiting for it."""
    measure(on_gpu.enqueue(frontend, arguments))


@mark.headline("launch and wait")
def bench_round_trip(measure: Measure, frontend: Frontend) -> None:
    """The host's time to launch a kernel and wait for it."""
    measure(on_gpu.round_trip(frontend))


@mark.sweep(arguments=on_gpu.ARGUMENT_COUNTS)
def bench_gap(measure: Measure, frontend: Frontend, arguments: int) -> None:
    """The device's time from one kernel to the next, when both are already queued."""
    measure(on_gpu.gap(frontend, arguments))


def bench_graph_enqueue(measure: Measure, frontend: Frontend) -> None:
    """The host's time for each kernel of a CUDA graph."""
    measure(on_gpu.graph_enqueue(frontend))


def bench_graph_gap(measure: Measure, frontend: Frontend) -> None:
    """The device's time from one kernel to the next inside a CUDA graph."""
    measure(on_gpu.graph_gap(frontend))


@mark.headline("compiled call")
@mark.version(2)
def bench_cpu_call(measure: Measure, cpu: Cpu) -> None:
    """One call from Python into a compiled function."""
    measure(on_cpu.call(cpu))


@mark.sweep(threads=all_cores)
def bench_cpu_fork_join(measure: Measure, cpu: Cpu, threads: int) -> None:
    """Handing every core a task, and waiting for them all."""
    measure(on_cpu.fork_join(cpu, threads))
