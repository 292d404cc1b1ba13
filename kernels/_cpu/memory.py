"""Buffers for the CPU kernels: how large, on which pages, and filled with what."""

import math
import mmap
import re
import sys
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from warpmeter.hardware import host
from warpmeter.hardware.devices import Cpu
from warpmeter.kernels._cpu.kernel import Array
from warpmeter.workload import LEAST_DRAM_BYTES, MIB, Unsupported

LINE_BYTES = 64
POISON = 0xA5  # every byte of an output that has not been written


@cache
def _huge_page_bytes() -> int:
    """The size of Linux's transparent huge pages. Those over 32 MiB would outweigh the buffers."""
    size = int(host.system_text("sys/kernel/mm/transparent_hugepage/hpage_pmd_size") or 0)
    return size if 0 < size <= 32 * MIB else mmap.PAGESIZE


def allocate(count: int, dtype: DTypeLike, huge: bool = True) -> Array:
    """Untouched memory, on huge pages if the system gives them. It lands near the thread that fills it."""
    page = _huge_page_bytes()
    size = math.ceil(count * np.dtype(dtype).itemsize / page) * page
    private = mmap.ACCESS_WRITE if sys.platform == "win32" else mmap.ACCESS_COPY  # shared pages stay small
    pages = mmap.mmap(-1, size + page, access=private)
    start = -np.frombuffer(pages, np.uint8).ctypes.data % page
    if sys.platform == "linux":
        with suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE if huge else mmap.MADV_NOHUGEPAGE, start, size)
    return np.frombuffer(pages, dtype, count, start)


def page_bytes(array: Array) -> int:
    """The size of the pages that hold most of an allocated array, once it has been touched."""
    mappings = re.finditer(
        r"^(\w+)-(\w+) .*?^Rss: +(\d+).*?^AnonHugePages: +(\d+)",
        host.system_text("proc/self/smaps"),
        re.MULTILINE | re.DOTALL,
    )
    for start, end, resident, huge in (mapping.groups() for mapping in mappings):
        if int(start, 16) <= array.ctypes.data < int(end, 16) and 2 * int(huge) > int(resident):
            return _huge_page_bytes()
    return mmap.PAGESIZE


@cache
def _noise(dtype: str) -> Array:
    random, count = np.random.default_rng(0), 16381  # a prime, so that no vector or page repeats
    if dtype.startswith("float"):
        return random.uniform(-2, 2, count).astype(dtype)
    return random.integers(np.iinfo(dtype).max, size=count).astype(dtype)


def fill(array: Array, seed: int = 0) -> Array:
    """Random values, floats between -2 and 2, at the speed of a copy."""
    noise = np.roll(_noise(array.dtype.name), 1009 * seed)
    whole = len(array) - len(array) % len(noise)
    array[:whole].reshape(-1, len(noise))[:] = noise
    array[whole:] = noise[: len(array) - whole]
    return array


def noise(count: int, dtype: DTypeLike, seed: int = 0) -> Array:
    return fill(allocate(count, dtype), seed)


def scramble(places: Array, size: int) -> None:
    """Send 32-bit places below `size`, a power of two, to others, one to one and with no pattern.

    Several times quicker than a shuffle, and any part of the permutation can be made by itself.
    """
    for part in np.array_split(places.view(np.uint32), len(places) // 32768 + 1):  # which stays in cache
        for odd in (0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35):
            part *= np.uint32(odd)
            part &= size - 1
            part ^= part >> size.bit_length() // 2


def poison(array: Array) -> Array:
    array.view(np.uint8)[:] = POISON
    return array


def poisoned(count: int, dtype: DTypeLike) -> Array:
    return poison(allocate(count, dtype))


def last_cache_bytes(cpu: Cpu, threads: int) -> int:
    """How much of the last cache one thread has, or all cores together; 0 if unknown."""
    return cpu.last_cache_total_bytes if threads > 1 or not cpu.cache_bytes else cpu.cache_bytes[-1]


def beyond_cache_bytes(cpu: Cpu, threads: int) -> int:
    """Twice what these threads' caches hold. The last need not repeat the one below, so both count."""
    below_bytes = sum(cpu.cache_bytes[-2:-1]) * threads
    return max(2 * (last_cache_bytes(cpu, threads) + below_bytes), LEAST_DRAM_BYTES)


def inside_cache_bytes(cpu: Cpu, level: str, threads: int) -> int:
    """Each thread's footprint for a level such as "L2": far above the level below, and well inside this."""
    shares = [*cpu.cache_bytes[:-1], last_cache_bytes(cpu, threads) // threads]
    index = int(level.removeprefix("L")) - 1
    if index == 0:
        return shares[0] // 2
    below, share = shares[index - 1 : index + 1]
    # A last cache that is hardly larger than the level below holds only what that one evicts.
    return math.isqrt(below * share) if share >= 4 * below else below + share // 2


def affordable(wanted_bytes: int, least_bytes: int = 0) -> int:
    """`wanted_bytes`, halved until it is half of the available memory, but not below `least_bytes`."""
    available, size = host.memory_bytes()[1], wanted_bytes
    while size > available // 2:
        size //= 2
    if size < (least_bytes or wanted_bytes):
        raise Unsupported(
            f"needs {(least_bytes or wanted_bytes) / MIB:.0f} MiB, which is over half of the "
            f"{available / MIB:.0f} MiB of memory available"
        )
    return size


def footprint(cpu: Cpu, threads: int, size_bytes: int, shrunk: bool = False) -> dict[str, Any]:
    """The evidence about the memory that a kernel touches."""
    info: dict[str, Any] = {"footprint_bytes": size_bytes}
    if cpu.cache_bytes:
        info["fits_last_cache"] = size_bytes <= last_cache_bytes(cpu, threads)
    return info | ({"shrunk": True} if shrunk else {})
