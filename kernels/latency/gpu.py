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
from warpmeter.kernels._support.chases import NODE_BYTES, PointerChases, random_cycles
from warpmeter.kernels._support.gpu import LINK, ONE_THREAD, fit, footprint
from warpmeter.workload import KIB, MIB, Frontend, GpuWorkload, expect

LOADS = 16  # per iteration
CHASE = Kernel(
    "latency",
    "chase",
    template=(LOADS,),
    signature="u64* int32 u64*",
    claims=(Loop("LDG.64", LOADS, share=0.7), Clocked("LDG.64")),
)
SHARED = Kernel(
    "latency",
    "chase_shared",
    template=(LOADS,),
    signature="u32* u32* int32 u64*",
    claims=(Loop("LDS", LOADS, share=0.7), Clocked("LDS")),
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
    footprint_evidence: dict[str, Any],
) -> GpuWorkload:
    """The time of one load, in a chase round a cycle of that many `nodes`.

    The first of `buffers` holds its position, which must be `after(loads)`.
    """
    timestamps = Timestamps(ONE_THREAD)
    evidence = program.evidence(ONE_THREAD) | footprint_evidence
    loads = 0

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
    """A chase through that much global memory."""
    program, link = load(frontend, CHASE, LINK)
    program.set_attribute("PREFERRED_SHARED_MEMORY_CARVEOUT", 0)  # leave all of it to L1
    chases = PointerChases(link, fit(frontend.gpu, size_bytes, size_bytes))
    footprint_evidence = footprint(frontend.gpu, size_bytes)
    return chase_workload(
        program,
        [chases.positions],
        after=chases.after,
        nodes=size_bytes // NODE_BYTES,
        footprint_evidence=footprint_evidence,
    )


def level(frontend: Frontend, name: str) -> GpuWorkload:
    """A chase inside "shared", "L1", "L2" or "DRAM"."""
    if name != "shared":
        return chase(frontend, footprint_bytes(frontend.gpu, name))
    (program,) = load(frontend, SHARED)
    order, following = random_cycles(TABLE, 1)
    buffers = [Buffer.of(order[:, 0]), Buffer.of(following)]
    return chase_workload(
        program,
        buffers,
        after=lambda loads: order[:, loads % TABLE],
        nodes=TABLE,
        footprint_evidence={"footprint_bytes": 4 * TABLE},
    )
