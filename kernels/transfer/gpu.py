"""Copies over the link to the host. There is no kernel: the copy engines do the work."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from warpmeter.hardware import driver
from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.driver import Buffer
from warpmeter.kernels._cuda.program import load
from warpmeter.kernels._support.gpu import BLOCKING, ONE_THREAD, fit, require_host_memory, rng
from warpmeter.workload import MIB, Frontend, GpuWorkload, expect, repeat

KERNELS = ()
SYSFS = Path("/sys")
MAX_QUEUED_COPIES = 256  # far more would fill the driver's queue


@contextmanager
def near(gpu: Gpu) -> Iterator[int | None]:
    """Run on the GPU's own NUMA node, so that memory first touched meanwhile lies there.

    Yields the node, or None if this process cannot run on it.
    """
    file = SYSFS / "bus/pci/devices" / gpu.pci_bus_id.lower() / "numa_node"
    node = int(file.read_text()) if file.exists() else -1
    local = {
        int(cpu.name.removeprefix("cpu")) for cpu in SYSFS.glob(f"devices/system/node/node{node}/cpu[0-9]*")
    }
    process = psutil.Process()
    allowed = process.cpu_affinity()
    chosen = [cpu for cpu in allowed if cpu in local]
    process.cpu_affinity(chosen or allowed)
    try:
        yield node if chosen else None
    finally:
        process.cpu_affinity(allowed)


def pinned(size_bytes: int) -> NDArray[Any]:
    """Allocate page-locked host memory, which is freed along with the array."""
    address = int(driver.call("cuMemHostAlloc", size_bytes, 0))
    memory = (ctypes.c_uint8 * size_bytes).from_address(address)
    driver.own(memory, "cuMemFreeHost", address)
    return np.frombuffer(memoryview(memory), np.uint8)


def copy(frontend: Frontend, direction: str, memory: str, size_bytes: int) -> GpuWorkload:
    """Copies "to_device" or "to_host", with "pinned" or "pageable" memory on the host."""
    (blocking,) = load(frontend, BLOCKING)
    from cupy.cuda import runtime

    require_host_memory(3 * size_bytes)  # with what it takes to verify
    device = Buffer(fit(frontend.gpu, size_bytes, size_bytes), np.uint8)
    pattern = rng().integers(256, size=min(size_bytes, MIB), dtype=np.uint8)
    with near(frontend.gpu) as node:
        host = pinned(size_bytes) if memory == "pinned" else np.empty(size_bytes, np.uint8)
        rows = host.reshape(-1, pattern.size)
        rows[:] = pattern
    if direction == "to_device":
        source = host.ctypes.data
        target = device.address
        kind = runtime.memcpyHostToDevice
    else:
        source = device.address
        target = host.ctypes.data
        kind = runtime.memcpyDeviceToHost
    enqueue = repeat(lambda: runtime.memcpyAsync(target, source, size_bytes, kind, 0))

    def verify() -> None:
        if direction == "to_host":
            device.write(host)
            host[:] = 0
        else:
            device.poison()
        enqueue(1)
        driver.synchronize()
        arrived = host if direction == "to_host" else device.read()
        expect("the bytes copied", arrived.reshape(rows.shape), pattern)

    def block_stream(iterations: int) -> None:
        """Block the stream while pinned copies queue up. A pageable copy makes the host wait anyway."""
        if memory == "pinned":
            blocking(ONE_THREAD, 200_000 + 10_000 * iterations)

    return GpuWorkload(
        unit="GB/s",
        work_per_iteration=size_bytes,
        enqueue=enqueue,
        block_stream=block_stream,
        verify=verify,
        max_iterations=MAX_QUEUED_COPIES,
        evidence={"numa_node": node},
    )
