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
GRAPH_KERNELS = 100  # launches in one graph
TOUCH = {
    n: Kernel(
        "launch", "touch", template=("int32",) * n, signature="int32[] " * n, claims=(Has("STG|ST", n),)
    )
    for n in ARGUMENT_COUNTS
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
        """Check that three launches arrive. With a second thread, the kernel counts them."""
        for array in self.arrays:
            array.set_bytes(0)
        counting = self._bind(Grid(1, 2))
        repeat(counting)(3)
        expect("the launches counted", [array.read()[0] for array in self.arrays], 3 * self.kernels)

    def fields(self) -> dict[str, Any]:
        """What the workloads on the host and on the device have in common."""
        evidence = self.program.evidence(ONE_THREAD)
        return {"unit": "ns", "work_per_iteration": self.kernels, "verify": self.verify, "evidence": evidence}

    def on_host(self, burst: int) -> HostWorkload:
        """The host's time for a launch. A sample has at most `burst` of them."""
        return HostWorkload(
            call=repeat(self.launch), settle=synchronize, max_iterations=burst, **self.fields()
        )

    def on_device(self, burst: int) -> GpuWorkload:
        """The device's time for a launch. The stream is blocked first, so that it never waits for Python."""
        self.launch()
        began_ns = time.perf_counter_ns()
        repeat(self.launch)(burst)
        burst_ns = time.perf_counter_ns() - began_ns
        blocked_ns = 3 * burst_ns + 500_000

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
    """The host's time for one launch with that many arrays."""
    return _Launches(frontend, arguments).on_host(4 * BURST)


def round_trip(frontend: Frontend) -> HostWorkload:
    """The host's time to launch a kernel and wait for it."""
    launches = _Launches(frontend, arguments=1)
    return HostWorkload(call=repeat(launches.launch, synchronize), **launches.fields())


def gap(frontend: Frontend, arguments: int) -> GpuWorkload:
    """The device's time from one queued kernel to the next."""
    return _Launches(frontend, arguments).on_device(BURST)


def graph_enqueue(frontend: Frontend) -> HostWorkload:
    """The host's time for each kernel of a graph."""
    return _Launches(frontend, arguments=1, graph=True).on_host(burst=4)


def graph_gap(frontend: Frontend) -> GpuWorkload:
    """The device's time from one kernel of a graph to the next."""
    return _Launches(frontend, arguments=1, graph=True).on_device(burst=8)
