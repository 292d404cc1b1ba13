"""Copies between GPUs, and to the host on several streams at once. The copy engines do the work."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from warpmeter.hardware import driver
from warpmeter.hardware.devices import SWITCH, Gpu
from warpmeter.hardware.driver import call, current
from warpmeter.kernels._support.gpu import require_host_memory
from warpmeter.kernels.bandwidth.reading import power_of_two_below
from warpmeter.kernels.interconnect.streams import GpuStream, context, together
from warpmeter.kernels.transfer.gpu import near, pinned
from warpmeter.workload import MIB, Frontend, GpuWorkload, expect

KERNELS = ()
BLOCK_BYTES = 4 * MIB
_enabled_peers: list[tuple[int, int]] = []  # by ordinal: a GPU, and the one whose memory it may access


class _StreamCopy(NamedTuple):
    """A copy on a stream of its own."""

    stream: GpuStream
    enqueue: Callable[[], None]
    check: Callable[[], None]


def _random_block(seed: int) -> NDArray[Any]:
    return np.random.default_rng(seed).integers(1 << 32, size=BLOCK_BYTES // 4, dtype=np.uint32)


def _copy_bytes(gpu: Gpu, max_bytes: int) -> int:
    """The size of one copy. Fast links need long copies, and the GPUs that have them have a large L2."""
    return min(power_of_two_below(max(4 * gpu.l2_bytes, 16 * MIB)), max_bytes)


def _at_once(
    frontend: Frontend, copies: Sequence[_StreamCopy], size_bytes: int, **evidence: Any
) -> GpuWorkload:
    """A workload of all these copies at the same time. Each has `size_bytes`."""

    def step() -> None:
        for copy in copies:
            copy.enqueue()

    def check() -> None:
        for copy in copies:
            copy.check()

    return together(
        frontend,
        streams=[copy.stream for copy in copies],
        step=step,
        size_bytes=size_bytes * len(copies),
        check=check,
        footprint_bytes=size_bytes,
        **evidence,
    )


def nvlinks_between(a: Gpu, b: Gpu) -> int:
    """How many NVLinks can carry a copy between two GPUs, by where NVML says that each leads."""
    ends_a = a.board.nvlinks or ()
    ends_b = b.board.nvlinks or ()
    through_switch = min(ends_a.count(SWITCH), ends_b.count(SWITCH))
    return through_switch or ends_a.count(b.pci_bus_id.upper())


def _connect(a: int, b: int) -> bool:
    """Enable peer access for this pair alone, and return whether they have it.

    A GPU may have only 8 peers, so the pair before is disconnected.
    """
    while _enabled_peers:
        here, there = _enabled_peers.pop()
        with current(context(here)):
            call("cuCtxDisablePeerAccess", context(there))
    if not all(call("cuDeviceCanAccessPeer", *pair) for pair in ((a, b), (b, a))):
        return False
    for here, there in ((a, b), (b, a)):
        with current(context(here)):
            call("cuCtxEnablePeerAccess", context(there), 0)
        _enabled_peers.append((here, there))
    return True


def _peer_copy(source: GpuStream, target: GpuStream, size_bytes: int, seed: int) -> _StreamCopy:
    block = _random_block(seed)
    sent = source.buffer(size_bytes, block, filled=True)
    arrived = target.buffer(size_bytes, block, filled=False)

    def step() -> None:
        source.call(
            "cuMemcpyPeerAsync", arrived.address, target.context, sent.address, source.context, size_bytes
        )

    check = partial(target.expect, f"the copy to {target.gpu.device}", arrived, block)
    return _StreamCopy(source, enqueue=step, check=check)


def _direct_link(a: int, b: int, nvlinks: int) -> str:
    """What joins two GPUs that have peer access: "nvlink" or "pcie"."""
    # Only NVLink has native atomics. That shows it where NVML, as in a virtual machine, does not.
    atomics = driver.api().CUdevice_P2PAttribute.CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED
    return "nvlink" if nvlinks or call("cuDeviceGetP2PAttribute", atomics, a, b) else "pcie"


def peer(frontend: Frontend, node: Sequence[Gpu], pair: str, ways: int) -> GpuWorkload:
    """Copies between a pair such as "gpu0-gpu1": from the first to the second, or both ways at once."""
    devices = [gpu.device for gpu in node]
    names = pair.split("-")
    a, b = (devices.index(name) for name in names)
    nvlinks = nvlinks_between(node[a], node[b])
    link = _direct_link(a, b, nvlinks) if _connect(a, b) else "host"
    streams = GpuStream(node[a], a), GpuStream(node[b], b)
    size_bytes = _copy_bytes(node[a], 128 * MIB)
    copies = [_peer_copy(streams[way], streams[1 - way], size_bytes, seed=way) for way in range(ways)]
    return _at_once(frontend, copies, size_bytes, link=link, nvlinks=nvlinks, gpus=names)


def _host_copy(stream: GpuStream, direction: str, size_bytes: int, seed: int) -> _StreamCopy:
    block = _random_block(seed)
    to_device = direction == "to_device"
    device = stream.buffer(size_bytes, block, filled=not to_device)
    with near(stream.gpu), current(stream.context):
        host = pinned(size_bytes).view(np.uint32).reshape(-1, block.size)
        host[:] = block if to_device else 0

    def step() -> None:
        if to_device:
            stream.call("cuMemcpyHtoDAsync", device.address, host.ctypes.data, size_bytes)
        else:
            stream.call("cuMemcpyDtoHAsync", host.ctypes.data, device.address, size_bytes)

    def check() -> None:
        stream.expect(f"the words on {stream.gpu.device}", device, block)
        expect(f"the host's words for {stream.gpu.device}", host, block)

    return _StreamCopy(stream, enqueue=step, check=check)


def host(frontend: Frontend, gpus: Sequence[Gpu], directions: Sequence[str]) -> GpuWorkload:
    """Pinned copies, each on a stream of its own, with memory on its GPU's own NUMA node."""
    size_bytes = _copy_bytes(gpus[0], 64 * MIB)
    wanted = []
    for ordinal, gpu in enumerate(gpus):
        wanted += [(GpuStream(gpu, ordinal), direction) for direction in directions]
    require_host_memory(size_bytes * len(wanted))
    copies = [
        _host_copy(stream, direction, size_bytes, seed) for seed, (stream, direction) in enumerate(wanted)
    ]
    return _at_once(frontend, copies, size_bytes)
