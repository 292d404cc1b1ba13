"""Everyday array code on every core: map, reduce, gather and scatter."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from warpmeter.hardware.devices import Cpu
from warpmeter.kernels._cpu import memory
from warpmeter.kernels._cpu.abi import Ints, Memory, Words
from warpmeter.kernels._cpu.audit import CpuClaim
from warpmeter.kernels._cpu.kernel import Array, CpuKernel, Function, Simd
from warpmeter.kernels._cpu.sweep import AT, SIZE, STEP, VERIFIED_STEPS, Sweep
from warpmeter.kernels._cpu.target import Target
from warpmeter.workload import CpuWorkload, expect

PER_ITERATION = 1024
UNROLL = 4


def _fused(simd: Simd, lanes: int) -> Function:
    floats, flags = simd.Pack("fp32", lanes, UNROLL), simd.Pack("uint8", lanes, UNROLL)

    def run(iterations: int, cursor: Words, x: Memory, mask: Memory) -> None:
        at, step, size = cursor[AT], cursor[STEP], cursor[SIZE]
        zero, ten = simd.constant(floats, 0), simd.constant(floats, 10)
        for _ in range(iterations):
            for i in range(at, at + step, lanes * UNROLL):
                y = simd.add(simd.multiply(simd.load(floats, x, i), ten), ten)
                simd.store(mask, i, simd.above(y, zero, flags))
            at = simd.advance(at, step, size)
        cursor[AT] = at

    return run


def _passes(simd: Simd, lanes: int) -> Function:
    floats = simd.Pack("fp32", lanes, UNROLL)
    ints, flags, block = floats.but("int32"), floats.but("uint8"), lanes * UNROLL

    def run(iterations: int, cursor: Words, x: Memory, one: Memory, other: Memory, mask: Memory) -> None:
        at, step, size = cursor[AT], cursor[STEP], cursor[SIZE]
        zero, ten = simd.constant(floats, 0), simd.constant(floats, 10)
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
    words = simd.Pack("int32", lanes, UNROLL)  # each lane holds four bytes of the mask

    def run(iterations: int, cursor: Words, mask: Memory, found: Memory) -> None:
        at, step, size = cursor[AT], cursor[STEP], cursor[SIZE]
        seen = simd.load(words, found, 0)
        for _ in range(iterations):
            for i in range(at // 4, (at + step) // 4, lanes * UNROLL):
                seen = simd.either(seen, simd.load(words, mask, i))
            at = simd.advance(at, step, size)
        simd.store(found, 0, seen)
        cursor[AT] = at

    return run


def _permute(simd: Simd, direction: str) -> Function:
    """Scalar on purpose: each element is a load or a store of its own, in a vector gather too."""
    gather = direction == "gather"

    def run(iterations: int, cursor: Words, index: Ints, x: Ints, out: Ints) -> None:
        at, step, size = cursor[AT], cursor[STEP], cursor[SIZE]
        for _ in range(iterations):
            for i in range(at, at + step):
                if gather:
                    out[i] = x[index[i]]
                else:
                    out[index[i]] = x[i]
            at = simd.advance(at, step, size)
        cursor[AT] = at

    return run


def _kernel(target: Target, name: str) -> CpuKernel:
    lanes = target.lanes("int32")
    block = lanes * UNROLL

    def loop(stored_bytes: int, dtype: str = "fp32", **operations: int) -> CpuClaim:
        return CpuClaim(
            operations=operations, dtype=dtype, lanes=lanes, loaded_bytes=4 * block, stored_bytes=stored_bytes
        )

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


def _size(cpu: Cpu, threads: int, between_uses: int, in_all: float) -> tuple[int, dict[str, Any]]:
    """The elements over all threads, and the evidence about them.

    Of each element's bytes `in_all`, those `between_uses` of one line must be enough to leave the caches.
    """
    wanted = round(memory.beyond_cache_bytes(cpu, threads) / between_uses * in_all)
    size_bytes = memory.affordable(wanted, wanted // 16)
    return int(size_bytes / in_all), memory.footprint(cpu, threads, size_bytes, size_bytes < wanted)


def threshold(cpu: Cpu, form: str, threads: int) -> CpuWorkload:
    temporaries = 2 if form == "passes" else 0
    elements, evidence = _size(cpu, threads, *((8, 13) if temporaries else (5, 5)))

    def arrays(size: int, thread: int) -> list[Array]:
        between = [memory.allocate(size, np.float32) for _ in range(temporaries)]
        return [memory.noise(size, np.float32, thread), *between, memory.poisoned(size, np.uint8)]

    def model(where: Array, x: Array, *outputs: Array) -> tuple[Array, Array]:
        return outputs[-1][where], x[where] * 10 + 10 > 0

    small = Sweep(_kernel(Target.of(cpu), form), PER_ITERATION, arrays)
    # Each pass goes over a thread's whole part. Shorter ones would find their temporaries in the cache.
    sweep = (
        Sweep(small.kernel, elements // threads // PER_ITERATION * PER_ITERATION, arrays)
        if temporaries
        else small
    )
    return sweep.workload(
        "GOP/s", 1, elements // threads, threads, evidence, model, lambda: small.verify(model)
    )


def any_set(cpu: Cpu, threads: int) -> CpuWorkload:
    kernel = _kernel(Target.of(cpu), "any")
    elements, evidence = _size(cpu, threads, 1, 1)
    block_bytes = 4 * UNROLL * kernel.config["lanes"]

    def arrays(size: int, thread: int) -> list[Array]:
        mask = memory.noise(size, np.uint8, thread)
        mask &= 1
        return [mask, memory.allocate(block_bytes, np.uint8)]

    def verify() -> None:
        """A single flag is found wherever it lies in the iterations that ran, and nowhere else."""
        mask, found = arrays(VERIFIED_STEPS * PER_ITERATION, 0)
        for place in range(0, len(mask), 7):
            mask[:], found[:] = 0, 0
            mask[place] = 1
            sweep.run(3, [mask, found])
            expect(f"whether a flag at {place} was found", found.any(), place < 3 * PER_ITERATION)

    sweep = Sweep(kernel, PER_ITERATION, arrays)
    return sweep.workload(
        "GOP/s", 1, elements // threads, threads, evidence, lambda _, mask, found: (found, mask.max()), verify
    )


def permute(cpu: Cpu, direction: str, order: str, threads: int) -> CpuWorkload:
    """At random, the indexed side must outgrow the caches by itself; one word in 8 to 16 of it moves."""
    words, evidence = _size(cpu, threads, *((4, 5) if order == "random" else (12, 12)))
    elements = 1 << (words // 8).bit_length() - 1 if order == "random" else words
    gather = direction == "gather"
    shared = memory.allocate(words, np.int32)  # the side that is indexed, by every thread at once

    def arrays(size: int, thread: int, whole: Array = shared, parts: int = threads) -> list[Array]:
        index, own = memory.allocate(size, np.int32), memory.allocate(size, np.int32)
        index[:] = np.arange(thread * size, (thread + 1) * size, dtype=np.int32)
        if order == "random":
            memory.scramble(index, count := elements if whole is shared else len(whole))
            for some in np.array_split(index, size // 32768 + 1):
                some[:] = some.astype(np.int64) * len(whole) // count
        part = np.array_split(whole, parts)[thread]
        memory.fill(part if gather else own, thread)
        memory.poison(own if gather else part)
        return [index, whole, own] if gather else [index, own, whole]

    def model(where: Array, index: Array, x: Array, out: Array) -> tuple[Array, Array]:
        return (out[where], x[index[where]]) if gather else (out[index[where]], x[where])

    kernel = _kernel(Target.of(cpu), direction)
    small = Sweep(
        kernel, PER_ITERATION, lambda size, _: arrays(size, 0, np.empty(8 * PER_ITERATION, np.int32), 1)
    )
    return Sweep(kernel, PER_ITERATION, arrays).workload(
        "GOP/s", 1, elements // threads, threads, evidence, model, lambda: small.verify(model)
    )


def kernels(target: Target) -> Iterator[CpuKernel]:
    yield from (_kernel(target, name) for name in ("fused", "passes", "any", "gather", "scatter"))
