"""Device memory: host pages that are touched only when used, with a trap behind each allocation."""

import ctypes
import mmap
import os
from dataclasses import dataclass

from tests.mock_driver.mock import TILING, Refusal, plan

INVALID_VALUE = 1
OUT_OF_MEMORY = 2
ALIGNMENT = 256
CANARY = b"\xc5"
NO_RESERVE = 0x4000  # mmap's MAP_NORESERVE
FIXED = 0x10  # and its MAP_FIXED
TILE_BYTES = 4 << 20
MOST_UNTILED_BYTES = 16 << 20
_last_tiled_access = []  # its address and size
_process = ctypes.CDLL(None)


def _call(function, address, size_bytes, *more):
    getattr(_process, function)(ctypes.c_void_p(address), ctypes.c_size_t(size_bytes), *more)


def round_up(size, unit):
    return -(-size // unit) * unit


def _unmap_last_tiles(address, size_bytes):
    """Unmap the pages of the access before this one: a shared page is resident once for each mapping."""
    if _last_tiled_access:
        _call("madvise", *_last_tiled_access, mmap.MADV_DONTNEED)
    _last_tiled_access[:] = address - address % mmap.PAGESIZE, size_bytes


@dataclass
class Allocation:
    """A buffer between two inaccessible pages. A canary fills the slack that alignment leaves at its end."""

    size_bytes: int
    is_tiled: bool = False

    def __post_init__(self):
        aligned = round_up(self.size_bytes, ALIGNMENT)
        span = round_up(aligned, mmap.PAGESIZE)
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | NO_RESERVE
        self.pages = mmap.mmap(-1, span + 2 * mmap.PAGESIZE, flags)
        first = ctypes.addressof(ctypes.c_char.from_buffer(self.pages)) + mmap.PAGESIZE
        self.address = first + span - aligned
        self.end = self.address + self.size_bytes
        slack = aligned - self.size_bytes
        self.slack = slice(mmap.PAGESIZE + span - slack, mmap.PAGESIZE + span)
        self.pages[self.slack] = CANARY * slack
        self.margins = [(first, self.address - first), (self.end, slack)]
        for guard in (first - mmap.PAGESIZE, first + span):
            _call("mprotect", guard, mmap.PAGESIZE, 0)
        if self.is_tiled:
            self._map_one_tile()

    def _map_one_tile(self):
        """Make every `TILE_BYTES` of it the same pages."""
        tile = os.memfd_create("tile")
        os.ftruncate(tile, TILE_BYTES)
        access = mmap.PROT_READ | mmap.PROT_WRITE
        for address in range(self.address, self.end, TILE_BYTES):
            _call("mmap", address, TILE_BYTES, access, mmap.MAP_SHARED | FIXED, tile, ctypes.c_long(0))
        os.close(tile)

    def poison(self, function):
        """Call one of AddressSanitizer's functions on the margins, if it is loaded."""
        if plan().sanitize:
            for margin in self.margins:
                _call(function, *margin)

    def overrun(self):
        """Whether anything has written over the canary."""
        self.poison("__asan_unpoison_memory_region")
        spoilt = bool(self.pages[self.slack].strip(CANARY))
        self.poison("__asan_poison_memory_region")
        return spoilt


class Memory:
    """The live allocations of one GPU, or the pinned ones of the host."""

    def __init__(self, free_bytes):
        self.free_bytes = free_bytes
        self.live = {}
        self.mapped = {}  # the host's allocations that this GPU's kernels can reach

    def allocate(self, size_bytes):
        if not size_bytes:
            raise Refusal(INVALID_VALUE, "an allocation of no bytes")
        if size_bytes > self.free_bytes:
            raise Refusal(OUT_OF_MEMORY, f"{size_bytes} bytes are more than the free {self.free_bytes}")
        is_tiled = TILING.get() and size_bytes > MOST_UNTILED_BYTES and size_bytes % TILE_BYTES == 0
        allocation = Allocation(size_bytes, is_tiled)
        allocation.poison("__asan_poison_memory_region")
        self.live[allocation.address] = allocation
        self.free_bytes -= size_bytes
        return allocation.address

    def free(self, address):
        if address not in self.live:
            raise Refusal(INVALID_VALUE, "freeing what is not allocated")
        allocation = self.live.pop(address)
        allocation.poison("__asan_unpoison_memory_region")
        if allocation.is_tiled:
            _last_tiled_access.clear()
        allocation.pages.close()
        self.free_bytes += allocation.size_bytes

    def find(self, address):
        """The allocation that holds this address, or None."""
        inside = (found for found in list(self.live.values()) if found.address <= address < found.end)
        return self.live.get(address) or self.mapped.get(address) or next(inside, None)

    def require(self, address, size_bytes, status=INVALID_VALUE):
        """Return the allocation that holds all of these bytes, or refuse the call."""
        allocation = self.find(address)
        if allocation is None or address + size_bytes > allocation.end:
            raise Refusal(status, f"{size_bytes} bytes lie outside every allocation")
        if allocation.is_tiled:
            _unmap_last_tiles(address, size_bytes)
        return allocation
