"""How much memory a CPU kernel touches, so as to stay inside one level or to leave the caches."""

import math
from typing import Any

from warpmeter.hardware import host
from warpmeter.hardware.devices import Cpu
from warpmeter.workload import LEAST_DRAM_BYTES, MIB, Unsupported


def last_cache_bytes(cpu: Cpu, threads: int) -> int:
    """How much of the last cache one thread has, or all cores together; 0 if unknown."""
    if threads > 1 or not cpu.cache_bytes:
        return cpu.last_cache_total_bytes
    return cpu.cache_bytes[-1]


def beyond_cache_bytes(cpu: Cpu, threads: int) -> int:
    """Twice what these threads' caches hold. The last need not repeat the one below, so both count."""
    below_bytes = cpu.cache_bytes[-2] * threads if len(cpu.cache_bytes) > 1 else 0
    return max(2 * (last_cache_bytes(cpu, threads) + below_bytes), LEAST_DRAM_BYTES)


def inside_cache_bytes(cpu: Cpu, level: str, threads: int) -> int:
    """Each thread's footprint for a level such as "L2": far above the level below, and well inside this."""
    shares_bytes = [*cpu.cache_bytes[:-1], last_cache_bytes(cpu, threads) // threads]
    index = int(level.removeprefix("L")) - 1
    share_bytes = shares_bytes[index]
    if index == 0:
        return share_bytes // 2
    below_bytes = shares_bytes[index - 1]
    if share_bytes >= 4 * below_bytes:
        return math.isqrt(below_bytes * share_bytes)
    # A last cache that is hardly larger than the level below holds only what that one evicts.
    return below_bytes + share_bytes // 2


def affordable(wanted_bytes: int, least_bytes: int = 0) -> int:
    """Halve `wanted_bytes` until it is at most half of the available memory.

    Raises `Unsupported` if that is below `least_bytes`, which by default is all that is wanted.
    """
    least_bytes = least_bytes or wanted_bytes
    available_bytes = host.memory_bytes()[1]
    size_bytes = wanted_bytes
    while size_bytes > available_bytes // 2:
        size_bytes //= 2
    if size_bytes < least_bytes:
        raise Unsupported(
            f"needs {least_bytes / MIB:.0f} MiB, which is over half of the "
            f"{available_bytes / MIB:.0f} MiB of memory available"
        )
    return size_bytes


def evidence(cpu: Cpu, threads: int, size_bytes: int, shrunk: bool = False) -> dict[str, Any]:
    """The evidence about the memory that a kernel touches."""
    facts: dict[str, Any] = {"footprint_bytes": size_bytes}
    if cpu.cache_bytes:
        facts["fits_last_cache"] = size_bytes <= last_cache_bytes(cpu, threads)
    if shrunk:
        facts["shrunk"] = True
    return facts
