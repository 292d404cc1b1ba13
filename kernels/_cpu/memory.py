"""Buffers for the CPU kernels: on which pages they lie, and what they are filled with."""

import math
import mmap
import re
import sys
from contextlib import suppress
from functools import cache

import numpy as np
from numpy.typing import DTypeLike

from warpmeter.hardware import host
from warpmeter.kernels._cpu.kernel import Array
from warpmeter.workload import MIB

LINE_BYTES = 64
POISON = 0xA5  # every byte of an output that has not been written


@cache
def _huge_page_bytes() -> int:
    """The size of Linux's transparent huge pages, or else of ordinary ones.

    Huge pages over 32 MiB would outweigh the buffers, and are not used.
    """
    size = int(host.system_text("sys/kernel/mm/transparent_hugepage/hpage_pmd_size") or 0)
    return size if 0 < size <= 32 * MIB else mmap.PAGESIZE


def allocate(count: int, dtype: DTypeLike, huge: bool = True) -> Array:
    """Untouched memory, on huge pages if the system gives them. It lands near the thread that fills it."""
    alignment = _huge_page_bytes()
    size_bytes = math.ceil(count * np.dtype(dtype).itemsize / alignment) * alignment
    private = mmap.ACCESS_WRITE if sys.platform == "win32" else mmap.ACCESS_COPY  # shared pages stay small
    pages = mmap.mmap(-1, size_bytes + alignment, access=private)
    offset = -np.frombuffer(pages, np.uint8).ctypes.data % alignment
    if sys.platform == "linux":
        with suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE if huge else mmap.MADV_NOHUGEPAGE, offset, size_bytes)
    return np.frombuffer(pages, dtype, count, offset)


def page_bytes(array: Array) -> int:
    """The size of the pages that hold most of an allocated array, once it has been touched."""
    mappings = re.finditer(
        r"^(\w+)-(\w+) .*?^Rss: +(\d+).*?^AnonHugePages: +(\d+)",
        host.system_text("proc/self/smaps"),
        re.MULTILINE | re.DOTALL,
    )
    for mapping in mappings:
        start, end, resident_kib, huge_kib = mapping.groups()
        if int(start, 16) <= array.ctypes.data < int(end, 16) and 2 * int(huge_kib) > int(resident_kib):
            return _huge_page_bytes()
    return mmap.PAGESIZE


@cache
def _random_block(dtype: str) -> Array:
    """The random values that `fill` repeats."""
    random = np.random.default_rng(0)
    count = 16381  # a prime, so that no vector or page repeats
    if dtype.startswith("float"):
        return random.uniform(-2, 2, count).astype(dtype)
    return random.integers(np.iinfo(dtype).max, size=count).astype(dtype)


def fill(array: Array, seed: int = 0) -> Array:
    """Fill the array with random values, at the speed of a copy. Floats are between -2 and 2."""
    block = np.roll(_random_block(array.dtype.name), 1009 * seed)
    whole = len(array) - len(array) % len(block)
    array[:whole].reshape(-1, len(block))[:] = block
    array[whole:] = block[: len(array) - whole]
    return array


def noise(count: int, dtype: DTypeLike, seed: int = 0) -> Array:
    """Allocate an array of random values."""
    return fill(allocate(count, dtype), seed)


def scramble(places: Array, size: int) -> None:
    """Send 32-bit places below `size`, a power of two, to others, one to one and with no pattern.

    Several times quicker than a shuffle, and any part of the permutation can be made by itself.
    """
    for part in np.array_split(places.view(np.uint32), len(places) // 32768 + 1):  # which stays in cache
        for odd in (0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35):
            part *= np.uint32(odd)
            part &= size - 1
            part ^= part >> (size.bit_length() // 2)


def poison(array: Array) -> Array:
    """Overwrite an output, so that an element which a kernel leaves out shows."""
    array.view(np.uint8)[:] = POISON
    return array


def poisoned(count: int, dtype: DTypeLike) -> Array:
    """Allocate an output that is full of poison."""
    return poison(allocate(count, dtype))
