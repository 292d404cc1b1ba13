"""The CPU's rows."""

import math
import re
import statistics
import threading
from collections.abc import Iterator
from functools import partial

from llvmlite.binding import get_host_cpu_name

from tools.peers import programs
from tools.peers.pairing import TURN_S, Missing, Pairs, Row, in_turns, our_side
from warpmeter.benchmarks import cache_levels, one_and_all
from warpmeter.hardware import host
from warpmeter.hardware.cpu import describe_cpu
from warpmeter.hardware.devices import Cpu
from warpmeter.kernels.bandwidth import cpu as bandwidth
from warpmeter.kernels.fma import cpu as fma
from warpmeter.kernels.latency import cpu as latency
from warpmeter.measure.cpu_team import host_clock_mhz
from warpmeter.workload import KIB, CpuWorkload

# By LLVM's name for the core: fp32 FLOP a cycle, and the cycles of a load from L1.
# znver4: AMD's Software Optimization Guide 57647, sections 2.11.1 and 2.12, as LLVM's model quotes them.
# znver5: Zen 4's two FMA pipes, widened to 512 bits (not on mobile parts). Its latency is assumed the same.
DOCUMENTED = {"znver4": (32, 4), "znver5": (64, 4)}
LIKWID_OPS = {"read": "load", "write": "store", "copy": "copy", "triad": "stream"}
TRIALS = 3  # of each likwid-bench kernel, to find its best
SLOW_PAIRS = 6  # for a peer that takes a second or more: the fewest that give a 95% interval


def likwid_candidates(cpu: Cpu, stem: str) -> list[str]:
    """likwid-bench's kernels of that kind at the two widest widths, fused wherever there is a choice."""
    widths = "|".join(width.replace("avx2", "avx") for width in cpu.widths[1:][-2:])
    fused = "(_fma)?" if "fma" in cpu.features or cpu.arch == "aarch64" else ""
    listed = programs.likwid_kernels()
    names = [name for name in listed if re.fullmatch(f"{stem}_({widths}){fused}", name)]
    names = [name for name in names if f"{name}_fma" not in names]
    return names or [name for name in listed if re.fullmatch(stem, name)]


def _likwid(
    cpu: Cpu, shapes: list[CpuWorkload], stem: str, size_bytes: int, work_per_byte: float, count: int
) -> Pairs:
    kernels, threads = likwid_candidates(cpu, stem), shapes[0].threads
    with our_side(shapes, cpu) as ours:
        passes = max(math.ceil(TURN_S * ours() * 1e9 / (size_bytes * work_per_byte)), 3)
        with programs.likwid(kernels * TRIALS, size_bytes, threads, passes) as trials:
            rates = list(trials)
        best = max(
            kernels, key=lambda kernel: statistics.median(rates[kernels.index(kernel) :: len(kernels)])
        )
        with programs.likwid([best] * count, size_bytes, threads, passes) as theirs:
            return Pairs(f"likwid {best}", shapes[0].unit, in_turns(ours, partial(next, theirs), count))


def _peakflops(cpu: Cpu, dtype: str, threads: int, count: int) -> Pairs:
    stem, flop_per_byte = ("peakflops_sp", 30 / 4) if dtype == "fp32" else ("peakflops", 30 / 8)
    return _likwid(cpu, fma.peak(cpu, dtype, threads), stem, 16 * KIB * threads, flop_per_byte, count)


def _stream(cpu: Cpu, level: str, op: str, threads: int, count: int) -> Pairs:
    shapes = bandwidth.stream(cpu, level, op, threads)
    stem = LIKWID_OPS[op] + ("(_mem)?" if level == "DRAM" else "")
    return _likwid(cpu, shapes, stem, shapes[0].evidence["footprint_bytes"], 1, count)


def _gemm(cpu: Cpu, dtype: str, threads: int, _: int) -> Pairs:
    with our_side(fma.peak(cpu, dtype, threads), cpu) as ours:
        theirs = partial(programs.gemm_gflops, cpu, dtype, threads)
        return Pairs("OpenBLAS GEMM", "GFLOP/s", in_turns(ours, theirs, SLOW_PAIRS))


def _documented() -> tuple[int, int]:
    if (core := get_host_cpu_name()) not in DOCUMENTED:
        raise Missing(f"no documented figures for {core}: add them to DOCUMENTED in tools/peers/cpu.py")
    return DOCUMENTED[core]


def _limit(cpu: Cpu, dtype: str, threads: int, count: int) -> Pairs:
    limit = _documented()[0] * threads / (2 if dtype == "fp64" else 1)
    with our_side(fma.peak(cpu, dtype, threads), cpu, per_cycle=True) as ours:
        return Pairs("documented", "FLOP/cycle", in_turns(ours, lambda: limit, count))


def _l1_cycles(cpu: Cpu, count: int) -> Pairs:
    cycles = _documented()[1]
    with our_side(latency.chase(cpu, latency.footprint_bytes(cpu, "L1")), cpu, per_cycle=True) as ours:
        return Pairs("documented", "cycles", in_turns(ours, lambda: cycles, count))


def _chase(cpu: Cpu, level: str, count: int) -> Pairs:
    size_bytes = 1 << latency.footprint_bytes(cpu, level).bit_length() - 1  # one that lmbench measures
    programs.find("lat_mem_rd")
    with our_side(latency.chase(cpu, size_bytes), cpu) as ours:
        theirs = partial(programs.lmbench_ns, cpu, size_bytes)
        return Pairs(
            "lmbench lat_mem_rd", "ns", in_turns(ours, theirs, SLOW_PAIRS if level != "L1" else count)
        )


def _perf(cpu: Cpu, count: int) -> Pairs:
    """perf counts this very thread's cycles while it measures its clock."""
    thread = str(threading.get_native_id())
    command = programs.find("perf"), "stat", "-x,", "--no-scale", "-e", "cycles", "-t", thread, "sleep", "0.2"

    def pair() -> tuple[float, float]:
        with programs.started(*command) as perf, host.pinned(cpu.cores[0]):
            clocks = [host_clock_mhz()]
            while perf.poll() is None:
                clocks.append(host_clock_mhz())
            return statistics.fmean(clocks), programs.perf_mhz(perf.communicate()[0])

    return Pairs("perf stat", "MHz", [pair() for _ in range(count)])


def _mhz(cpu: Cpu, count: int) -> Pairs:
    def ours() -> float:
        return statistics.median(host_clock_mhz() for _ in range(200))

    with host.pinned(cpu.cores[0]):
        return Pairs("lmbench mhz", "MHz", in_turns(ours, programs.lmbench_mhz, count))


def rows() -> Iterator[Row]:
    cpu = describe_cpu()
    for threads in one_and_all(cpu):
        for dtype in ("fp32", "fp64"):
            name = f"cpu/fma/{dtype}/threads={threads}"
            yield Row(f"{name}/likwid", partial(_peakflops, cpu, dtype, threads), 0.99)
            yield Row(f"{name}/gemm", partial(_gemm, cpu, dtype, threads), 1)
            yield Row(f"{name}/limit", partial(_limit, cpu, dtype, threads), 0.99, 1.02)
    for level in (*cache_levels(cpu), "DRAM"):
        for op in LIKWID_OPS:
            for threads in one_and_all(cpu):
                name = f"cpu/bandwidth/{level}/{op}/threads={threads}"
                yield Row(name, partial(_stream, cpu, level, op, threads), 1)
    yield Row("cpu/latency/L1/documented", partial(_l1_cycles, cpu), 0.95, 1.05)
    for level in (*cache_levels(cpu)[:2], "DRAM"):
        yield Row(f"cpu/latency/{level}/lmbench", partial(_chase, cpu, level), 0.95, 1.05)
    yield Row("cpu/clock/perf", partial(_perf, cpu), 0.98, 1.02)
    yield Row("cpu/clock/lmbench", partial(_mhz, cpu), 0.98, 1.02)
