"""How much independent work a CPU needs: chains on a core, threads on the cores, loads in flight."""

from collections.abc import Iterator
from dataclasses import replace

from warpmeter.hardware.devices import Cpu
from warpmeter.kernels._cpu.kernel import CpuKernel
from warpmeter.kernels._cpu.target import CpuTarget
from warpmeter.kernels.fma.cpu import chain_kernel, chain_workload
from warpmeter.kernels.latency.cpu import chase_kernel, level
from warpmeter.workload import CpuWorkload

CHAINS = (1, 2, 4, 6, 8, 10, 12)
CHASES = (1, 2, 4, 8, 16, 32)


def _widest(target: CpuTarget, count: int = 0) -> CpuKernel:
    """`count` chains of fp32 FMAs in the widest vectors; by default as many as for the peak."""
    return chain_kernel(target, "fp32", target.widths[-1], count)


def chains(cpu: Cpu, count: int) -> CpuWorkload:
    """FMAs in that many chains, on one core."""
    return chain_workload(_widest(CpuTarget.of(cpu), count), threads=1)


def threads(cpu: Cpu, count: int) -> CpuWorkload:
    """The peak kernel on that many threads."""
    return chain_workload(_widest(CpuTarget.of(cpu)), threads=count)


def in_flight(cpu: Cpu, chases: int) -> CpuWorkload:
    """The rate of loads from DRAM, with that many independent chases on one core."""
    return replace(level(cpu, "DRAM", chases), unit="GOP/s")


def kernels(target: CpuTarget) -> Iterator[CpuKernel]:
    yield from (_widest(target, count) for count in (*CHAINS, 0))
    yield from (chase_kernel(target, chases) for chases in CHASES)
