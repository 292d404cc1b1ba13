"""Streaming through each level of a CPU's memory, and the roofline. A byte read or written counts once."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from warpmeter.hardware.devices import Cpu
from warpmeter.kernels._cpu import footprints, memory
from warpmeter.kernels._cpu.abi import Memory, Words
from warpmeter.kernels._cpu.audit import CpuClaim
from warpmeter.kernels._cpu.kernel import Array, CpuKernel, Function, Simd
from warpmeter.kernels._cpu.sweep import AT, EXTRA, SIZE, VERIFIED_STEPS, ArraySweep, checked_positions
from warpmeter.kernels._cpu.target import REGISTER_BYTES, CpuTarget
from warpmeter.workload import KIB, CpuWorkload, expect

ARRAYS = {"read": 1, "write": 1, "copy": 2, "triad": 3}  # how many each operation streams
SCALE = 2  # of the triad: exact, so that a fused and an unfused FMA agree


def _read(simd: Simd, lanes: int, unroll: int, ahead: int) -> Function:
    """Add up the source, `unroll` registers per iteration, and prefetch `ahead` elements further on."""
    block = simd.Pack("int32", lanes, unroll)
    step = lanes * unroll

    def run(iterations: int, cursor: Words, source: Memory, sums: Memory) -> None:
        at = cursor[AT]
        size = cursor[SIZE]
        total = simd.load(block, sums, 0)
        for _ in range(iterations):
            if ahead:
                simd.prefetch(block, source, at + ahead)
            total = simd.add(total, simd.load(block, source, at))
            at = simd.advance(at, step, size)
        simd.store(sums, 0, total)
        cursor[AT] = at

    return run


def _move(simd: Simd, op: str, lanes: int, unroll: int, ahead: int, past_cache: bool) -> Function:
    """Store a value, or copy b, or store `b * SCALE + c`."""
    block = simd.Pack("fp32", lanes, unroll)
    step = lanes * unroll
    sources = ARRAYS[op] - 1
    store = simd.store_past_cache if past_cache else simd.store

    def run(iterations: int, cursor: Words, b: Memory, c: Memory, out: Memory) -> None:
        at = cursor[AT]
        size = cursor[SIZE]
        x = simd.load(block, b, 0)
        for _ in range(iterations):
            if sources > 0:
                if ahead:
                    simd.prefetch(block, b, at + ahead)
                x = simd.load(block, b, at)
            if sources > 1:
                if ahead:
                    simd.prefetch(block, c, at + ahead)
                x = simd.multiply_add(x, simd.constant(block, SCALE), simd.load(block, c, at), 1)
            store(out, at, x)
            at = simd.advance(at, step, size)
        cursor[AT] = at

    return run


def _roofline(simd: Simd, lanes: int, chains: int, ahead: int, accumulate: bool) -> Function:
    """Take each loaded register through one FMA, and through as many more as the cursor's EXTRA says."""
    state = simd.Pack("fp32", lanes, chains)
    operand = simd.Pack("fp32", lanes)
    step = lanes * chains
    multiply_add = simd.accumulate if accumulate else simd.multiply_add

    def run(iterations: int, cursor: Words, source: Memory, operands: Memory, ends: Memory) -> None:
        at = cursor[AT]
        size = cursor[SIZE]
        extra_steps = cursor[EXTRA]
        a = simd.load(operand, operands, 0)
        b = simd.load(operand, operands, lanes)
        x = simd.load(state, ends, 0)
        for _ in range(iterations):
            simd.prefetch(state, source, at + ahead)  # or no load is in flight during the arithmetic
            x = multiply_add(x, a, simd.load(state, source, at), 1)
            for _ in range(extra_steps):
                x = multiply_add(x, a, b, 1)
            at = simd.advance(at, step, size)
        simd.store(ends, 0, x)
        cursor[AT] = at

    return run


class CpuStreamConfig(NamedTuple):
    """One way to run a stream."""

    width: str
    unroll: int  # registers per iteration
    ahead_bytes: int = 0  # how far ahead to prefetch
    past_cache: bool = False  # whether stores are non-temporal


def stream_kernel(target: CpuTarget, op: str, config: CpuStreamConfig) -> CpuKernel:
    lanes = target.lanes("int32" if op == "read" else "fp32", config.width)
    common: dict[str, Any] = {"lanes": lanes, "unroll": config.unroll, "ahead": config.ahead_bytes // 4}
    block_bytes = 4 * lanes * config.unroll
    if op == "read":
        return CpuKernel(target, _read, common, [CpuClaim(loaded_bytes=block_bytes, stored_bytes=0)])
    claim = CpuClaim(
        loaded_bytes=block_bytes * (ARRAYS[op] - 1), stored_bytes=block_bytes, past_cache=config.past_cache
    )
    return CpuKernel(target, _move, {"op": op, **common, "past_cache": config.past_cache}, [claim])


def _widths(target: CpuTarget) -> tuple[str, str]:
    """A narrow and a wide vector width to try. They differ only with AVX-512."""
    wide = target.widths[-1]
    narrow = "avx2" if wide == "avx512" else wide
    return narrow, wide


def _registers_per_line(width: str) -> int:
    return memory.LINE_BYTES // REGISTER_BYTES[width]


def _cache_configs(target: CpuTarget, op: str) -> list[CpuStreamConfig]:
    narrow, wide = _widths(target)
    if op != "read":
        return [
            CpuStreamConfig(wide, unroll=8),
            CpuStreamConfig(wide, unroll=4),
            CpuStreamConfig(narrow, unroll=4),
        ]
    return [
        # Stepping to the next block takes three or four cycles, so narrow registers need a longer block.
        CpuStreamConfig(wide, unroll=8 if wide == "avx512" else 12),
        CpuStreamConfig(wide, unroll=4),
        CpuStreamConfig(narrow, unroll=target.registers // 2),
        CpuStreamConfig(wide, unroll=8, ahead_bytes=512),  # Zen 5's L3 gives a tenth more with the prefetch
    ]


def _dram_configs(target: CpuTarget, op: str) -> list[CpuStreamConfig]:
    narrow, wide = _widths(target)
    if op == "read":
        return [
            CpuStreamConfig(narrow, unroll=2 * _registers_per_line(narrow)),
            CpuStreamConfig(wide, unroll=4, ahead_bytes=2 * KIB),
        ]
    if op == "write":
        return [CpuStreamConfig(wide, unroll=4, past_cache=True), CpuStreamConfig(wide, unroll=4)]
    return [
        CpuStreamConfig(narrow, unroll=_registers_per_line(narrow), past_cache=True),
        CpuStreamConfig(wide, unroll=_registers_per_line(wide), past_cache=True),
        CpuStreamConfig(wide, unroll=4, ahead_bytes=KIB, past_cache=True),
        CpuStreamConfig(wide, unroll=4),
    ]


def _candidates(target: CpuTarget, op: str, dram: bool) -> list[CpuKernel]:
    """The kernels to try for one operation. Which is fastest differs between processors."""
    configs = _dram_configs(target, op) if dram else _cache_configs(target, op)
    return [stream_kernel(target, op, config) for config in dict.fromkeys(configs)]


def _footprint(cpu: Cpu, level: str, threads: int) -> tuple[int, dict[str, Any]]:
    """Each thread's bytes for a level, and the evidence about them. Only DRAM's may shrink."""
    if level == "DRAM":
        wanted_bytes = footprints.beyond_cache_bytes(cpu, threads)
        size_bytes = footprints.affordable(wanted_bytes, least_bytes=wanted_bytes // 2)
    else:
        wanted_bytes = footprints.inside_cache_bytes(cpu, level, threads) * threads
        size_bytes = footprints.affordable(wanted_bytes)
    return size_bytes // threads, footprints.evidence(
        cpu, threads, size_bytes, shrunk=size_bytes < wanted_bytes
    )


def stream(cpu: Cpu, level: str, op: str, threads: int) -> list[CpuWorkload]:
    """The candidates for a read, write, copy or triad in one level, such as "L2" or "DRAM"."""
    candidates = _candidates(CpuTarget.of(cpu), op, dram=level == "DRAM")
    size_bytes, evidence = _footprint(cpu, level, threads)
    return _streams(candidates, op, threads=threads, size_bytes=size_bytes, evidence=evidence)


def read(cpu: Cpu, size_bytes: int) -> CpuWorkload:
    """One core reading a buffer of this size. The kernel is the same at every size."""
    evidence = footprints.evidence(cpu, threads=1, size_bytes=footprints.affordable(size_bytes))
    kernel = _candidates(CpuTarget.of(cpu), "read", dram=False)[0]
    return _streams([kernel], "read", threads=1, size_bytes=size_bytes, evidence=evidence)[0]


def _step(kernel: CpuKernel) -> int:
    """The elements that a stream's kernel takes per iteration."""
    return int(kernel.config["lanes"] * kernel.config["unroll"])


def _verify_read(sweep: ArraySweep) -> None:
    """Check that the sums are those of just the blocks that the iterations reach."""
    for iterations in (2, VERIFIED_STEPS + 1):
        source, sums = sweep.arrays(VERIFIED_STEPS * sweep.step, 0)
        sweep.run(iterations, [source, sums])
        blocks = source.view(np.int32).reshape(-1, sweep.step)[np.arange(iterations) % VERIFIED_STEPS]
        expect(f"the sums of {iterations} iterations", sums, blocks.sum(axis=0, dtype=np.int32))


def _streams(
    candidates: list[CpuKernel], op: str, threads: int, size_bytes: int, evidence: dict[str, Any]
) -> list[CpuWorkload]:
    """A workload for each of the candidates, in which every thread streams through `size_bytes`."""
    common_step = math.lcm(*map(_step, candidates))
    elements = max(size_bytes // 4 // ARRAYS[op] // common_step, 1) * common_step

    @cache
    def buffers(size: int, thread: int) -> list[Array]:
        """A thread's inputs, and then its output if it has one. The candidates share them."""
        if op == "read":
            return [memory.noise(size, np.float32)]
        inputs = [memory.noise(size, np.float32, seed) for seed in range(ARRAYS[op] - 1)]
        return [*inputs, memory.allocate(size, np.float32)]

    def model(where: Array, b: Array, c: Array, out: Array) -> tuple[Array, Array]:
        if op == "triad":
            return out[where], b[where] * SCALE + c[where]
        return out[where], b[where % len(b)]  # a write repeats one block

    def workload(kernel: CpuKernel) -> CpuWorkload:
        step = _step(kernel)

        def arrays(size: int, thread: int) -> list[Array]:
            if op == "read":
                return [*buffers(size, thread), memory.allocate(step, np.int32)]
            *inputs, out = buffers(size, thread)
            if op == "write":
                inputs = [memory.noise(step, np.float32)]
            # Poisoning all of it would take a pass through DRAM for each candidate.
            out[checked_positions(size)] = np.nan
            return [inputs[0], inputs[-1], out]

        sweep = ArraySweep(kernel, step, arrays)
        return sweep.workload(
            unit="GB/s",
            work_per_element=4 * ARRAYS[op],
            elements=elements,
            threads=threads,
            evidence=evidence,
            model=_reduction_model if op == "read" else model,
            verify=partial(_verify_read, sweep) if op == "read" else None,
        )

    return [workload(kernel) for kernel in candidates]


def _reduction_model(_: Array, *arrays: Array) -> tuple[Array, Array]:
    """The model of a reduction, whose iterations are not counted: its sums are finite, and differ."""
    sums = arrays[-1]
    return np.array([np.isfinite(sums).all(), sums.min() < sums.max()]), np.array(True)


def _roofline_kernel(target: CpuTarget) -> CpuKernel:
    lanes = target.lanes("fp32")
    chains = 12
    config = {"lanes": lanes, "chains": chains, "ahead": KIB, "accumulate": target.accumulates}
    loading_loop = CpuClaim(operations={"FMA": chains}, lanes=lanes, loaded_bytes=4 * lanes * chains)
    inner_loop = CpuClaim(operations={"FMA": chains}, lanes=lanes, loaded_bytes=0)
    return CpuKernel(target, _roofline, config, [loading_loop, inner_loop])


def roofline(cpu: Cpu, flop_per_byte: float, threads: int) -> CpuWorkload:
    """Reading DRAM, with that much arithmetic on each byte."""
    kernel = _roofline_kernel(CpuTarget.of(cpu))
    lanes = kernel.config["lanes"]
    step = kernel.config["lanes"] * kernel.config["chains"]
    fmas_per_element = round(2 * flop_per_byte)  # an FMA is 2 FLOP, and an element 4 bytes
    size_bytes, evidence = _footprint(cpu, "DRAM", threads)

    def arrays(size: int, thread: int) -> list[Array]:
        operands = np.repeat(np.array([-0.999, 0.7], np.float32), lanes)
        return [memory.noise(size, np.float32, thread), operands, memory.noise(step, np.float32)]

    def verify() -> None:
        source = np.arange(VERIFIED_STEPS * step, dtype=np.float32).reshape(-1, step)
        for iterations in (2, VERIFIED_STEPS + 1):
            ends = np.zeros(step, np.float32)
            sweep.run(iterations, [source, np.ones(2 * lanes, np.float32), ends])
            loaded = source[np.arange(iterations) % VERIFIED_STEPS].sum(axis=0)
            wanted = loaded + iterations * (fmas_per_element - 1)
            expect(f"chains that count {iterations} iterations", ends, wanted)

    sweep = ArraySweep(kernel, step, arrays, extra=fmas_per_element - 1)
    workload = sweep.workload(
        unit="GFLOP/s",
        work_per_element=2 * fmas_per_element,
        elements=size_bytes // 4,
        threads=threads,
        evidence=evidence,
        model=_reduction_model,
        verify=verify,
    )
    # Filling leaves the start of the buffer out of the caches, and a whole pass can take seconds.
    whole_pass = workload.warm_iterations
    return replace(workload, warm_iterations=min(whole_pass, whole_pass * 4 // fmas_per_element))


def kernels(target: CpuTarget) -> Iterator[CpuKernel]:
    for op in ARRAYS:
        for dram in (False, True):
            yield from _candidates(target, op, dram)
    yield _roofline_kernel(target)
