"""Memory by footprint, under load, through the TLB, and on its way to shared memory."""

from pytest import mark

from warpmeter.benchmarks import Measure
from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.kernels.bandwidth import cpu as bandwidth
from warpmeter.kernels.bandwidth.gpu import READ_L1
from warpmeter.kernels.hierarchy import cpu as on_cpu
from warpmeter.kernels.hierarchy import gpu as on_gpu
from warpmeter.kernels.latency.cpu import footprint_bytes
from warpmeter.workload import GIB, KIB, MIB, Frontend

pytestmark = [mark.frontends("cupy"), mark.experimental("the memory hierarchy", frontend="cupy")]


def doubling(min_bytes: int, max_bytes: int) -> list[int]:
    """Sizes that double from `min_bytes`, up to `max_bytes`."""
    return [min_bytes << power for power in range((max_bytes // min_bytes).bit_length())]


def ways_to_shared(gpu: Gpu) -> list[str]:
    """The ways of moving data to shared memory that this GPU has."""
    return [way for way, kernel in on_gpu.TO_SHARED.items() if gpu.arch in kernel.archs]


def loading_sms(gpu: Gpu) -> list[int]:
    """How many SMs read beside the chase: from none to all the others."""
    return sorted({(gpu.sms - 1) * sixteenths // 16 for sixteenths in (0, 1, 2, 4, 6, 8, 12, 16)})


def loading_cores(cpu: Cpu) -> list[int]:
    """How many cores read beside the chase. There are fewer points where each takes seconds to set up."""
    shares = (0, 8) if footprint_bytes(cpu, "DRAM") > GIB else (0, 1, 4, 8)
    return sorted({(len(cpu.cores) - 1) * eighths // 8 for eighths in shares})


@mark.sweep(bytes=lambda gpu: doubling(16 * KIB, max(16 * gpu.l2_bytes, GIB)))
@mark.kernels(READ_L1, on_gpu.READ_PAST_L1)
@mark.bound("dram", bytes=lambda bytes: bytes >= GIB)  # which is eight times the largest L2
@mark.version(2)
def bench_footprint(measure: Measure, frontend: Frontend, bytes: int) -> None:
    """All SMs read one buffer, again and again. Of a large one, each block has a part of its own."""
    measure(on_gpu.read(frontend, bytes))


@mark.sweep(loaders=loading_sms)
@mark.version(2)
def bench_loaded(measure: Measure, frontend: Frontend, loaders: int) -> None:
    """A pointer chase through DRAM on one SM, while that many others read DRAM as fast as they can."""
    measure(on_gpu.under_load(frontend, loaders))


@mark.sweep(bytes=lambda gpu: doubling(2 * MIB, min(gpu.memory_bytes * 9 // 20, 32 * GIB)))
def bench_tlb(measure: Measure, frontend: Frontend, bytes: int) -> None:
    """A chase of 2 MiB of lines, spread over that much memory."""
    measure(on_gpu.spread_out(frontend, bytes))


@mark.sweep(way=ways_to_shared)
@mark.sweep(level=["L2", "DRAM"])
@mark.bound("dram", level="DRAM")
def bench_to_shared(measure: Measure, frontend: Frontend, way: str, level: str) -> None:
    """Tiles of 16 KiB from global to shared memory, with as many blocks on an SM as fit."""
    measure(on_gpu.to_shared(frontend, way, level))


@mark.sweep(bytes=lambda cpu: doubling(8 * KIB, 2 * footprint_bytes(cpu, "DRAM") - 1))
def bench_cpu_footprint(measure: Measure, cpu: Cpu, bytes: int) -> None:
    """One core reads a buffer, again and again."""
    measure(bandwidth.read(cpu, bytes))


@mark.sweep(loaders=loading_cores)
def bench_cpu_loaded(measure: Measure, cpu: Cpu, loaders: int) -> None:
    """A pointer chase through DRAM on one core, while that many others read DRAM."""
    measure(on_cpu.under_load(cpu, loaders))


@mark.sweep(bytes=doubling(2 * MIB, 64 * MIB))
def bench_cpu_tlb(measure: Measure, cpu: Cpu, bytes: int) -> None:
    """A chase of lines in L2, spread over that much memory: always more than the first TLB reaches."""
    measure(on_cpu.spread_out(cpu, bytes))
