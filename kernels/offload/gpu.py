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
    "multiply": Kernel("offload", "update", ("multiply",), "u32* u32", claims=_MOVES),
    "xor": Kernel("offload", "update", ("exclusive_or",), "u32* u32", claims=_MOVES),
    "heavy": Kernel("offload", "heavy", (HEAVY_STEPS,), "fp32* fp32", claims=(Has("FFMA", 4 * HEAVY_STEPS),)),
}
KERNELS = tuple(OPS.values())
ODD = 0x9E3779B1  # multiplying by it never makes a word zero
VERIFIED_ELEMENTS = 1 << 16


def _grid(elements: int) -> Grid:
    """A thread for every four elements."""
    return Grid(max(elements // 1024, 1), min(elements // 4, 256))


def _after_calls(op: str, start: NDArray[Any], calls: int) -> Any:
    """What the array holds after an odd number of calls with the operand that `verify` uses."""
    if op == "heavy":
        return start + calls * HEAVY_STEPS
    if op == "xor":
        return start ^ ODD
    return start * pow(ODD, calls, 1 << 32)


def apply(frontend: Frontend, op: str, data: str, elements: int) -> HostWorkload:
    """One update of an array in place. `data` is "resident" on the GPU, "copied" or "pinned"."""
    (program,) = load(frontend, OPS[op], dispatch=True)
    fit(frontend.gpu, 4 * elements, 4 * elements)
    require_host_memory(4 * elements)
    dtype = np.float32 if op == "heavy" else np.uint32
    start = rng().integers(1, 1000, min(elements, VERIFIED_ELEMENTS)).astype(dtype)
    with near(frontend.gpu):
        host_bytes = pinned(4 * elements) if data == "pinned" else np.empty(4 * elements, np.uint8)
        host = host_bytes.view(dtype)
        host.reshape(-1, start.size)[:] = start
    device = Buffer.of(host)

    def call(array: NDArray[Any], operand: float) -> Callable[[int], None]:
        launch = program.bind(_grid(array.size), device, operand)
        if data == "resident":
            return repeat(launch, driver.synchronize)
        to_device = partial(driver.call, "cuMemcpyHtoD", device.address, array.ctypes.data, array.nbytes)
        to_host = partial(driver.call, "cuMemcpyDtoH", array.ctypes.data, device.address, array.nbytes)
        return repeat(to_device, launch, to_host)

    def verify() -> None:
        part = host[: start.size]
        call(part, 1 if op == "heavy" else ODD)(3)
        result = device.read(start.size) if data == "resident" else part
        expect("the array after 3 calls", result, _after_calls(op, start, 3))

    return HostWorkload(
        unit="ns",
        work_per_iteration=1,
        call=call(host, -1 if op == "heavy" else ODD),
        verify=verify,
        evidence=program.evidence(_grid(elements)) | footprint(frontend.gpu, host.nbytes),
    )
