"""The host's side of `timestamp`: the clocks that a kernel's blocks read as they begin and end."""

import math

import numpy as np
from numpy.typing import NDArray

from warpmeter.hardware.driver import Buffer
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.workload import Counters

TIMED_BLOCKS = 4096  # as in common.cuh and common.py
TIMESTAMP = np.dtype([("cycles", np.uint64), ("ns", np.uint64), ("sm", np.uint64)])


class Timestamps(Buffer):
    def __init__(self, grid: Grid) -> None:
        super().__init__(2 * min(grid.blocks, TIMED_BLOCKS), TIMESTAMP)

    def sms(self) -> NDArray[np.int64]:
        """The SM that each block began on."""
        return self.read()["sm"][::2].astype(np.int64)

    def counters(self) -> Counters:
        timestamps = self.read()
        return elapsed(timestamps[::2], timestamps[1::2])


def elapsed(begin: NDArray[np.void], end: NDArray[np.void]) -> Counters:
    """Cycles against nanoseconds over all blocks, which averages out `globaltimer`'s coarse tick."""
    same = begin["sm"] == end["sm"]  # each SM counts its own cycles, and pre-emption can move a block
    begin, end = begin[same], end[same]
    cycles, ns = (int((end[name] - begin[name]).astype(np.int64).sum()) for name in ("cycles", "ns"))
    # A block can be kept from its first instruction by those beside it, so none need last the whole launch.
    _, one_of_each, sm = np.unique(begin["sm"], return_index=True, return_inverse=True)
    first = begin["cycles"][one_of_each]
    np.minimum.at(first, sm, begin["cycles"])
    spans = (end["cycles"] - first[sm]).astype(np.int64)
    return Counters(float(spans.max(initial=0)), 1e3 * cycles / ns if ns else math.nan)
