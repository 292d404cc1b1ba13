"""Launches of a kernel that does nothing, through each front end's own call."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from warpmeter.hardware.driver import Buffer, Graph, synchronize
from warpmeter.kernels._cuda.claims import Has
from warpmeter.kernels._cuda.kernel import Kernel
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.kernels._cuda.program import load
from warpmeter.kernels._support.gpu import BLOCKING, ONE_THREAD
from warpmeter.workload import Frontend, GpuWorkload, HostWorkload, expect, repeat

ARGUMENT_COUNTS = (1, 4, 16)
BURST = 32  # launches queued at once; far more would fill the driver's queue, and block the host
GRAPH_KERNELS = 100
TOUCH = {
    n: Kernel("launch", "touch", ("int32",) * n, "int32[] " * n, (Has("STG|ST", n),)) for n in ARGUMENT_COUNTS
}
KERNELS = tuple(TOUCH.values())


class _Launches:
    """One launch, or one graph of them, with the proof that it runs."""

    def __init__(self, frontend: Frontend, arguments: int, graph: bool = False) -> None:
        self.program, self.blocking = load(frontend, TOUCH[arguments], BLOCKING, dispatch=True)
        self.arrays = [Buffer(1, np.int32) for _ in range(arguments)]
        self.kernels = GRAPH_KERNELS if graph else 1
        self.launch = self._bind(ONE_THREAD)

    def _bind(self, grid: Grid) -> Callable[[], None]:
        if self.kernels == 1:
            return self.program.bind(grid, *self.arrays)
        return Graph(lambda stream: self.program.bind(grid, *self.arrays, stream=stream), self.kernels).launch

    def verify(self) -> None:
        for array in self.arrays:
            array.set_bytes(0)
        counting = self._bind(Grid(1, 2))
        repeat(counting)(3)
        expect("the launches counted", [array.read()[0] for array in self.arrays], 3 * self.kernels)

    def fields(self) -> dict[str, Any]:
        evidence = self.program.evidence(ONE_THREAD)
        return {"unit": "ns", "work_per_iteration": self.kernels, "verify": self.verify, "evidence": evidence}

    def on_host(self, burst: int) -> HostWorkload:
        return HostWorkload(
            call=repeat(self.launch), settle=synchronize, max_iterations=burst, **self.fields()
        )

    def on_device(self, burst: int) -> GpuWorkload:
        """Queued behind a held stream, so that the device never waits for Python."""
        self.launch()
        began = time.perf_counter_ns()
        repeat(self.launch)(burst)
        blocked_ns = 3 * (time.perf_counter_ns() - began) + 500_000

        def block_stream(_: int) -> None:
            self.blocking(ONE_THREAD, blocked_ns)

        return GpuWorkload(
            enqueue=repeat(self.launch),
            block_stream=block_stream,
            slope=True,
            max_iterations=burst,
            **self.fields(),
        )


def enqueue(frontend: Frontend, arguments: int) -> HostWorkload:
    return _Launches(frontend, arguments).on_host(4 * BURST)


def round_trip(frontend: Frontend) -> HostWorkload:
    launches = _Launches(frontend, 1)
    return HostWorkload(call=repeat(launches.launch, synchronize), **launches.fields())


def gap(frontend: Frontend, arguments: int) -> GpuWorkload:
    return _Launches(frontend, arguments).on_device(BURST)


def graph_enqueue(frontend: Frontend) -> HostWorkload:
    return _Launches(frontend, 1, graph=True).on_host(4)


def graph_gap(frontend: Frontend) -> GpuWorkload:
    return _Launches(frontend, 1, graph=True).on_device(8)
