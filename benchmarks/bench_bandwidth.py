"""Bytes a second from each level of memory, and the roofline between that and the peak."""

from pytest import mark

from warpmeter.benchmarks import Measure, all_cores, cache_levels, one_and_all
from warpmeter.hardware.devices import Cpu
from warpmeter.kernels.bandwidth import cpu as on_cpu
from warpmeter.kernels.bandwidth import gpu as on_gpu
from warpmeter.workload import Frontend

OPS = ("read", "write", "copy", "triad")
POWERS_OF_TWO = (1, 2, 4, 8, 16, 32)
FLOP_PER_BYTE = (0.5, 1, 2, 4, 8, 16, 32, 64, 128, 256)


@mark.sweep(op=OPS)
@mark.kernels.with_args(lambda op: on_gpu.READ if op == "read" else on_gpu.STREAM[op])
@mark.bound("dram")
@mark.headline("DRAM {op}", op=("read", "triad"))
@mark.check("dram", op=("read", "triad"))
@mark.energy(op=("read", "triad"))
def bench_dram(measure: Measure, frontend: Frontend, op: str) -> None:
    """Streaming through buffers far larger than L2. Bytes read and bytes written each count once."""
    measure(on_gpu.dram(frontend, op))


@mark.sweep(op=["copy", "triad"])
@mark.full(frontend="numba")
@mark.kernels.with_args(lambda op: [*on_gpu.STREAM[op], *on_gpu.EVICT_FIRST[op]])
@mark.bound("dram")
@mark.label("DRAM triad", op="triad")
@mark.energy(op="triad")
@mark.experimental("tuned streams")
def bench_tuned(measure: Measure, frontend: Frontend, op: str) -> None:
    """Streaming through DRAM, at the best of more block sizes, grids and cache policies."""
    measure(on_gpu.dram(frontend, op, on_gpu.TUNED))


@mark.sweep(level=["L2", "L1", "shared"], op=["read"])
@mark.kernels(*on_gpu.READ, on_gpu.READ_L1, on_gpu.SHARED[4])
def bench_cache(measure: Measure, frontend: Frontend, level: str, op: str) -> None:
    """Reading, again and again, what fits one level."""
    measure(on_gpu.cache(frontend, level))


@mark.sweep(stride=POWERS_OF_TWO)
@mark.full(frontend="numba")
@mark.bound("dram")
def bench_stride(measure: Measure, frontend: Frontend, stride: int) -> None:
    """Reading every `stride`-th 4-byte word of DRAM. Only the words asked for count."""
    measure(on_gpu.strided(frontend, stride))


@mark.sweep(ways=POWERS_OF_TWO)
@mark.full(frontend="numba")
def bench_banks(measure: Measure, frontend: Frontend, ways: int) -> None:
    """Reading shared memory with `ways` lanes of each warp on one bank."""
    measure(on_gpu.banks(frontend, ways))


@mark.sweep(flop_per_byte=FLOP_PER_BYTE)
@mark.full(frontend="numba")
@mark.bound("fp32")
def bench_roofline(measure: Measure, frontend: Frontend, flop_per_byte: float) -> None:
    """Reading DRAM, with that much fp32 arithmetic on each byte."""
    measure(on_gpu.roofline(frontend, flop_per_byte))


@mark.sweep(op=OPS, threads=one_and_all)
@mark.bound("dram")
@mark.headline("DRAM read", op="read")
@mark.label("DRAM triad", op="triad")
@mark.version(2)
def bench_cpu_dram(measure: Measure, cpu: Cpu, op: str, threads: int) -> None:
    """Streaming through buffers far larger than the last cache, with bytes counted as on the GPU."""
    measure(on_cpu.stream(cpu, "DRAM", op, threads))


@mark.sweep(level=cache_levels, op=OPS, threads=one_and_all)
@mark.full(op=("write", "copy", "triad"))
def bench_cpu_cache(measure: Measure, cpu: Cpu, level: str, op: str, threads: int) -> None:
    """Streaming through buffers that fit one level of cache."""
    measure(on_cpu.stream(cpu, level, op, threads))


@mark.sweep(flop_per_byte=FLOP_PER_BYTE, threads=all_cores)
@mark.full(flop_per_byte=(128, 256))
@mark.version(2)
def bench_cpu_roofline(measure: Measure, cpu: Cpu, flop_per_byte: float, threads: int) -> None:
    """Reading DRAM, with that much fp32 arithmetic on each byte."""
    measure(on_cpu.roofline(cpu, flop_per_byte, threads))
