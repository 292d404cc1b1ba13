"""Copies between GPUs, and to the host on several streams at once. The copy engines do the work."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpmeter.hardware import driver
from warpmeter.hardware.devices import SWITCH, Gpu
from warpmeter.hardware.driver import call, current
from warpmeter.kernels._support.gpu import require_host_memory
from warpmeter.kernels.bandwidth.reading import power_of_two_below
from warpmeter.kernels.interconnect.streams import Stream, context, together
from warpmeter.kernels.transfer.gpu import near, pinned
from warpmeter.workload import MIB, Frontend, GpuWorkload, expect

KERNELS = ()
BLOCK_BYTES = 4 * MIB
Copy = tuple[Stream, Callable[[], None], Callable[[], None]]  # with what enqueues it, and what checks it
_enabled: list[tuple[int, int]] = []


def _block(seed: int) -> NDArray[Any]:
    return np.random.default_rng(seed).integers(1 << 32, size=BLOCK_BYTES // 4, dtype=np.uint32)


def _size_bytes(gpu: Gpu, most_bytes: int) -> int:
    """The GPUs with fast links, which need long copies, are those with a large L2."""
    return min(power_of_two_below(max(4 * gpu.l2_bytes, 16 * MIB)), most_bytes)


def _at_once(frontend: Frontend, copies: Sequence[Copy], size_bytes: int, **evidence: Any) -> GpuWorkload:
    streams, steps, checks = zip(*copies, strict=True)

    def each(calls: Sequence[Callable[[], None]]) -> None:
        for one in calls:
            one()

    step, check = partial(each, steps), partial(each, checks)
    return together(
        frontend, streams, step, size_bytes * len(copies), check, footprint_bytes=size_bytes, **evidence
    )


def nvlinks_between(a: Gpu, b: Gpu) -> int:
    """How many can carry a copy, by where NVML says that each leads."""
    ends_a, ends_b = a.board.nvlinks or (), b.board.nvlinks or ()
    return min(ends_a.count(SWITCH), ends_b.count(SWITCH)) or ends_a.count(b.pci_bus_id.upper())


def _connect(a: int, b: int) -> bool:
    """Peer access for this pair alone, since a GPU may have only 8 peers. Gives whether there is any."""
    while _enabled:
        here, there = _enabled.pop()
        with current(context(here)):
            call("cuCtxDisablePeerAccess", context(there))
    if not all(call("cuDeviceCanAccessPeer", *pair) for pair in ((a, b), (b, a))):
        return False
    for here, there in ((a, b), (b, a)):
        with current(context(here)):
            call("cuCtxEnablePeerAccess", context(there), 0)
        _enabled.append((here, there))
    return True


def _peer_copy(source: Stream, target: Stream, size_bytes: int, seed: int) -> Copy:
    block = _block(seed)
    sent, arrived = source.buffer(size_bytes, block, True), target.buffer(size_bytes, block, False)

    def step() -> None:
        source.call(
            "cuMemcpyPeerAsync", arrived.address, target.context, sent.address, source.context, size_bytes
        )

    return source, step, partial(target.expect, f"the copy to {target.gpu.device}", arrived, block)


def peer(frontend: Frontend, node: Sequence[Gpu], pair: str, ways: int) -> GpuWorkload:
    a, b = ([gpu.device for gpu in node].index(device) for device in pair.split("-"))
    nvlinks, link = nvlinks_between(node[a], node[b]), "host"
    if _connect(a, b):
        # Only NVLink has native atomics. That shows it where NVML, as in a virtual machine, does not.
        atomics = driver.api().CUdevice_P2PAttribute.CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED
        link = "nvlink" if nvlinks or call("cuDeviceGetP2PAttribute", atomics, a, b) else "pcie"
    ends, size_bytes = (Stream(node[a], a), Stream(node[b], b)), _size_bytes(node[a], 128 * MIB)
    copies = [_peer_copy(ends[way], ends[1 - way], size_bytes, way) for way in range(ways)]
    return _at_once(frontend, copies, size_bytes, link=link, nvlinks=nvlinks, gpus=pair.split("-"))


def _host_copy(stream: Stream, direction: str, size_bytes: int, seed: int) -> Copy:
    block, to_device = _block(seed), direction == "to_device"
    device = stream.buffer(size_bytes, block, filled=not to_device)
    with near(stream.gpu), current(stream.context):
        host = pinned(size_bytes).view(np.uint32).reshape(-1, block.size)
        host[:] = block * to_device

    def step() -> None:
        if to_device:
            stream.call("cuMemcpyHtoDAsync", device.address, host.ctypes.data, size_bytes)
        else:
            stream.call("cuMemcpyDtoHAsync", host.ctypes.data, device.address, size_bytes)

    def check() -> None:
        stream.expect(f"the words on {stream.gpu.device}", device, block)
        expect(f"the host's words for {stream.gpu.device}", host, block)

    return stream, step, check


def host(frontend: Frontend, gpus: Sequence[Gpu], directions: Sequence[str]) -> GpuWorkload:
    """Pinned copies, each on a stream of its own, with memory on its GPU's own NUMA node."""
    size_bytes = _size_bytes(gpus[0], 64 * MIB)
    wanted = [(Stream(gpu, at), direction) for at, gpu in enumerate(gpus) for direction in directions]
    require_host_memory(size_bytes * len(wanted))
    copies = [_host_copy(*each, size_bytes, seed) for seed, each in enumerate(wanted)]
    return _at_once(frontend, copies, size_bytes)
