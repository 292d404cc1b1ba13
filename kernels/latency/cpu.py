"""Pointer chases round one random cycle, with a node on each cache line."""

import math
from collections.abc import Iterator

import numpy as np

from warpmeter.hardware.devices import Cpu
from warpmeter.kernels._cpu import memory
from warpmeter.kernels._cpu.abi import Memory, Words
from warpmeter.kernels._cpu.audit import CpuClaim
from warpmeter.kernels._cpu.kernel import Array, CpuKernel, Function, Simd
from warpmeter.kernels._cpu.memory import LINE_BYTES
from warpmeter.kernels._cpu.target import Target
from warpmeter.workload import CpuWorkload, NativeCall, expect

LOADS_PER_ITERATION = 32
_WARM_LOADS = 1 << 18  # one after another, at most; `warm` has filled the caches already
_PART = 1 << 14


def _chase(simd: Simd, chases: int, hops: int) -> Function:
    addresses = simd.Pack("int64", 1, chases)

    def run(iterations: int, heads: Memory, iterations_done: Words) -> None:
        at = simd.load(addresses, heads, 0)
        for _ in range(iterations):
            at = simd.follow(at, hops)
        simd.store(heads, 0, at)
        iterations_done[0] += iterations

    return run


def chase_kernel(target: Target, chases: int) -> CpuKernel:
    loads = max(LOADS_PER_ITERATION // chases, 1)
    # More chases than x86 has registers wait on the stack, which costs nothing beside a miss.
    claim = CpuClaim(loaded_bytes=8 * chases * loads, dependent_loads=loads, branches=0, may_spill=chases > 8)
    return CpuKernel(target, _chase, {"chases": chases, "hops": loads}, [claim])


def _prime_factors(number: int) -> set[int]:
    factor = next((f for f in range(2, math.isqrt(number) + 1) if number % f == 0), None)
    return {factor} | _prime_factors(number // factor) if factor else {number}


def _generator(lines: int) -> tuple[int, int]:
    """The largest prime up to `lines`, and a factor whose powers modulo that give every smaller number."""
    prime = next(number for number in range(lines, 1, -1) if _prime_factors(number) == {number})
    periods = [(prime - 1) // factor for factor in _prime_factors(prime - 1)]
    trials = (round(prime * 0.618) + step for step in range(prime))
    return prime, next(g for g in trials if g % prime and all(pow(g, n, prime) != 1 for n in periods))


class _Cycle:
    """The nodes, and chases that are evenly spread round them and resume where they stopped.

    Line i leads to line i x factor, modulo a prime. That has no stride, is written at the speed of a stream,
    and needs no table: for a large last cache, a shuffle would take seconds.
    """

    def __init__(self, kernel: CpuKernel, size_bytes: int) -> None:
        self._hops, chases = kernel.config["hops"], kernel.config["chases"]
        self.nodes = memory.allocate(size_bytes // 8, np.int64)
        self._prime, self._factor = _generator(size_bytes // LINE_BYTES)
        lines = self.nodes[:: LINE_BYTES // 8]
        for start in range(0, self._prime, _PART):
            part = np.arange(start, min(start + _PART, self._prime))
            lines[start : start + len(part)] = self._addresses(part * self._factor % self._prime)
        self._starts = [chase * (self._prime - 1) // chases for chase in range(chases)]
        self.iterations_done = np.zeros(1, np.int64)
        self.heads = self._due()

    def _addresses(self, lines: Array) -> Array:
        return np.asarray(self.nodes.ctypes.data + LINE_BYTES * lines)

    def _lines(self, loads: int) -> Array:
        """Where each chase stands after that many."""
        return np.array([pow(self._factor, start + loads, self._prime) for start in self._starts], np.int64)

    def _due(self) -> Array:
        return self._addresses(self._lines(int(self.iterations_done[0]) * self._hops))

    def warm(self, cache_bytes: int) -> None:
        """Leave the caches as the chases would have: read the nodes behind each, many at a time."""
        behind = min(cache_bytes * 5 // 4 // LINE_BYTES, self._prime - 1) // len(self._starts)
        part = self._lines(-behind)
        while len(part) < min(_PART, behind * len(self._starts)):
            part = np.append(
                part, part * pow(self._factor, len(part) // len(self._starts), self._prime) % self._prime
            )
        step = len(part) // len(self._starts)
        for left in range(behind, 0, -step):
            self.nodes.take(part[: left * len(self._starts)] * (LINE_BYTES // 8))
            part = part * pow(self._factor, step, self._prime) % self._prime

    def check(self) -> None:
        expect(f"where the chases stand after {self.iterations_done[0]} iterations", self.heads, self._due())


def _workload(cpu: Cpu, size_bytes: int, chases: int, shrunk: bool = False) -> CpuWorkload:
    """The time of a load, with that many independent chases on one core."""
    kernel = chase_kernel(Target.of(cpu), chases)
    loads = chases * kernel.config["hops"]
    evidence = kernel.evidence(**memory.footprint(cpu, 1, size_bytes, shrunk))
    cache_bytes = memory.last_cache_bytes(cpu, 1) or size_bytes
    cycles: list[_Cycle] = []

    def verify() -> None:
        cycle = _Cycle(kernel, 1021 * LINE_BYTES)
        for iterations in (1, 3):
            kernel.run(iterations, cycle.heads, cycle.iterations_done)
            cycle.check()
        expect("trips counted", cycle.iterations_done, 4)

    def bind(_: int) -> NativeCall:
        cycles[:] = [cycle := _Cycle(kernel, size_bytes)]
        evidence["page_bytes"] = memory.page_bytes(cycle.nodes)
        cycle.warm(cache_bytes)
        return kernel.bound(cycle.heads, cycle.iterations_done, keep=cycle)

    return CpuWorkload(
        unit="ns",
        work_per_iteration=loads,
        verify=verify,
        check=lambda: cycles[0].check(),
        evidence=evidence,
        warm_iterations=min(size_bytes // LINE_BYTES, _WARM_LOADS) // loads
        if size_bytes <= cache_bytes
        else 0,
        threads=1,
        bind=bind,
    )


def footprint_bytes(cpu: Cpu, level: str) -> int:
    """A footprint well inside a level: "L1", "L2", ... or "DRAM"."""
    if level == "DRAM":
        return memory.beyond_cache_bytes(cpu, 1) // 256 * 256
    return memory.inside_cache_bytes(cpu, level, 1) // 256 * 256


def chase(cpu: Cpu, size_bytes: int) -> CpuWorkload:
    memory.affordable(size_bytes)
    return _workload(cpu, size_bytes, chases=1)


def level(cpu: Cpu, name: str, chases: int = 1) -> CpuWorkload:
    """Chases inside a level. Short of memory, DRAM's footprint may halve, and still outgrow the caches."""
    wanted = footprint_bytes(cpu, name)
    size_bytes = memory.affordable(wanted, wanted // 2 if name == "DRAM" else wanted)
    return _workload(cpu, size_bytes, chases, size_bytes < wanted)


def kernels(target: Target) -> Iterator[CpuKernel]:
    yield chase_kernel(target, 1)
