"""The host's side of the kernels' `Chains`: starting values, and a workload that counts its own steps."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from warpmeter.hardware.driver import Buffer
from warpmeter.kernels._cuda.kernel import DTYPES
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.kernels._cuda.program import Program
from warpmeter.kernels._cuda.timestamps import Timestamps
from warpmeter.workload import GpuWorkload, WrongOutput, expect

TABLE = 1024  # as in common.cuh and common.py
PAIRED = ("fp16", "bf16")  # the types of which a register holds two


def encode(dtype: str, values: ArrayLike) -> NDArray[Any]:
    """Encode numbers as the device holds them. Both halves of a pair get the same number."""
    if dtype not in PAIRED:
        return np.asarray(values).astype(DTYPES[dtype])
    if dtype == "fp16":
        halves = np.asarray(values, np.float16).view(np.uint16).astype(np.uint32)
    else:
        halves = np.asarray(values, np.float32).view(np.uint32) >> np.uint32(16)
    return np.asarray(halves * 0x10001, np.uint32)


def _all_finite(dtype: str, values: NDArray[Any]) -> bool:
    if dtype in PAIRED:
        exponent = 0x7C00 if dtype == "fp16" else 0x7F80
        return bool((values.view(np.uint16) & exponent != exponent).all())
    return bool(np.isfinite(values).all())


class Chains:
    """Launches of a kernel `(out, starts, a, iterations, timestamps, *more)` with `count` chains a thread."""

    def __init__(self, program: Program, grid: Grid, dtype: str, count: int, *more: object) -> None:
        self.program = program
        self.grid = grid
        self.dtype = dtype
        self.count = count
        self.more = more
        self.out = Buffer(count * grid.threads, DTYPES[dtype])
        self.timestamps = Timestamps(grid)

        random = np.random.default_rng(0)
        # Counting stays exact up to 256 even in bf16.
        self.counting_starts = random.integers(-64, 0, TABLE)
        starts = random.uniform(-1, 1, TABLE)
        # Chains with a factor near +1 would settle on one value, and draw less power than real data.
        if dtype == "int32":
            starts = starts * 2**30
            factor: float = 0x41C64E6D
        elif dtype in PAIRED:
            factor = -1.0
        else:
            factor = -1 + 2**-24
        self.timed = Buffer.of(encode(dtype, starts)), encode(dtype, factor)  # `starts` and `a`
        self.last_iterations = 0
        self.checksums: dict[int, int] = {}  # of the output, by the iterations

    def enqueue(self, iterations: int) -> None:
        self.last_iterations = iterations
        self.program(self.grid, self.out, *self.timed, iterations, self.timestamps, *self.more)

    def _run_counting(self, iterations: int, more: tuple[object, ...]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Launch with a = 1, so that a step adds one. Return where the chains began and ended.

        Each array has a row for each chain, and a column for each thread.
        """
        starts = Buffer.of(encode(self.dtype, self.counting_starts))
        one = encode(self.dtype, 1)
        rolled = [np.roll(self.counting_starts, -chain) for chain in range(self.count)]
        began = np.stack([np.resize(row, self.grid.threads) for row in rolled])
        self.out.poison()
        self.program(self.grid, self.out, starts, one, iterations, self.timestamps, *more)
        return began, self.out.read().reshape(began.shape)

    def gains(self, iterations: int, *more: object) -> NDArray[np.float64]:
        """Launch with a = 1, and return how much each chain of each thread gained."""
        began, ended = self._run_counting(iterations, more)
        return np.asarray(ended - began, np.float64)

    def verify(self, gain: Callable[[int], ArrayLike]) -> None:
        """Check that with a = 1 each chain gains `gain(iterations)`: one number, or one a thread."""
        for iterations in (1, 2):
            began, ended = self._run_counting(iterations, self.more)
            wanted = encode(self.dtype, began + np.asarray(gain(iterations)))
            expect(f"the chains after {iterations} iterations", ended, wanted)

    def check_values(self) -> NDArray[Any]:
        """Check that the timed outputs are finite and differ between threads, and return them."""
        out = self.out.read()
        if not _all_finite(self.dtype, out) or (out == out[0]).all():
            raise WrongOutput("the timed chains overflowed, or settled on one value")
        return out

    def check(self) -> None:
        """Do `check_values`, and check that the same launch gives the same output each time."""
        checksum = int(self.check_values().view(np.uint32).sum())
        if self.checksums.setdefault(self.last_iterations, checksum) != checksum:
            raise WrongOutput("the same launch gave two different outputs")

    def workload(self, work_per_thread: float, verify: Callable[[], None], **fields: Any) -> GpuWorkload:
        """These launches as a rate in GFLOP/s. `fields` override the workload's defaults."""
        defaults: dict[str, Any] = {
            "unit": "GFLOP/s",
            "evidence": self.program.evidence(self.grid),
            "enqueue": self.enqueue,
            "check": self.check,
        }
        return GpuWorkload(
            work_per_iteration=work_per_thread * self.grid.threads,
            verify=verify,
            counters=self.timestamps.counters,
            **(defaults | fields),
        )
