"""A pointer chase while other cores read DRAM, and one that is spread over more and more pages."""

import ctypes
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from warpmeter.hardware.devices import Cpu
from warpmeter.kernels._cpu import memory
from warpmeter.kernels._cpu.abi import Memory, Words
from warpmeter.kernels._cpu.audit import CpuClaim
from warpmeter.kernels._cpu.kernel import Array, CpuKernel, Function, Simd
from warpmeter.kernels._cpu.memory import LINE_BYTES
from warpmeter.kernels._cpu.pool import ROW
from warpmeter.kernels._cpu.target import Target
from warpmeter.kernels.latency import cpu as latency
from warpmeter.workload import KIB, CpuWorkload, NativeCall, expect

BLOCK_WORDS, UNROLL = 4 * KIB, 4
TURNS, BLOCKS, SIZE, CHASE, HEADS, DONE = range(6)  # a thread's own words


def _lead(simd: Simd) -> Function:
    def run(iterations: int, own: Words) -> None:
        simd.call(own[CHASE], iterations, own[HEADS], own[DONE])
        simd.release(own, TURNS, own[TURNS] + 1)

    return run


def _load(simd: Simd, lanes: int) -> Function:
    block = simd.Pack("int32", lanes, UNROLL)

    def run(iterations: int, leader: Words, own: Words, data: Memory, sums: Memory) -> None:
        total, blocks, size = simd.load(block, sums, 0), own[BLOCKS], own[SIZE]
        turn, at = own[TURNS] + 1, blocks * BLOCK_WORDS % size
        while True:
            for i in range(at, at + BLOCK_WORDS, lanes * UNROLL):
                total = simd.add(total, simd.load(block, data, i))
            blocks, at = blocks + 1, simd.advance(at, BLOCK_WORDS, size)
            if simd.acquire(leader, TURNS) >= turn:
                break
        simd.store(sums, 0, total)
        own[TURNS], own[BLOCKS] = turn, blocks

    return run


def _kernels(target: Target) -> tuple[CpuKernel, CpuKernel]:
    lanes = target.lanes("int32")
    claim = CpuClaim(loaded_bytes=4 * lanes * UNROLL, stored_bytes=0)
    return CpuKernel(target, _lead, {}, []), CpuKernel(target, _load, {"lanes": lanes}, [claim])


def under_load(cpu: Cpu, loaders: int) -> CpuWorkload:
    """The others read until the first thread has ended its chase, and count what they read."""
    chase, (lead, load) = latency.level(cpu, "DRAM"), _kernels(Target.of(cpu))
    size = memory.affordable(memory.beyond_cache_bytes(cpu, max(loaders, 1))) // 4 // max(loaders, 1)
    own = memory.allocate((1 + loaders) * ROW, np.int64).reshape(-1, ROW)
    sums = np.zeros((1 + loaders, load.config["lanes"] * UNROLL), np.uint32)
    evidence = {**chase.evidence, "audit": [*chase.evidence["audit"], *load.audit()]}
    done: list[Array] = []

    def bind(index: int) -> NativeCall:
        if index:
            own[index, SIZE] = words = max(size // BLOCK_WORDS, 1) * BLOCK_WORDS
            (data := memory.allocate(words, np.uint32)).fill(1)
            return load.bound(own[0], own[index], data, sums[index])
        call = chase.bind(0)
        own[0, CHASE : DONE + 1] = call.address, *call.arguments
        done[:] = [np.ctypeslib.as_array(ctypes.c_int64.from_address(call.arguments[-1]))]
        return lead.bound(own[0], keep=call)

    def check() -> None:
        assert chase.check
        chase.check()
        words = own[1:, BLOCKS] * BLOCK_WORDS
        expect(
            "the words that the other cores read", sums[1:].sum(axis=1, dtype=np.uint32), words % (1 << 32)
        )
        evidence["bytes_per_load"] = float(4 * words.sum() / (done[0] * chase.work_per_iteration))

    return replace(chase, threads=1 + loaders, bind=bind, check=check, evidence=evidence)


def spread_out(cpu: Cpu, span_bytes: int) -> CpuWorkload:
    """Always the same number of lines. Only the ordinary pages under them grow.

    They fill at most half of L2. A full L2 would lose lines as they spread, which reads like TLB misses.
    """
    count = min([512 * KIB, *(l2_bytes // 2 for l2_bytes in cpu.cache_bytes[1:2])]) // LINE_BYTES
    kernel, random = latency.chase_kernel(Target.of(cpu), 1), np.random.default_rng(0)
    nodes, slot = (
        memory.allocate(span_bytes // 8, np.int64, huge=False),
        span_bytes // LINE_BYTES // count,
    )
    words = (random.permutation(count) * slot + random.integers(slot, size=count)) * LINE_BYTES // 8
    addresses, done = nodes.ctypes.data + 8 * words, np.zeros(1, np.int64)
    nodes[words], head, loads = np.roll(addresses, -1), addresses[:1].copy(), kernel.config["hops"]

    def check(iterations: int = 0) -> None:
        expect("where the chase stands", head, addresses[(iterations or done[0]) * loads % count])

    def verify() -> None:
        before = int(done[0])
        kernel.run(3, head, done)
        check(before + 3)

    return CpuWorkload(
        unit="ns",
        work_per_iteration=loads,
        verify=verify,
        check=check,
        evidence=kernel.evidence(footprint_bytes=count * LINE_BYTES, page_bytes=memory.page_bytes(nodes)),
        warm_iterations=count // loads,
        threads=1,
        bind=lambda _: kernel.bound(head, done, keep=nodes),
    )


def kernels(target: Target) -> Iterator[CpuKernel]:
    yield from _kernels(target)
