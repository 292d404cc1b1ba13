"""What it costs threads to work together."""

from pytest import mark

from warpmeter.benchmarks import Measure, one_and_all
from warpmeter.hardware.devices import Cpu
from warpmeter.kernels.sync import cpu as on_cpu
from warpmeter.kernels.sync import gpu as on_gpu
from warpmeter.workload import Frontend

pytestmark = [mark.frontends("cupy"), mark.experimental("barriers and atomics", frontend="cupy")]


def other_cores(cpu: Cpu) -> list[int]:
    """The next core, and up to eight more that are evenly spread, by their place among the cores."""
    last = len(cpu.cores) - 1
    return sorted({min(last, 1), *(last * eighth // 8 for eighth in range(9))} - {0})


@mark.sweep(block_threads=[32, 64, 128, 256, 512, 1024])
def bench_barrier(measure: Measure, frontend: Frontend, block_threads: int) -> None:
    """`__syncthreads()` after `__syncthreads()`, in one block."""
    measure(on_gpu.wait(frontend, "barrier", block_threads))


@mark.sweep(scope=list(on_gpu.SCOPES))
@mark.version(2)
def bench_fence(measure: Measure, frontend: Frontend, scope: str) -> None:
    """One `fence.acq_rel` after another in one warp, with no store to wait for."""
    measure(on_gpu.wait(frontend, f"acq_rel {scope}"))


@mark.sweep(scope=list(on_gpu.SCOPES))
def bench_threadfence(measure: Measure, frontend: Frontend, scope: str) -> None:
    """The same for `fence.sc`, which is what `__threadfence()` and its forms for other scopes compile to."""
    measure(on_gpu.wait(frontend, f"sc {scope}"))


@mark.sweep(sharers=[1, 2, 4, 8, 16, 32, on_gpu.BLOCK_THREADS])
def bench_shared_atomic(measure: Measure, frontend: Frontend, sharers: int) -> None:
    """Atomic adds in shared memory on every SM, with that many threads of a block on each word."""
    measure(on_gpu.atomics(frontend, "shared", sharers))


@mark.sweep(sharers=[1, 4, 32, 256, 4096, on_gpu.GLOBAL_THREADS])
@mark.version(2)
def bench_global_atomic(measure: Measure, frontend: Frontend, sharers: int) -> None:
    """Atomic adds in global memory by 16,384 threads, with that many on each word. No words share a line."""
    measure(on_gpu.atomics(frontend, "global", sharers))


@mark.sweep(threads=one_and_all)
def bench_cpu_atomic(measure: Measure, cpu: Cpu, threads: int) -> None:
    """An atomic add, alone and with every core on the same word."""
    measure(on_cpu.atomic_add(cpu, threads))


@mark.sweep(core=other_cores)
def bench_cpu_core_to_core(measure: Measure, cpu: Cpu, core: int) -> None:
    """The time until another core sees a store of the first core."""
    measure(on_cpu.core_to_core(cpu, core))
