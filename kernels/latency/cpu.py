"""Pointer chases round one random cycle, with a node on each cache line."""

import math
from collections.abc import Iterator

import numpy as np

from warpmeter.hardware.devices import Cpu
from warpmeter.kernels._cpu import footprints, memory
from warpmeter.kernels._cpu.abi import Memory, Words
from warpmeter.kernels._cpu.audit import CpuClaim
from warpmeter.kernels._cpu.kernel import Array, CpuKernel, Function, Simd
from warpmeter.kernels._cpu.memory import LINE_BYTES
from warpmeter.kernels._cpu.target import CpuTarget
from warpmeter.workload import CpuWorkload, NativeCall, expect

LOADS_PER_ITERATION = 32
_MAX_WARM_LOADS = 1 << 18  # before the timing; `warm` has filled the caches already
_BATCH_NODES = 1 << 14  # how many nodes NumPy writes or reads at once


def _chase(simd: Simd, chases: int, hops: int) -> Function:
    """Follow `chases` independent chases, for `hops` loads each per iteration."""
    addresses = simd.Pack("int64", 1, chases)

    def run(iterations: int, heads: Memory, iterations_done: Words) -> None:
        at = simd.load(addresses, heads, 0)
        for _ in range(iterations):
            at = simd.follow(at, hops)
        simd.store(heads, 0, at)
        iterations_done[0] += iterations

    return run


def chase_kernel(target: CpuTarget, chases: int) -> CpuKernel:
    """A kernel of that many independent chases, which share the loads of an iteration."""
    loads = max(LOADS_PER_ITERATION // chases, 1)
    # More chases than x86 has registers wait on the stack, which costs nothing beside a miss.
    claim = CpuClaim(loaded_bytes=8 * chases * loads, dependent_loads=loads, branches=0, may_spill=chases > 8)
    return CpuKernel(target, _chase, {"chases": chases, "hops": loads}, [claim])


def _prime_factors(number: int) -> set[int]:
    for factor in range(2, math.isqrt(number) + 1):
        if number % factor == 0:
            return {factor} | _prime_factors(number // factor)
    return {number}


def _generator(lines: int) -> tuple[int, int]:
    """The largest prime up to `lines`, and a factor whose powers modulo that give every smaller number."""
    prime = next(number for number in range(lines, 1, -1) if _prime_factors(number) == {number})
    periods = [(prime - 1) // factor for factor in _prime_factors(prime - 1)]

    def generates_all(factor: int) -> bool:
        return factor % prime != 0 and all(pow(factor, period, prime) != 1 for period in periods)

    first = round(prime * 0.618)
    return prime, next(filter(generates_all, range(first, first + prime)))


class _Cycle:
    """The nodes, and chases that are evenly spread round them and resume where they stopped.

    Line i leads to line i x factor, modulo a prime. That has no stride, is written at the speed of a stream,
    and needs no table: for a large last cache, a shuffle would take seconds.
    """

    def __init__(self, kernel: CpuKernel, size_bytes: int) -> None:
        self._hops = kernel.config["hops"]
        chases = kernel.config["chases"]
        self.nodes = memory.allocate(size_bytes // 8, np.int64)
        self._prime, self._factor = _generator(size_bytes // LINE_BYTES)
        lines = self.nodes[:: LINE_BYTES // 8]
        for start in range(0, self._prime, _BATCH_NODES):
            part = np.arange(start, min(start + _BATCH_NODES, self._prime))
            lines[start : start + len(part)] = self._addresses(part * self._factor % self._prime)
        self._starts = [chase * (self._prime - 1) // chases for chase in range(chases)]
        self.iterations_done = np.zeros(1, np.int64)
        self.heads = self._expected_heads()

    def _addresses(self, lines: Array) -> Array:
        return np.asarray(self.nodes.ctypes.data + LINE_BYTES * lines)

    def _lines(self, loads: int) -> Array:
        """The line on which each chase stands after that many loads."""
        return np.array([pow(self._factor, start + loads, self._prime) for start in self._starts], np.int64)

    def _expected_heads(self) -> Array:
        return self._addresses(self._lines(int(self.iterations_done[0]) * self._hops))

    def warm(self, cache_bytes: int) -> None:
        """Leave the caches as the chases would have: read the nodes behind each, many at a time."""
        chases = len(self._starts)
        loads_behind = min(cache_bytes * 5 // 4 // LINE_BYTES, self._prime - 1) // chases
        batch = self._lines(-loads_behind)
        while len(batch) < min(_BATCH_NODES, loads_behind * chases):
            batch = np.append(batch, self._advanced(batch, loads=len(batch) // chases))
        loads_per_batch = len(batch) // chases
        for loads_left in range(loads_behind, 0, -loads_per_batch):
            self.nodes.take(batch[: loads_left * chases] * (LINE_BYTES // 8))
            batch = self._advanced(batch, loads_per_batch)

    def _advanced(self, lines: Array, loads: int) -> Array:
        """The lines that follow these after that many loads."""
        return np.asarray(lines * pow(self._factor, loads, self._prime) % self._prime)

    def check(self) -> None:
        expect(
            f"where the chases stand after {self.iterations_done[0]} iterations",
            self.heads,
            self._expected_heads(),
        )


def _workload(cpu: Cpu, size_bytes: int, chases: int, shrunk: bool = False) -> CpuWorkload:
    """The time of a load, with that many independent chases on one core."""
    kernel = chase_kernel(CpuTarget.of(cpu), chases)
    loads = chases * kernel.config["hops"]
    evidence = kernel.evidence(**footprints.evidence(cpu, 1, size_bytes, shrunk))
    cache_bytes = footprints.last_cache_bytes(cpu, 1) or size_bytes
    cycles: list[_Cycle] = []

    def verify() -> None:
        cycle = _Cycle(kernel, 1021 * LINE_BYTES)
        for iterations in (1, 3):
            kernel.run(iterations, cycle.heads, cycle.iterations_done)
            cycle.check()
        expect("iterations counted", cycle.iterations_done, 4)

    def bind(_: int) -> NativeCall:
        cycle = _Cycle(kernel, size_bytes)
        cycles[:] = [cycle]
        evidence["page_bytes"] = memory.page_bytes(cycle.nodes)
        cycle.warm(cache_bytes)
        return kernel.bound(cycle.heads, cycle.iterations_done, keep=cycle)

    warm_loads = min(size_bytes // LINE_BYTES, _MAX_WARM_LOADS) if size_bytes <= cache_bytes else 0
    return CpuWorkload(
        unit="ns",
        work_per_iteration=loads,
        verify=verify,
        check=lambda: cycles[0].check(),
        evidence=evidence,
        warm_iterations=warm_loads // loads,
        threads=1,
        bind=bind,
    )


def footprint_bytes(cpu: Cpu, level: str) -> int:
    """A footprint well inside a level: "L1", "L2", ... or "DRAM"."""
    if level == "DRAM":
        return footprints.beyond_cache_bytes(cpu, 1) // 256 * 256
    return footprints.inside_cache_bytes(cpu, level, 1) // 256 * 256


def chase(cpu: Cpu, size_bytes: int) -> CpuWorkload:
    """One chase through that much memory."""
    footprints.affordable(size_bytes)
    return _workload(cpu, size_bytes, chases=1)


def level(cpu: Cpu, name: str, chases: int = 1) -> CpuWorkload:
    """Chases inside a level. Short of memory, DRAM's footprint may halve, and still outgrow the caches."""
    wanted_bytes = footprint_bytes(cpu, name)
    least_bytes = wanted_bytes // 2 if name == "DRAM" else wanted_bytes
    size_bytes = footprints.affordable(wanted_bytes, least_bytes)
    return _workload(cpu, size_bytes, chases, shrunk=size_bytes < wanted_bytes)


def kernels(target: CpuTarget) -> Iterator[CpuKernel]:
    yield chase_kernel(target, chases=1)
