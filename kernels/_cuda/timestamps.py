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
    """The buffer in which each block leaves two timestamps: its begin, and then its end."""

    def __init__(self, grid: Grid) -> None:
        super().__init__(2 * min(grid.blocks, TIMED_BLOCKS), TIMESTAMP)

    def sms(self) -> NDArray[np.int64]:
        """The SM that each block began on."""
        return self.read()["sm"][::2].astype(np.int64)

    def counters(self) -> Counters:
        """The cycles and the clock of the last launch."""
        timestamps = self.read()
        return elapsed(timestamps[::2], timestamps[1::2])


def elapsed(begin: NDArray[np.void], end: NDArray[np.void]) -> Counters:
    """The cycles that the slowest SM took, and the mean clock, from each block's two timestamps.

    The clock is cycles over nanoseconds in all blocks together, which averages out `globaltimer`'s coarse
    tick.
    """
    stayed = begin["sm"] == end["sm"]  # each SM counts its own cycles, and pre-emption can move a block
    begin = begin[stayed]
    end = end[stayed]
    total_cycles = int((end["cycles"] - begin["cycles"]).astype(np.int64).sum())
    total_ns = int((end["ns"] - begin["ns"]).astype(np.int64).sum())
    clock_mhz = 1e3 * total_cycles / total_ns if total_ns else math.nan

    # A block can be kept from its first instruction by those beside it, so none need last the whole launch.
    _, one_block_of_each_sm, sm_of_block = np.unique(begin["sm"], return_index=True, return_inverse=True)
    first_cycle_of_sm = begin["cycles"][one_block_of_each_sm]
    np.minimum.at(first_cycle_of_sm, sm_of_block, begin["cycles"])
    spans = (end["cycles"] - first_cycle_of_sm[sm_of_block]).astype(np.int64)
    return Counters(cycles=float(spans.max(initial=0)), clock_mhz=clock_mhz)
