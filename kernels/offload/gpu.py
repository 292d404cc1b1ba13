"""One whole call to the GPU, as the caller waits for it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpmeter.hardware import driver
from warpmeter.hardware.driver import Buffer
from warpmeter.kernels._cuda.claims import Has
from warpmeter.kernels._cuda.kernel import Kernel
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.kernels._cuda.program import load
from warpmeter.kernels._support.gpu import fit, footprint, require_host_memory, rng
from warpmeter.kernels.offload import HEAVY_STEPS
from warpmeter.kernels.transfer.gpu import near, pinned
from warpmeter.workload import Frontend, HostWorkload, expect, repeat

_MOVES = Has("LDG|LD", 4), Has("STG|ST", 4)
OPS = {
    "multiply": Kernel("offload", "update", ("multiply",), "u32* u32", _MOVES),
    "xor": Kernel("offload", "update", ("exclusive_or",), "u32* u32", _MOVES),
    "heavy": Kernel("offload", "heavy", (HEAVY_STEPS,), "fp32* fp32", (Has("FFMA", 4 * HEAVY_STEPS),)),
}
KERNELS = tuple(OPS.values())
ODD = 0x9E3779B1  # multiplying by it never makes a word zero
VERIFIED_ELEMENTS = 1 << 16


def apply(frontend: Frontend, op: str, data: str, elements: int) -> HostWorkload:
    (program,) = load(frontend, OPS[op], dispatch=True)
    fit(frontend.gpu, 4 * elements, 4 * elements)
    require_host_memory(4 * elements)
    start = rng().integers(1, 1000, min(elements, VERIFIED_ELEMENTS)).astype("f4" if op == "heavy" else "u4")
    with near(frontend.gpu):
        host = (pinned(4 * elements) if data == "pinned" else np.empty(4 * elements, "u1")).view(start.dtype)
        host.reshape(-1, start.size)[:] = start
    device = Buffer.of(host)

    def grid(count: int) -> Grid:
        return Grid(max(count // 1024, 1), min(count // 4, 256))

    def call(array: NDArray[Any], value: float) -> Callable[[int], None]:
        launch = program.bind(grid(array.size), device, value)
        if data == "resident":
            return repeat(launch, driver.synchronize)
        to_device = partial(driver.call, "cuMemcpyHtoD", device.address, array.ctypes.data, array.nbytes)
        to_host = partial(driver.call, "cuMemcpyDtoH", array.ctypes.data, device.address, array.nbytes)
        return repeat(to_device, launch, to_host)

    def verify() -> None:
        part = host[: start.size]
        call(part, 1 if op == "heavy" else ODD)(3)
        if op == "heavy":
            wanted = start + 3 * HEAVY_STEPS
        else:
            wanted = start ^ ODD if op == "xor" else start * pow(ODD, 3, 1 << 32)
        expect("the array after 3 calls", device.read(start.size) if data == "resident" else part, wanted)

    return HostWorkload(
        unit="ns",
        work_per_iteration=1,
        call=call(host, -1 if op == "heavy" else ODD),
        verify=verify,
        evidence=program.evidence(grid(elements)) | footprint(frontend.gpu, host.nbytes),
    )
