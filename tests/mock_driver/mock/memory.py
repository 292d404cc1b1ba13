"""Device memory: host pages that are touched only when used, with a trap behind each allocation."""

import ctypes
import mmap
from dataclasses import dataclass

from tests.mock_driver.mock import Refusal, plan

INVALID_VALUE, OUT_OF_MEMORY = 1, 2
ALIGNMENT, CANARY, NO_RESERVE = 256, b"\xc5", 0x4000
_process = ctypes.CDLL(None)


def _call(function, address, size_bytes, *more):
    getattr(_process, function)(ctypes.c_void_p(address), ctypes.c_size_t(size_bytes), *more)


def _round_up(size, unit):
    return -(-size // unit) * unit


@dataclass
class Allocation:
    """Inaccessible pages lie on both sides. A canary fills the slack that alignment leaves at the end."""

    size_bytes: int

    def __post_init__(self):
        aligned = _round_up(self.size_bytes, ALIGNMENT)
        span = _round_up(aligned, mmap.PAGESIZE)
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

    def poison(self, function):
        for margin in self.margins if plan().sanitize else ():
            _call(function, *margin)

    def overrun(self):
        self.poison("__asan_unpoison_memory_region")
        spoilt = bool(self.pages[self.slack].strip(CANARY))
        self.poison("__asan_poison_memory_region")
        return spoilt


class Memory:
    def __init__(self, free_bytes):
        self.free_bytes, self.live = free_bytes, {}

    def allocate(self, size_bytes):
        if not size_bytes:
            raise Refusal(INVALID_VALUE, "an allocation of no bytes")
        if size_bytes > self.free_bytes:
            raise Refusal(OUT_OF_MEMORY, f"{size_bytes} bytes are more than the free {self.free_bytes}")
        allocation = Allocation(size_bytes)
        allocation.poison("__asan_poison_memory_region")
        self.live[allocation.address] = allocation
        self.free_bytes -= size_bytes
        return allocation.address

    def free(self, address):
        if address not in self.live:
            raise Refusal(INVALID_VALUE, "freeing what is not allocated")
        allocation = self.live.pop(address)
        allocation.poison("__asan_unpoison_memory_region")
        allocation.pages.close()
        self.free_bytes += allocation.size_bytes

    def find(self, address):
        inside = (found for found in list(self.live.values()) if found.address <= address < found.end)
        return self.live.get(address) or next(inside, None)

    def require(self, address, size_bytes, status=INVALID_VALUE):
        allocation = self.find(address)
        if allocation is None or address + size_bytes > allocation.end:
            raise Refusal(status, f"{size_bytes} bytes lie outside every allocation")
        return allocation
