"""The host's side of `Chains`: starting values, and a workload that counts its own steps."""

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
PAIRED = ("fp16", "bf16")


def encode(dtype: str, values: ArrayLike) -> NDArray[Any]:
    """Numbers as the device holds them. Both halves of a pair get the same one."""
    if dtype not in PAIRED:
        return np.asarray(values).astype(DTYPES[dtype])
    if dtype == "fp16":
        halves = np.asarray(values, np.float16).view(np.uint16).astype(np.uint32)
    else:
        halves = np.asarray(values, np.float32).view(np.uint32) >> np.uint32(16)
    return np.asarray(halves * 0x10001, np.uint32)


def _finite(dtype: str, values: NDArray[Any]) -> bool:
    if dtype in PAIRED:
        exponent = 0x7C00 if dtype == "fp16" else 0x7F80
        return bool((values.view(np.uint16) & exponent != exponent).all())
    return bool(np.isfinite(values).all())


class Chains:
    """Launches of a kernel `(out, starts, a, iterations, timestamps, *more)` with `count` chains a thread."""

    def __init__(self, program: Program, grid: Grid, dtype: str, count: int, *more: object) -> None:
        self.program, self.grid, self.dtype, self.count, self.more = program, grid, dtype, count, more
        self.out, self.timestamps = Buffer(count * grid.threads, DTYPES[dtype]), Timestamps(grid)
        random = np.random.default_rng(0)
        # Counting stays exact up to 256 even in bf16.
        self.whole = random.integers(-64, 0, TABLE)
        # Chains with a factor near +1 would settle on one value, and draw less power than real data.
        starts, a = random.uniform(-1, 1, TABLE), -1.0 if dtype in PAIRED else -1 + 2**-24
        if dtype == "int32":
            starts, a = starts * 2**30, 0x41C64E6D
        self.timed = Buffer.of(encode(dtype, starts)), encode(dtype, a)
        self.iterations = 0
        self.seen: dict[int, int] = {}

    def enqueue(self, iterations: int) -> None:
        self.iterations = iterations
        self.program(self.grid, self.out, *self.timed, iterations, self.timestamps, *self.more)

    def _count(self, iterations: int, more: tuple[object, ...]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Where the chains begin and end with a = 1, a row for each."""
        starts, one = Buffer.of(encode(self.dtype, self.whole)), encode(self.dtype, 1)
        began = np.stack([np.resize(np.roll(self.whole, -c), self.grid.threads) for c in range(self.count)])
        self.out.poison()
        self.program(self.grid, self.out, starts, one, iterations, self.timestamps, *more)
        return began, self.out.read().reshape(began.shape)

    def gains(self, iterations: int, *more: object) -> NDArray[np.float64]:
        began, ended = self._count(iterations, more)
        return np.asarray(ended - began, np.float64)

    def verify(self, gain: Callable[[int], ArrayLike]) -> None:
        """With a = 1, each chain must end `gain(iterations)` above its start: one number, or one a thread."""
        for iterations in (1, 2):
            began, ended = self._count(iterations, self.more)
            wanted = encode(self.dtype, began + np.asarray(gain(iterations)))
            expect(f"the chains after {iterations} iterations", ended, wanted)

    def check_values(self) -> NDArray[Any]:
        """Timed outputs are finite, and differ between threads."""
        out = self.out.read()
        if not _finite(self.dtype, out) or (out == out[0]).all():
            raise WrongOutput("the timed chains overflowed, or settled on one value")
        return out

    def check(self) -> None:
        """And they are the same each time."""
        out = self.check_values()
        outcome = int(out.view(np.uint32).sum())
        if self.seen.setdefault(self.iterations, outcome) != outcome:
            raise WrongOutput("the same launch gave two different outputs")

    def workload(self, work_per_thread: float, verify: Callable[[], None], **fields: Any) -> GpuWorkload:
        """A rate in GFLOP/s, unless `fields` say otherwise."""
        defaults = {"unit": "GFLOP/s", "evidence": self.program.evidence(self.grid), "enqueue": self.enqueue}
        return GpuWorkload(
            work_per_iteration=work_per_thread * self.grid.threads,
            verify=verify,
            counters=self.timestamps.counters,
            **{"check": self.check, **defaults, **fields},
        )
