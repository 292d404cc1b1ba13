"""The CPU's cross-checks: with likwid-bench, OpenBLAS, lmbench, perf and the vendor's figures."""

import math
import re
import statistics
import threading
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from llvmlite.binding import get_host_cpu_name

from tools.peers import programs
from tools.peers.pairing import SAMPLE_S, CrossCheck, ToolMissing, ValuePairs, sampled, take_pairs
from warpmeter.benchmarks import cache_levels, one_and_all
from warpmeter.hardware import host
from warpmeter.hardware.cpu import describe_cpu
from warpmeter.hardware.devices import Cpu
from warpmeter.kernels.bandwidth import cpu as bandwidth
from warpmeter.kernels.fma import cpu as fma
from warpmeter.kernels.latency import cpu as latency
from warpmeter.measure.cpu_team import host_clock_mhz
from warpmeter.workload import KIB, CpuWorkload


class CoreFigures(NamedTuple):
    """What a vendor documents of one core."""

    fp32_flop_per_cycle: int
    l1_cycles: int  # of a load


# By LLVM's name for the core.
# znver4: AMD's Software Optimization Guide 57647, sections 2.11.1 and 2.12, as LLVM's model quotes them.
# znver5: Zen 4's two FMA pipes, widened to 512 bits (not on mobile parts). Its latency is assumed the same.
DOCUMENTED = {
    "znver4": CoreFigures(fp32_flop_per_cycle=32, l1_cycles=4),
    "znver5": CoreFigures(fp32_flop_per_cycle=64, l1_cycles=4),
}
LIKWID_OPS = {"read": "load", "write": "store", "copy": "copy", "triad": "stream"}
PEAKFLOPS_PER_ELEMENT = 30  # what likwid-bench's peakflops kernels compute
TRIALS = 3  # of each likwid-bench kernel, to find its best
SLOW_PAIRS = 6  # for a tool that takes a second or more: the fewest that give a 95% interval


def likwid_candidates(cpu: Cpu, stem: str) -> list[str]:
    """likwid-bench's kernels of that kind at the two widest widths, fused wherever there is a choice."""
    vector_widths = [width.replace("avx2", "avx") for width in cpu.widths[1:]]
    pattern = f"{stem}_({'|'.join(vector_widths[-2:])})"
    if "fma" in cpu.features or cpu.arch == "aarch64":
        pattern += "(_fma)?"
    listed = programs.likwid_kernels()
    names = [name for name in listed if re.fullmatch(pattern, name)]
    names = [name for name in names if f"{name}_fma" not in names]
    return names or [name for name in listed if re.fullmatch(stem, name)]


def _fastest_likwid_kernel(kernels: list[str], size_bytes: int, threads: int, passes: int) -> str:
    order = kernels * TRIALS
    rates: dict[str, list[float]] = {kernel: [] for kernel in kernels}
    with programs.likwid(order, size_bytes, threads, passes) as trials:
        for kernel, rate in zip(order, trials, strict=True):
            rates[kernel].append(rate)
    return max(kernels, key=lambda kernel: statistics.median(rates[kernel]))


def _beside_likwid(
    cpu: Cpu, candidates: list[CpuWorkload], count: int, *, stem: str, size_bytes: int, work_per_byte: float
) -> ValuePairs:
    """Our fastest candidate beside likwid-bench's fastest kernel of that `stem`, each running as long."""
    kernels = likwid_candidates(cpu, stem)
    threads = candidates[0].threads
    with sampled(candidates, cpu) as ours:
        passes = max(math.ceil(SAMPLE_S * ours() * 1e9 / (size_bytes * work_per_byte)), 3)
        best = _fastest_likwid_kernel(kernels, size_bytes, threads, passes)
        with programs.likwid([best] * count, size_bytes, threads, passes) as theirs:
            values = take_pairs(ours, partial(next, theirs), count)
    return ValuePairs(f"likwid {best}", candidates[0].unit, values)


def _fma_beside_likwid(cpu: Cpu, dtype: str, threads: int, count: int) -> ValuePairs:
    element_bytes = 4 if dtype == "fp32" else 8
    return _beside_likwid(
        cpu,
        fma.peak(cpu, dtype, threads),
        count,
        stem="peakflops_sp" if dtype == "fp32" else "peakflops",
        size_bytes=16 * KIB * threads,
        work_per_byte=PEAKFLOPS_PER_ELEMENT / element_bytes,
    )


def _stream_beside_likwid(cpu: Cpu, level: str, op: str, threads: int, count: int) -> ValuePairs:
    candidates = bandwidth.stream(cpu, level, op, threads)
    stem = LIKWID_OPS[op]
    if level == "DRAM":
        stem += "(_mem)?"  # its kernels with non-temporal stores
    size_bytes = candidates[0].evidence["footprint_bytes"]
    return _beside_likwid(cpu, candidates, count, stem=stem, size_bytes=size_bytes, work_per_byte=1)


def _fma_beside_gemm(cpu: Cpu, dtype: str, threads: int, _: int) -> ValuePairs:
    theirs = partial(programs.gemm_gflops, cpu, dtype, threads)
    with sampled(fma.peak(cpu, dtype, threads), cpu) as ours:
        return ValuePairs("OpenBLAS GEMM", "GFLOP/s", take_pairs(ours, theirs, SLOW_PAIRS))


def _documented() -> CoreFigures:
    """The vendor's figures for this machine's core."""
    core = get_host_cpu_name()
    if core not in DOCUMENTED:
        raise ToolMissing(f"no documented figures for {core}: add them to DOCUMENTED in tools/peers/cpu.py")
    return DOCUMENTED[core]


def _fma_beside_documented(cpu: Cpu, dtype: str, threads: int, count: int) -> ValuePairs:
    fp32_peak = _documented().fp32_flop_per_cycle * threads
    peak = fp32_peak / 2 if dtype == "fp64" else fp32_peak
    with sampled(fma.peak(cpu, dtype, threads), cpu, per_cycle=True) as ours:
        return ValuePairs("documented", "FLOP/cycle", take_pairs(ours, lambda: peak, count))


def _l1_beside_documented(cpu: Cpu, count: int) -> ValuePairs:
    cycles = _documented().l1_cycles
    chase = latency.chase(cpu, latency.footprint_bytes(cpu, "L1"))
    with sampled([chase], cpu, per_cycle=True) as ours:
        return ValuePairs("documented", "cycles", take_pairs(ours, lambda: cycles, count))


def _latency_beside_lmbench(cpu: Cpu, level: str, count: int) -> ValuePairs:
    programs.find("lat_mem_rd")  # so that nothing is set up in vain
    size_bytes = 2 ** int(math.log2(latency.footprint_bytes(cpu, level)))  # a size that lmbench measures
    if level != "L1":
        count = SLOW_PAIRS
    theirs = partial(programs.lmbench_ns, cpu, size_bytes)
    with sampled([latency.chase(cpu, size_bytes)], cpu) as ours:
        return ValuePairs("lmbench lat_mem_rd", "ns", take_pairs(ours, theirs, count))


def _clock_beside_perf(cpu: Cpu, count: int) -> ValuePairs:
    """Have perf count this very thread's cycles while the thread measures its own clock."""
    thread = str(threading.get_native_id())
    command = programs.find("perf"), "stat", "-x,", "--no-scale", "-e", "cycles", "-t", thread, "sleep", "0.2"

    def take_pair() -> tuple[float, float]:
        with programs.started(*command) as perf, host.pinned(cpu.cores[0]):
            clocks_mhz = [host_clock_mhz()]
            while perf.poll() is None:
                clocks_mhz.append(host_clock_mhz())
            return statistics.fmean(clocks_mhz), programs.perf_mhz(perf.communicate()[0])

    return ValuePairs("perf stat", "MHz", [take_pair() for _ in range(count)])


def _clock_beside_lmbench(cpu: Cpu, count: int) -> ValuePairs:
    def ours() -> float:
        return statistics.median(host_clock_mhz() for _ in range(200))

    with host.pinned(cpu.cores[0]):
        return ValuePairs("lmbench mhz", "MHz", take_pairs(ours, programs.lmbench_mhz, count))


def _fma_checks(cpu: Cpu, dtype: str, threads: int) -> Iterator[CrossCheck]:
    name = f"cpu/fma/{dtype}/threads={threads}"
    yield CrossCheck(f"{name}/likwid", partial(_fma_beside_likwid, cpu, dtype, threads), min_ratio=0.99)
    yield CrossCheck(f"{name}/gemm", partial(_fma_beside_gemm, cpu, dtype, threads), min_ratio=1)
    measure = partial(_fma_beside_documented, cpu, dtype, threads)
    yield CrossCheck(f"{name}/limit", measure, min_ratio=0.99, max_ratio=1.02)


def cross_checks() -> Iterator[CrossCheck]:
    """Every cross-check of this machine's CPU: its arithmetic, bandwidth, latency and clock."""
    cpu = describe_cpu()
    for threads in one_and_all(cpu):
        for dtype in ("fp32", "fp64"):
            yield from _fma_checks(cpu, dtype, threads)
    for level in (*cache_levels(cpu), "DRAM"):
        for op in LIKWID_OPS:
            for threads in one_and_all(cpu):
                measure = partial(_stream_beside_likwid, cpu, level, op, threads)
                yield CrossCheck(f"cpu/bandwidth/{level}/{op}/threads={threads}", measure, min_ratio=1)
    measure = partial(_l1_beside_documented, cpu)
    yield CrossCheck("cpu/latency/L1/documented", measure, min_ratio=0.95, max_ratio=1.05)
    for level in (*cache_levels(cpu)[:2], "DRAM"):
        measure = partial(_latency_beside_lmbench, cpu, level)
        yield CrossCheck(f"cpu/latency/{level}/lmbench", measure, min_ratio=0.95, max_ratio=1.05)
    yield CrossCheck("cpu/clock/perf", partial(_clock_beside_perf, cpu), min_ratio=0.98, max_ratio=1.02)
    yield CrossCheck("cpu/clock/lmbench", partial(_clock_beside_lmbench, cpu), min_ratio=0.98, max_ratio=1.02)
