"""What is measured: one file of short benchmarks for each family. `docs/contributing.md` has the marks."""

from collections.abc import Callable, Sequence

from warpmeter.hardware.devices import Cpu
from warpmeter.workload import Workload

Measure = Callable[[Workload | Sequence[Workload]], object]


def one_and_all(cpu: Cpu) -> list[int]:
    """Thread counts: one core, and every core."""
    return sorted({1, len(cpu.cores)})


def all_cores(cpu: Cpu) -> list[int]:
    """Thread counts: every core, and nothing else."""
    return [len(cpu.cores)]


def cache_levels(cpu: Cpu) -> list[str]:
    """The names of the CPU's caches: "L1", "L2" and so on."""
    return [f"L{level + 1}" for level in range(len(cpu.cache_bytes))]
