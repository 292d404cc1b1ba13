"""Data for the GPU's workloads, and the clock around kernels that are not ours."""

from collections.abc import Callable
from functools import lru_cache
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
TIMING = Kernel("_support", "timing", (), "u64* u32", frontends=("cupy",))
FILL = Kernel("_support", "fill", (), "u32* u32 u32 u32 u32 u32 u32")
LINK = Kernel("_support", "link_nodes", (), "u64* u64 u32* u32")
KERNELS = (BLOCKING, TIMING, FILL, LINK)

ONE_THREAD = Grid(1, 1)
NODE_BYTES = 128
COMPARED_BYTES = 16 * MIB  # which every SM has had a part in, and which idles the GPU for about 3 ms
_ODD, _ALL = 0x9E3779B1, 0xFFFFFFFF


def rng() -> np.random.Generator:
    return np.random.default_rng(0)


def fit(gpu: Gpu, wanted_bytes: int, least_bytes: int, buffers: float = 1) -> int:
    """The size of each of `buffers`: as wanted, or halved until all fit in half of the free memory."""
    free = driver.free_bytes()
    if gpu.integrated:
        free = min(free, host.memory_bytes()[1])
    size = wanted_bytes
    while size * buffers > free / 2:
        size //= 2
        if size < least_bytes:
            needed = least_bytes * buffers / MIB
            raise Unsupported(f"needs {needed:.0f} MiB, more than half of the GPU's free {free // MIB} MiB")
    return size


def require_host_memory(size_bytes: int) -> None:
    """Skip, where a container's limit would have the process killed."""
    if size_bytes > (free := host.memory_bytes()[1]) / 2:
        raise Unsupported(
            f"needs {size_bytes // MIB} MiB, more than half of the host's free {free // MIB} MiB"
        )


def footprint(gpu: Gpu, size_bytes: int, shrunk: bool = False) -> dict[str, Any]:
    """The evidence on how much memory a kernel touches."""
    return {"footprint_bytes": size_bytes, "fits_last_cache": size_bytes <= gpu.l2_bytes, "shrunk": shrunk}


def fill_random(fill: Program, buffer: Buffer, kept: int = 0x807FFFFF, bits: int = 0x3F800000) -> None:
    """Random words, with the bits `kept` and then `bits` set. By default they are fp32 of size 1 to 2."""
    fill(fill.full_grid(), buffer, buffer.size_bytes // 4, _ALL, _ODD, 15, kept, bits)


def same_each_time(out: Buffer, again: Callable[[], object]) -> Callable[[], None]:
    """A check that the timed work always leaves the same first `COMPARED_BYTES`. `again` repeats it."""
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
    """The numbers below `count`, a power of two, each once."""
    odd, shift = (_ODD, count.bit_length() // 2) if shuffled else (1, 31)
    fill(fill.full_grid(), buffer, count, count - 1, odd, shift, _ALL, 0)


@lru_cache(maxsize=1)
def _shuffled(count: int) -> NDArray[np.uint32]:
    return rng().permutation(count).astype(np.uint32)


def cycles(nodes: int, count: int) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """`count` separate random cycles: their nodes in order, a row each, and the node after each node.

    PointerChases that shared one cycle would catch each other up, and then hit the cache.
    """
    order = _shuffled(nodes)[: nodes - nodes % count].reshape(count, -1)
    following = np.zeros(nodes, np.uint32)
    following[order] = np.roll(order, -1, axis=1)
    return order, following


class PointerChases:
    """Pointer chases through device memory, a node to a line. Each resumes where it last stopped."""

    def __init__(self, link: Program, size_bytes: int, count: int = 1) -> None:
        require_host_memory(size_bytes // 4)
        self.order, following = cycles(size_bytes // NODE_BYTES, count)
        self.nodes, table = Buffer(size_bytes // 8, np.uint64), Buffer.of(following)
        link(link.full_grid(), self.nodes, self.nodes.address, table, table.count)
        self.positions = Buffer.of(self.after(0))
        driver.synchronize()

    def after(self, loads: int) -> NDArray[np.uint64]:
        """Where each chase stands after this many loads."""
        nodes = self.order[:, loads % self.order.shape[1]].astype(np.uint64)
        return np.uint64(self.nodes.address) + np.uint64(NODE_BYTES) * nodes


class TimingKernel:
    """The mean clock between two points of the stream, for work that cannot timestamp it itself."""

    def __init__(self, timer: Program) -> None:
        self.timer, self.grid = timer, Grid(timer.sms, 32)
        self.timestamps = Timestamps(self.grid)

    def open(self) -> None:
        self.timer(self.grid, self.timestamps, 0)

    def close(self) -> None:
        self.timer(self.grid, self.timestamps, 1)

    def counters(self) -> Counters:
        timestamps = self.timestamps.read()
        begin, end = timestamps[::2], timestamps[1::2]
        _, first, last = np.intersect1d(begin["sm"], end["sm"], return_indices=True)
        return elapsed(begin[first], end[last])
