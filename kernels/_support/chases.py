"""Random cycles in the GPU's memory, for the benchmarks that chase pointers."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from warpmeter.hardware import driver
from warpmeter.hardware.driver import Buffer
from warpmeter.kernels._cuda.program import Program
from warpmeter.kernels._support.gpu import require_host_memory, rng

NODE_BYTES = 128  # a node has a cache line to itself


@lru_cache(maxsize=1)
def _shuffled(count: int) -> NDArray[np.uint32]:
    return rng().permutation(count).astype(np.uint32)


def random_cycles(nodes: int, count: int) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """Make `count` separate cycles. Return their nodes in order, a row each, and each node's successor.

    Chases that shared one cycle would catch each other up, and then hit the cache.
    """
    order = _shuffled(nodes)[: nodes - nodes % count].reshape(count, -1)
    following = np.zeros(nodes, np.uint32)
    following[order] = np.roll(order, -1, axis=1)
    return order, following


class PointerChases:
    """Pointer chases through device memory, a node to a line. Each resumes where it last stopped."""

    def __init__(self, link: Program, size_bytes: int, count: int = 1) -> None:
        require_host_memory(size_bytes // 4)
        self.order, following = random_cycles(size_bytes // NODE_BYTES, count)
        self.nodes = Buffer(size_bytes // 8, np.uint64)
        table = Buffer.of(following)
        link(link.full_grid(), self.nodes, self.nodes.address, table, table.count)
        self.positions = Buffer.of(self.after(0))
        driver.synchronize()

    def after(self, loads: int) -> NDArray[np.uint64]:
        """Where each chase stands after this many loads."""
        nodes = self.order[:, loads % self.order.shape[1]].astype(np.uint64)
        return np.uint64(self.nodes.address) + np.uint64(NODE_BYTES) * nodes
