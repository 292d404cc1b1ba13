"""How long one load takes, by where its data lives."""

from pytest import mark

from warpmeter.benchmarks import Measure, cache_levels
from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.kernels.latency import cpu as on_cpu
from warpmeter.kernels.latency import gpu as on_gpu
from warpmeter.workload import KIB, LEAST_DRAM_BYTES, Frontend


def footprints(top_bytes: int, dense_around_bytes: int = 0) -> list[int]:
    """Footprints from 4 KiB to `top_bytes`: four an octave, and eight near `dense_around_bytes`."""
    sizes = []
    for eighth in range(8 * 40):
        size_bytes = round(4 * KIB * 2 ** (eighth / 8) / 256) * 256
        if eighth % 2 == 0 or dense_around_bytes / 2.5 <= size_bytes <= dense_around_bytes * 1.6:
            sizes.append(size_bytes)
            if size_bytes >= top_bytes:
                break
    return sizes


def cpu_footprints(cpu: Cpu) -> list[int]:
    """Footprints up to the CPU's for DRAM.

    Past 256 MiB a point takes seconds to set up, so there is one to an octave, down from the top.
    """
    top_bytes = on_cpu.footprint_bytes(cpu, "DRAM")
    octaves = [(top_bytes >> octave) // 256 * 256 for octave in range(top_bytes.bit_length())]
    large = [size_bytes for size_bytes in octaves if size_bytes > 1.1 * LEAST_DRAM_BYTES]
    return [*footprints(LEAST_DRAM_BYTES), *sorted(large)]


def gpu_footprints(gpu: Gpu) -> list[int]:
    """Footprints up to the GPU's for DRAM, densest around the size of L2."""
    return footprints(on_gpu.footprint_bytes(gpu, "DRAM"), dense_around_bytes=gpu.l2_bytes)


@mark.sweep(level=["shared", "L1", "L2", "DRAM"])
@mark.headline("{level} latency")
def bench_level(measure: Measure, frontend: Frontend, level: str) -> None:
    """A random pointer chase, sized to sit well inside one level."""
    measure(on_gpu.level(frontend, level))


@mark.sweep(bytes=gpu_footprints)
def bench_ladder(measure: Measure, frontend: Frontend, bytes: int) -> None:
    """A random pointer chase over a growing footprint."""
    measure(on_gpu.chase(frontend, bytes))


@mark.sweep(level=lambda cpu: [*cache_levels(cpu), "DRAM"])
@mark.headline("{level} latency", level=("L1", "DRAM"))
@mark.label("L2 latency", level="L2")
@mark.version(2)
def bench_cpu_level(measure: Measure, cpu: Cpu, level: str) -> None:
    """A random pointer chase, sized to sit well inside one level."""
    measure(on_cpu.level(cpu, level))


@mark.sweep(bytes=cpu_footprints)
@mark.version(2)
def bench_cpu_ladder(measure: Measure, cpu: Cpu, bytes: int) -> None:
    """A random pointer chase over a growing footprint."""
    measure(on_cpu.chase(cpu, bytes))
