"""Everyday array code on every core: map, reduce, gather and scatter."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from warpmeter.hardware.devices import Cpu
from warpmeter.kernels._cpu import footprints, memory
from warpmeter.kernels._cpu.abi import Ints, Memory, Words
from warpmeter.kernels._cpu.audit import CpuClaim
from warpmeter.kernels._cpu.kernel import Array, CpuKernel, Function, Simd
from warpmeter.kernels._cpu.sweep import AT, SIZE, STEP, VERIFIED_STEPS, ArraySweep
from warpmeter.kernels._cpu.target import CpuTarget
from warpmeter.workload import CpuWorkload, expect

PER_ITERATION = 1024  # elements
UNROLL = 4


def _fused(simd: Simd, lanes: int) -> Function:
    """Compute `x * 10 + 10 > 0` as a byte mask, in one loop."""
    floats = simd.Pack("fp32", lanes, UNROLL)
    flags = simd.Pack("uint8", lanes, UNROLL)

    def run(iterations: int, cursor: Words, x: Memory, mask: Memory) -> None:
        at = cursor[AT]
        step = cursor[STEP]
        size = cursor[SIZE]
        zero = simd.constant(floats, 0)
        ten = simd.constant(floats, 10)
        for _ in range(iterations):
            for i in range(at, at + step, lanes * UNROLL):
                y = simd.add(simd.multiply(simd.load(floats, x, i), ten), ten)
                simd.store(mask, i, simd.above(y, zero, flags))
            at = simd.advance(at, step, size)
        cursor[AT] = at

    return run


def _passes(simd: Simd, lanes: int) -> Function:
    """Compute `x * 10 + 10 > 0` as a byte mask, in four loops with two temporary arrays."""
    floats = simd.Pack("fp32", lanes, UNROLL)
    ints = floats.but("int32")
    flags = floats.but("uint8")
    block = lanes * UNROLL

    def run(iterations: int, cursor: Words, x: Memory, one: Memory, other: Memory, mask: Memory) -> None:
        at = cursor[AT]
        step = cursor[STEP]
        size = cursor[SIZE]
        zero = simd.constant(floats, 0)
        ten = simd.constant(floats, 10)
        for _ in range(iterations):
            for i in range(at, at + step, block):
                simd.store(one, i, simd.multiply(simd.load(floats, x, i), ten))
            for i in range(at, at + step, block):
                simd.store(other, i, simd.add(simd.load(floats, one, i), ten))
            for i in range(at, at + step, block):
                simd.store(one, i, simd.above(simd.load(floats, other, i), zero, ints))
            for i in range(at, at + step, block):
                simd.store(mask, i, simd.convert(simd.load(ints, one, i), flags))
            at = simd.advance(at, step, size)
        cursor[AT] = at

    return run


def _any(simd: Simd, lanes: int) -> Function:
    """OR all the bytes of a mask together, with no early exit."""
    words = simd.Pack("int32", lanes, UNROLL)  # each lane holds four bytes of the mask

    def run(iterations: int, cursor: Words, mask: Memory, found: Memory) -> None:
        at = cursor[AT]
        step = cursor[STEP]
        size = cursor[SIZE]
        seen = simd.load(words, found, 0)
        for _ in range(iterations):
            for i in range(at // 4, (at + step) // 4, lanes * UNROLL):
                seen = simd.either(seen, simd.load(words, mask, i))
            at = simd.advance(at, step, size)
        simd.store(found, 0, seen)
        cursor[AT] = at

    return run


def _permute(simd: Simd, direction: str) -> Function:
    """Gather or scatter. It is scalar on purpose: even a vector gather makes a load for each element."""
    gather = direction == "gather"

    def run(iterations: int, cursor: Words, index: Ints, x: Ints, out: Ints) -> None:
        at = cursor[AT]
        step = cursor[STEP]
        size = cursor[SIZE]
        for _ in range(iterations):
            for i in range(at, at + step):
                if gather:
                    out[i] = x[index[i]]
                else:
                    out[index[i]] = x[i]
            at = simd.advance(at, step, size)
        cursor[AT] = at

    return run


def _kernel(target: CpuTarget, name: str) -> CpuKernel:
    lanes = target.lanes("int32")
    block = lanes * UNROLL

    def loop(stored_bytes: int, **operations: int) -> CpuClaim:
        """The claim of a loop that loads one block of floats per iteration."""
        return CpuClaim(operations=operations, lanes=lanes, loaded_bytes=4 * block, stored_bytes=stored_bytes)

    if name == "fused":
        return CpuKernel(target, _fused, {"lanes": lanes}, [loop(block, multiply=UNROLL, add=UNROLL)])
    if name == "passes":
        narrow = CpuClaim(stored_bytes=block)  # which may load a register's upper half a second time
        claims = [loop(4 * block, multiply=UNROLL), loop(4 * block, add=UNROLL), loop(4 * block), narrow]
        return CpuKernel(target, _passes, {"lanes": lanes}, claims)
    if name == "any":
        claim = CpuClaim(
            operations={"or": UNROLL}, dtype="int32", lanes=lanes, loaded_bytes=4 * block, branches=0
        )
        return CpuKernel(target, _any, {"lanes": lanes}, [claim])
    claim = CpuClaim(loaded_bytes=8, stored_bytes=4, dependent_loads=2 if name == "gather" else 1, branches=0)
    return CpuKernel(target, _permute, {"direction": name}, [claim])


def _footprint(cpu: Cpu, threads: int, element_bytes: int, streamed_bytes: int) -> tuple[int, dict[str, Any]]:
    """The elements over all threads, and the evidence about them.

    An element takes `element_bytes` in all arrays together. Only `streamed_bytes` of those are touched
    between two uses of one line, and they alone must be enough to leave the caches.
    """
    wanted_bytes = round(footprints.beyond_cache_bytes(cpu, threads) / streamed_bytes * element_bytes)
    size_bytes = footprints.affordable(wanted_bytes, least_bytes=wanted_bytes // 16)
    evidence = footprints.evidence(cpu, threads, size_bytes, shrunk=size_bytes < wanted_bytes)
    return size_bytes // element_bytes, evidence


def threshold(cpu: Cpu, form: str, threads: int) -> CpuWorkload:
    """`x * 10 + 10 > 0` to a byte mask: "fused" in one loop, or in four "passes"."""
    if form == "passes":
        temporaries = 2
        elements, evidence = _footprint(cpu, threads, element_bytes=13, streamed_bytes=8)
    else:
        temporaries = 0
        elements, evidence = _footprint(cpu, threads, element_bytes=5, streamed_bytes=5)

    def arrays(size: int, thread: int) -> list[Array]:
        between = [memory.allocate(size, np.float32) for _ in range(temporaries)]
        return [memory.noise(size, np.float32, thread), *between, memory.poisoned(size, np.uint8)]

    def model(where: Array, x: Array, *outputs: Array) -> tuple[Array, Array]:
        return outputs[-1][where], x[where] * 10 + 10 > 0

    small = ArraySweep(_kernel(CpuTarget.of(cpu), form), PER_ITERATION, arrays)
    timed = small
    if temporaries:
        # Each pass goes over a thread's whole part. Shorter ones would find their temporaries in the cache.
        timed = replace(small, step=elements // threads // PER_ITERATION * PER_ITERATION)
    return timed.workload(
        unit="GOP/s",
        work_per_element=1,
        elements=elements // threads,
        threads=threads,
        evidence=evidence,
        model=model,
        verify=lambda: small.verify(model),
    )


def any_set(cpu: Cpu, threads: int) -> CpuWorkload:
    """The logical OR of a byte mask."""
    kernel = _kernel(CpuTarget.of(cpu), "any")
    elements, evidence = _footprint(cpu, threads, element_bytes=1, streamed_bytes=1)
    block_bytes = 4 * UNROLL * kernel.config["lanes"]

    def arrays(size: int, thread: int) -> list[Array]:
        mask = memory.noise(size, np.uint8, thread)
        mask &= 1
        return [mask, memory.allocate(block_bytes, np.uint8)]

    def verify() -> None:
        """Check that a single flag is found wherever it lies in the iterations that ran, and only there."""
        mask, found = arrays(VERIFIED_STEPS * PER_ITERATION, 0)
        for place in range(0, len(mask), 7):
            mask[:] = 0
            found[:] = 0
            mask[place] = 1
            sweep.run(3, [mask, found])
            expect(f"whether a flag at {place} was found", found.any(), place < 3 * PER_ITERATION)

    def model(_: Array, mask: Array, found: Array) -> tuple[Array, Array]:
        return found, mask.max()

    sweep = ArraySweep(kernel, PER_ITERATION, arrays)
    return sweep.workload(
        unit="GOP/s",
        work_per_element=1,
        elements=elements // threads,
        threads=threads,
        evidence=evidence,
        model=model,
        verify=verify,
    )


def _randomise_indices(index: Array, count: int, words: int) -> None:
    """Turn places below `count`, a power of two, into random ones that are spread over `words`."""
    memory.scramble(index, count)
    for part in np.array_split(index, len(index) // 32768 + 1):  # which stays in cache
        part[:] = part.astype(np.int64) * words // count


def permute(cpu: Cpu, direction: str, order: str, threads: int) -> CpuWorkload:
    """A "gather" or a "scatter", with "ordered" or "random" indices.

    At random, the indexed side must outgrow the caches by itself, and one word in 8 to 16 of it moves.
    """
    if order == "random":
        words, evidence = _footprint(cpu, threads, element_bytes=5, streamed_bytes=4)
        elements = 1 << ((words // 8).bit_length() - 1)
    else:
        words, evidence = _footprint(cpu, threads, element_bytes=12, streamed_bytes=12)
        elements = words
    gather = direction == "gather"
    shared = memory.allocate(words, np.int32)  # the side that is indexed, by every thread at once

    def arrays(size: int, thread: int, indexed: Array, parts: int, places: int) -> list[Array]:
        """A thread's index, x and out. It fills one of the `parts` of the `indexed` side."""
        index = memory.allocate(size, np.int32)
        own = memory.allocate(size, np.int32)
        index[:] = np.arange(thread * size, (thread + 1) * size, dtype=np.int32)
        if order == "random":
            _randomise_indices(index, places, len(indexed))
        part = np.array_split(indexed, parts)[thread]
        if gather:
            memory.fill(part, thread)
            return [index, indexed, memory.poison(own)]
        memory.poison(part)
        return [index, memory.fill(own, thread), indexed]

    def timed_arrays(size: int, thread: int) -> list[Array]:
        return arrays(size, thread, indexed=shared, parts=threads, places=elements)

    def small_arrays(size: int, _: int) -> list[Array]:
        indexed = np.empty(8 * PER_ITERATION, np.int32)
        return arrays(size, thread=0, indexed=indexed, parts=1, places=len(indexed))

    def model(where: Array, index: Array, x: Array, out: Array) -> tuple[Array, Array]:
        if gather:
            return out[where], x[index[where]]
        return out[index[where]], x[where]

    kernel = _kernel(CpuTarget.of(cpu), direction)
    small = ArraySweep(kernel, PER_ITERATION, small_arrays)
    timed = ArraySweep(kernel, PER_ITERATION, timed_arrays)
    return timed.workload(
        unit="GOP/s",
        work_per_element=1,
        elements=elements // threads,
        threads=threads,
        evidence=evidence,
        model=model,
        verify=lambda: small.verify(model),
    )


def kernels(target: CpuTarget) -> Iterator[CpuKernel]:
    yield from (_kernel(target, name) for name in ("fused", "passes", "any", "gather", "scatter"))
