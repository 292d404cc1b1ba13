"""How much independent work it takes to hide latency."""

from pytest import mark

from warpmeter.benchmarks import Measure
from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.kernels.latency.cpu import footprint_bytes
from warpmeter.kernels.occupancy import cpu as on_cpu
from warpmeter.kernels.occupancy import gpu as on_gpu
from warpmeter.workload import GIB, Frontend

pytestmark = mark.full(frontend="numba")


def resident_warps(gpu: Gpu) -> list[int]:
    """The numbers of warps to try on an SM, up to what it can hold."""
    return [warps for warps in (4, 8, 12, 16, 20, 24, 32, 48, 64) if 32 * warps <= gpu.max_threads_per_sm]


def thread_counts(cpu: Cpu) -> list[int]:
    """From one thread to four for each core."""
    cores = len(cpu.cores)
    return sorted({1, max(cores // 4, 1), max(cores // 2, 1), cores, 2 * cores, 4 * cores})


def chase_counts(cpu: Cpu) -> list[int]:
    """The numbers of chases to try. There are fewer where each takes over a second to set up."""
    return [1, 8, 32] if footprint_bytes(cpu, "DRAM") > GIB else list(on_cpu.CHASES)


@mark.sweep(chains=on_gpu.CHAINS, warps=resident_warps)
@mark.bound("fp32")
@mark.compute_bound
@mark.version(2)
@mark.experimental("the occupancy sweep")
def bench_warps(measure: Measure, frontend: Frontend, chains: int, warps: int) -> None:
    """fp32 FMAs in `chains` independent chains a thread, with `warps` resident on each SM."""
    measure(on_gpu.warps(frontend, chains, warps))


@mark.sweep(live=on_gpu.LIVE_VALUES)
def bench_registers(measure: Measure, frontend: Frontend, live: int) -> None:
    """Dependent loads from DRAM, in a loop that keeps `live` other values in registers."""
    measure(on_gpu.registers(frontend, live))


@mark.sweep(warps=resident_warps)
def bench_in_flight(measure: Measure, frontend: Frontend, warps: int) -> None:
    """Dependent loads from DRAM, one in flight for each of the `warps` on an SM."""
    measure(on_gpu.in_flight(frontend, warps))


@mark.sweep(chains=[1, 2, 4, 6, 8, 10, 12])
@mark.compute_bound
def bench_cpu_chains(measure: Measure, cpu: Cpu, chains: int) -> None:
    """fp32 vector FMAs in `chains` independent chains, on one core."""
    measure(on_cpu.chains(cpu, chains))


@mark.sweep(threads=thread_counts)
@mark.compute_bound
@mark.version(2)
def bench_cpu_threads(measure: Measure, cpu: Cpu, threads: int) -> None:
    """The fp32 peak kernel, on up to four threads a core."""
    measure(on_cpu.threads(cpu, threads))


@mark.sweep(chases=chase_counts)
@mark.version(2)
def bench_cpu_in_flight(measure: Measure, cpu: Cpu, chases: int) -> None:
    """Independent pointer chases through DRAM, on one core."""
    measure(on_cpu.in_flight(cpu, chases))
