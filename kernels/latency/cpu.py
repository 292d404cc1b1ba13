"""Pointer chases round one random cycle, with a node on each cache line."""

from collections.abc import Iterator

import numpy as np

from warpmeter.devices import Cpu
from warpmeter.kernels._cpu import memory
from warpmeter.kernels._cpu.abi import Memory, Words
from warpmeter.kernels._cpu.audit import CpuClaim
from warpmeter.kernels._cpu.kernel import Array, CpuKernel, Function, Simd
from warpmeter.kernels._cpu.memory import LINE_BYTES
from warpmeter.kernels._cpu.target import Target
from warpmeter.workload import CpuWorkload, NativeCall, expect

LOADS_PER_ITERATION = 32
_WITH_TABLES = 1.5  # the memory that a cycle takes while it is built, over its footprint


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


class _Cycle:
    """The nodes, and chases that are evenly spread round them and resume where they stopped."""

    def __init__(self, kernel: CpuKernel, size_bytes: int) -> None:
        self._hops, chases = kernel.config["hops"], kernel.config["chases"]
        self.nodes = memory.allocate(size_bytes // 8, np.int64)
        lines = size_bytes // LINE_BYTES
        order = np.arange(1 << (lines - 1).bit_length(), dtype=np.uint32)
        memory.scramble(order, len(order))
        self._order = order[order < lines] * np.int64(LINE_BYTES // 8)
        self.nodes[self._order] = self.nodes.ctypes.data + 8 * np.roll(self._order, -1)
        self._starts = np.arange(chases) * len(self._order) // chases
        self.iterations_done = np.zeros(1, np.int64)
        self.heads = self._due()

    def _due(self) -> Array:
        places = (self._starts + self.iterations_done * self._hops) % len(self._order)
        return np.asarray(self.nodes.ctypes.data + 8 * self._order[places])

    def warm(self, cache_bytes: int) -> None:
        """Leave the caches as a traversal would, with many loads in flight: read its end, in order."""
        end = self._order[-2 * cache_bytes // LINE_BYTES :]
        for part in np.array_split(end, len(end) // 4096 + 1):
            self.nodes.take(part)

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
        warm_iterations=size_bytes // LINE_BYTES // loads if size_bytes <= cache_bytes else 0,
        threads=1,
        bind=bind,
    )


def footprint_bytes(cpu: Cpu, level: str) -> int:
    """A footprint well inside a level: "L1", "L2", ... or "DRAM"."""
    if level == "DRAM":
        return memory.beyond_cache_bytes(cpu, 1)
    return memory.inside_cache_bytes(cpu, level, 1) // 256 * 256


def chase(cpu: Cpu, size_bytes: int) -> CpuWorkload:
    memory.affordable(round(size_bytes * _WITH_TABLES))
    return _workload(cpu, size_bytes, chases=1)


def level(cpu: Cpu, name: str, chases: int = 1) -> CpuWorkload:
    """Chases inside a level. Short of memory, DRAM's footprint may halve, and still outgrow the caches."""
    size_bytes = footprint_bytes(cpu, name)
    wanted = round(size_bytes * _WITH_TABLES)
    shrunk = memory.affordable(wanted, wanted // 2 if name == "DRAM" else wanted) < wanted
    return _workload(cpu, size_bytes // 2 if shrunk else size_bytes, chases, shrunk)


def kernels(target: Target) -> Iterator[CpuKernel]:
    yield chase_kernel(target, 1)
