"""Data for the GPU's workloads, and the clock around kernels that are not ours."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpmeter.hardware import driver, host
from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.driver import Buffer
from warpmeter.kernels._cuda.kernel import Kernel
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.kernels._cuda.program import CANARY, Program
from warpmeter.kernels._cuda.timestamps import Timestamps, elapsed
from warpmeter.workload import MIB, Counters, Unsupported, expect

BLOCKING = CANARY
HOLD = Kernel("_support", "hold", (), "u32* u64", frontends=("cupy",))
TIMING = Kernel("_support", "timing", (), "u64* u32", frontends=("cupy",))
FILL = Kernel("_support", "fill", (), "u32* u32 u32 u32 u32 u32 u32")
LINK = Kernel("_support", "link_nodes", (), "u64* u64 u32* u32")
KERNELS = (BLOCKING, HOLD, TIMING, FILL, LINK)

ONE_THREAD = Grid(1, 1)
COMPARED_BYTES = 16 * MIB  # every SM has had a part in so much output, and reading it takes about 3 ms
_ODD_FACTOR = 0x9E3779B1
_ALL_BITS = 0xFFFFFFFF


def rng() -> np.random.Generator:
    """A generator that gives the same numbers in every run."""
    return np.random.default_rng(0)


def fit(gpu: Gpu, wanted_bytes: int, least_bytes: int, buffers: float = 1) -> int:
    """The size of each of `buffers`: as wanted, or halved until all fit in half of the free memory.

    Raises `Unsupported` if that takes it below `least_bytes`.
    """
    free_bytes = driver.free_bytes()
    if gpu.integrated:
        free_bytes = min(free_bytes, host.memory_bytes()[1])
    size_bytes = wanted_bytes
    while size_bytes * buffers > free_bytes / 2:
        size_bytes //= 2
        if size_bytes < least_bytes:
            needed_mib = least_bytes * buffers / MIB
            raise Unsupported(
                f"needs {needed_mib:.0f} MiB, more than half of the GPU's free {free_bytes // MIB} MiB"
            )
    return size_bytes


def require_host_memory(size_bytes: int) -> None:
    """Raise `Unsupported` if this is over half of the host's free memory.

    A container's limit would otherwise have the process killed.
    """
    free_bytes = host.memory_bytes()[1]
    if size_bytes > free_bytes / 2:
        raise Unsupported(
            f"needs {size_bytes // MIB} MiB, more than half of the host's free {free_bytes // MIB} MiB"
        )


def footprint(gpu: Gpu, size_bytes: int, shrunk: bool = False) -> dict[str, Any]:
    """The evidence on how much memory a kernel touches."""
    return {"footprint_bytes": size_bytes, "fits_last_cache": size_bytes <= gpu.l2_bytes, "shrunk": shrunk}


def fill_random(fill: Program, buffer: Buffer, kept: int = 0x807FFFFF, bits: int = 0x3F800000) -> None:
    """Fill with random words, masked by `kept` and then with `bits` set.

    By default they are fp32 of either sign, and of size 1 to 2.
    """
    fill(fill.full_grid(), buffer, buffer.size_bytes // 4, _ALL_BITS, _ODD_FACTOR, 15, kept, bits)


def same_each_time(out: Buffer, again: Callable[[], object]) -> Callable[[], None]:
    """Make a check that the timed work always leaves the same first `COMPARED_BYTES` in `out`.

    `again` repeats that work.
    """
    first: list[NDArray[Any]] = []

    def words() -> NDArray[Any]:
        return out.read(COMPARED_BYTES // out.dtype.itemsize).view(np.uint32)

    def check() -> None:
        if not first:
            first.append(words())
            again()
        expect("the output of the same launch again", words(), first[0])

    return check


def fill_indices(fill: Program, buffer: Buffer, count: int, shuffled: bool) -> None:
    """Fill with the numbers below `count`, a power of two, each once."""
    factor = _ODD_FACTOR if shuffled else 1
    shift = count.bit_length() // 2 if shuffled else 31
    fill(fill.full_grid(), buffer, count, count - 1, factor, shift, _ALL_BITS, 0)


class TimingKernel:
    """Measures the mean clock between two points of the stream, for work that writes no timestamps."""

    def __init__(self, timer: Program) -> None:
        self.timer = timer
        self.grid = Grid(timer.sms, 32)
        self.timestamps = Timestamps(self.grid)

    def open(self) -> None:
        """Enqueue the first timestamp."""
        self.timer(self.grid, self.timestamps, 0)

    def close(self) -> None:
        """Enqueue the second timestamp."""
        self.timer(self.grid, self.timestamps, 1)

    def counters(self) -> Counters:
        """The cycles and the clock between the two, on the SMs that wrote both."""
        timestamps = self.timestamps.read()
        begin = timestamps[::2]
        end = timestamps[1::2]
        _, in_begin, in_end = np.intersect1d(begin["sm"], end["sm"], return_indices=True)
        return elapsed(begin[in_begin], end[in_end])
