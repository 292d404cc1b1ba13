"""One thread chasing pointers through a random cycle."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.driver import Buffer
from warpmeter.kernels._cuda.chains import TABLE
from warpmeter.kernels._cuda.claims import Clocked, Loop
from warpmeter.kernels._cuda.kernel import Kernel
from warpmeter.kernels._cuda.program import Program, load
from warpmeter.kernels._cuda.timestamps import Timestamps
from warpmeter.kernels._support.gpu import LINK, NODE_BYTES, ONE_THREAD, PointerChases, cycles, fit, footprint
from warpmeter.workload import KIB, MIB, Frontend, GpuWorkload, expect

LOADS = 16
CHASE = Kernel(
    "latency", "chase", (LOADS,), "u64* int32 u64*", (Loop("LDG.64", LOADS, 0.7), Clocked("LDG.64"))
)
SHARED = Kernel(
    "latency", "chase_shared", (LOADS,), "u32* u32* int32 u64*", (Loop("LDS", LOADS, 0.7), Clocked("LDS"))
)
KERNELS = (CHASE, SHARED)


def footprint_bytes(gpu: Gpu, level: str) -> int:
    """A size well inside one level. A quarter of L2 stays clear of the far half that large GPUs have."""
    return {"L1": 8 * KIB, "L2": gpu.l2_bytes // 4, "DRAM": max(4 * gpu.l2_bytes, 32 * MIB)}[level]


def chase_workload(
    program: Program,
    buffers: list[Buffer],
    after: Callable[[int], NDArray[Any]],
    nodes: int,
    info: dict[str, Any],
) -> GpuWorkload:
    """A chase whose position is the first of `buffers`, and should be `after(loads)`."""
    timestamps, evidence, loads = Timestamps(ONE_THREAD), program.evidence(ONE_THREAD) | info, 0

    def enqueue(iterations: int) -> None:
        nonlocal loads
        loads += iterations * LOADS
        program(ONE_THREAD, *buffers, iterations, timestamps)

    def check() -> None:
        expect(f"the position after {loads} loads", buffers[0].read(), after(loads))
        evidence["sm"] = int(timestamps.sms()[0])

    def verify() -> None:
        for iterations in (1, 2):
            enqueue(iterations)
            check()

    return GpuWorkload(
        unit="ns",
        work_per_iteration=LOADS,
        enqueue=enqueue,
        counters=timestamps.counters,
        timer="counters",
        slope=True,  # which also cancels the misses of each launch's cold L1
        warm_iterations=nodes // LOADS + 1,
        verify=verify,
        check=check,
        evidence=evidence,
    )


def chase(frontend: Frontend, size_bytes: int) -> GpuWorkload:
    program, link = load(frontend, CHASE, LINK)
    program.set_attribute("PREFERRED_SHARED_MEMORY_CARVEOUT", 0)  # leave all of it to L1
    chases = PointerChases(link, fit(frontend.gpu, size_bytes, size_bytes))
    info = footprint(frontend.gpu, size_bytes)
    return chase_workload(program, [chases.positions], chases.after, size_bytes // NODE_BYTES, info)


def level(frontend: Frontend, name: str) -> GpuWorkload:
    if name != "shared":
        return chase(frontend, footprint_bytes(frontend.gpu, name))
    (program,) = load(frontend, SHARED)
    order, following = cycles(TABLE, 1)
    buffers = [Buffer.of(order[:, 0]), Buffer.of(following)]
    return chase_workload(
        program, buffers, lambda loads: order[:, loads % TABLE], TABLE, {"footprint_bytes": 4 * TABLE}
    )
