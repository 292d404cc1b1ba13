"""A pointer chase while other cores read DRAM, and one that is spread over more and more pages."""

import ctypes
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from warpmeter.hardware.devices import Cpu
from warpmeter.kernels._cpu import footprints, memory
from warpmeter.kernels._cpu.abi import Memory, Words
from warpmeter.kernels._cpu.audit import CpuClaim
from warpmeter.kernels._cpu.kernel import Array, CpuKernel, Function, Simd
from warpmeter.kernels._cpu.memory import LINE_BYTES
from warpmeter.kernels._cpu.pool import ROW
from warpmeter.kernels._cpu.target import CpuTarget
from warpmeter.kernels.latency import cpu as latency
from warpmeter.workload import KIB, CpuWorkload, NativeCall, expect

BLOCK_WORDS = 4 * KIB  # what a reader reads before it looks whether the chase has ended
UNROLL = 4

# The places in a thread's own row of words.
CALLS = 0  # how many calls it has finished
BLOCKS = 1  # how many blocks a reader has read
SIZE = 2  # the words in a reader's buffer
CHASE = 3  # the address of the leader's chase kernel, whose two arguments follow
HEADS = 4
DONE = 5


def _lead(simd: Simd) -> Function:
    """Run the chase, and then tell the readers that it has ended."""

    def run(iterations: int, own: Words) -> None:
        simd.call(own[CHASE], iterations, own[HEADS], own[DONE])
        simd.release(own, CALLS, own[CALLS] + 1)

    return run


def _load(simd: Simd, lanes: int) -> Function:
    """Read blocks of DRAM until the leader has finished this call."""
    block = simd.Pack("int32", lanes, UNROLL)

    def run(iterations: int, leader: Words, own: Words, data: Memory, sums: Memory) -> None:
        total = simd.load(block, sums, 0)
        blocks = own[BLOCKS]
        size = own[SIZE]
        this_call = own[CALLS] + 1
        at = blocks * BLOCK_WORDS % size
        while True:
            for i in range(at, at + BLOCK_WORDS, lanes * UNROLL):
                total = simd.add(total, simd.load(block, data, i))
            blocks = blocks + 1
            at = simd.advance(at, BLOCK_WORDS, size)
            if simd.acquire(leader, CALLS) >= this_call:
                break
        simd.store(sums, 0, total)
        own[CALLS] = this_call
        own[BLOCKS] = blocks

    return run


def _kernels(target: CpuTarget) -> tuple[CpuKernel, CpuKernel]:
    """The leader's kernel and the readers'."""
    lanes = target.lanes("int32")
    claim = CpuClaim(loaded_bytes=4 * lanes * UNROLL, stored_bytes=0)
    return CpuKernel(target, _lead, {}, []), CpuKernel(target, _load, {"lanes": lanes}, [claim])


def under_load(cpu: Cpu, loaders: int) -> CpuWorkload:
    """A chase through DRAM on one core, while `loaders` others read DRAM.

    They read until the chase has ended, and count what they read.
    """
    chase = latency.level(cpu, "DRAM")
    lead, load = _kernels(CpuTarget.of(cpu))
    readers = max(loaders, 1)
    share_words = footprints.affordable(footprints.beyond_cache_bytes(cpu, readers)) // 4 // readers
    reader_words = max(share_words // BLOCK_WORDS, 1) * BLOCK_WORDS
    own = memory.allocate((1 + loaders) * ROW, np.int64).reshape(-1, ROW)
    sums = np.zeros((1 + loaders, load.config["lanes"] * UNROLL), np.uint32)
    evidence = {**chase.evidence, "audit": [*chase.evidence["audit"], *load.audit()]}
    iterations_done: list[Array] = []

    def bind(index: int) -> NativeCall:
        if index:
            own[index, SIZE] = reader_words
            data = memory.allocate(reader_words, np.uint32)
            data.fill(1)  # so that a sum counts its words
            return load.bound(own[0], own[index], data, sums[index])
        call = chase.bind(0)
        own[0, CHASE : DONE + 1] = call.address, *call.arguments
        iterations_done[:] = [np.ctypeslib.as_array(ctypes.c_int64.from_address(call.arguments[-1]))]
        return lead.bound(own[0], keep=call)

    def check() -> None:
        assert chase.check
        chase.check()
        words = own[1:, BLOCKS] * BLOCK_WORDS
        counted = sums[1:].sum(axis=1, dtype=np.uint32)
        expect("the words that the other cores read", counted, words % (1 << 32))
        evidence["bytes_per_load"] = float(4 * words.sum() / (iterations_done[0] * chase.work_per_iteration))

    return replace(chase, threads=1 + loaders, bind=bind, check=check, evidence=evidence)


def spread_out(cpu: Cpu, span_bytes: int) -> CpuWorkload:
    """A chase of lines that are spread over `span_bytes` of ordinary pages, to show the TLB.

    Their number is always the same, and they fill at most half of L2. A full L2 would lose lines as they
    spread, which reads like TLB misses.
    """
    footprint_bytes = 512 * KIB
    if len(cpu.cache_bytes) > 1:
        footprint_bytes = min(footprint_bytes, cpu.cache_bytes[1] // 2)
    count = footprint_bytes // LINE_BYTES
    kernel = latency.chase_kernel(CpuTarget.of(cpu), chases=1)
    loads = kernel.config["hops"]

    # The span is cut into equal slots, and each node is a random line of its slot.
    random = np.random.default_rng(0)
    nodes = memory.allocate(span_bytes // 8, np.int64, huge=False)
    slot_lines = span_bytes // LINE_BYTES // count
    lines = random.permutation(count) * slot_lines + random.integers(slot_lines, size=count)
    words = lines * LINE_BYTES // 8
    addresses = nodes.ctypes.data + 8 * words
    nodes[words] = np.roll(addresses, -1)
    head = addresses[:1].copy()
    iterations_done = np.zeros(1, np.int64)

    def check_position(iterations: int) -> None:
        expect("where the chase stands", head, addresses[iterations * loads % count])

    def verify() -> None:
        before = int(iterations_done[0])
        kernel.run(3, head, iterations_done)
        check_position(before + 3)

    return CpuWorkload(
        unit="ns",
        work_per_iteration=loads,
        verify=verify,
        check=lambda: check_position(iterations_done[0]),
        evidence=kernel.evidence(footprint_bytes=count * LINE_BYTES, page_bytes=memory.page_bytes(nodes)),
        warm_iterations=count // loads,
        threads=1,
        bind=lambda _: kernel.bound(head, iterations_done, keep=nodes),
    )


def kernels(target: CpuTarget) -> Iterator[CpuKernel]:
    yield from _kernels(target)
