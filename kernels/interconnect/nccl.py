"""An all-reduce over the node's GPUs, by NCCL in this one process."""

import os
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from warpmeter.hardware import driver
from warpmeter.hardware.devices import Gpu
from warpmeter.kernels.interconnect.streams import GpuStream, context, together
from warpmeter.workload import MIB, Frontend, GpuWorkload, Unsupported

# NCCL opens sockets even within one process. These keep them on the loopback interface.
LOOPBACK_SETTINGS = {
    "NCCL_SOCKET_IFNAME": "=lo",
    "NCCL_NET": "Socket",
    "NCCL_NET_PLUGIN": "none",
    "NCCL_TUNER_PLUGIN": "none",
    "NCCL_PROFILER_PLUGIN": "none",
    "NCCL_IB_DISABLE": "1",
    "NCCL_OOB_NET_ENABLE": "0",
    "NCCL_RAS_ENABLE": "0",
    "NCCL_MNNVL_ENABLE": "0",
}
NO_SHARED_MEMORY = (
    "NCCL met a system error, which in a container is usually too little /dev/shm; "
    "start the container with --shm-size=1g"
)
# NCCL's statuses for a failed call of CUDA, and of the system.
CUDA_ERROR = 1
SYSTEM_ERROR = 2
_broken: list[str] = []  # why the communicators can no longer be used, once that is so


@cache
def _start(count: int) -> tuple[Any, list[Any]] | str:
    """Start NCCL on `count` GPUs. Return cupy's binding and a communicator for each, or why it failed."""
    # A job's settings may name another machine, or turn NVLink off.
    for name in list(os.environ):
        if name.startswith("NCCL_") and "DEBUG" not in name:
            del os.environ[name]
    os.environ.update(LOOPBACK_SETTINGS)
    try:
        from cupy_backends.cuda.libs import nccl
    except ImportError:
        return "NCCL is not installed: add the extra nccl12 or nccl13"
    try:
        with driver.current(context(0)):
            return nccl, nccl.NcclCommunicator.initAll(list(range(count)))
    except nccl.NcclError as error:
        if error.status == CUDA_ERROR:  # as with a broken switch; the others are mostly the container's doing
            raise
        return NO_SHARED_MEMORY if error.status == SYSTEM_ERROR else f"NCCL did not start: {error}"


def all_reduce(frontend: Frontend, node: Sequence[Gpu], size_bytes: int) -> GpuWorkload:
    """A sum of fp32 over all GPUs.

    The work is that of nccl-tests' bus bandwidth: what each GPU's link carries in a ring.
    """
    started = _start(len(node))
    if isinstance(started, str):
        raise Unsupported(started)
    if _broken:
        raise Unsupported(_broken[0])
    nccl, ranks = started
    streams = [GpuStream(gpu, ordinal) for ordinal, gpu in enumerate(node)]
    # Whole numbers, whose sum is exact in any order.
    integers = np.random.default_rng(0).integers(1024, size=(len(node), min(size_bytes, 4 * MIB) // 4))
    blocks = integers.astype(np.float32)
    total = integers.sum(axis=0).astype(np.float32)
    sent = [
        stream.buffer(size_bytes, block, filled=True) for stream, block in zip(streams, blocks, strict=True)
    ]
    sums = [stream.buffer(size_bytes, total, filled=False) for stream in streams]

    def launch() -> None:
        with driver.current(context(0)):  # NCCL changes the device
            nccl.groupStart()
            for rank, stream, given, out in zip(ranks, streams, sent, sums, strict=True):
                rank.allReduce(
                    given.address,
                    out.address,
                    out.count,
                    nccl.NCCL_FLOAT32,
                    nccl.NCCL_SUM,
                    int(stream.handle),
                )
            nccl.groupEnd()

    def step() -> None:
        try:
            launch()
        except nccl.NcclError as error:
            if error.status != SYSTEM_ERROR:
                raise
            # NCCL connects the ranks, and takes its shared memory, only in an algorithm's first collective.
            _broken.append(NO_SHARED_MEMORY)
            raise Unsupported(NO_SHARED_MEMORY) from None

    def check() -> None:
        for stream, out in zip(streams, sums, strict=True):
            stream.expect(f"the sums on {stream.gpu.device}", out, total)

    bus_bytes = size_bytes * 2 * (len(node) - 1) / len(node)
    return together(frontend, streams, step=step, size_bytes=bus_bytes, check=check, nccl=nccl.get_version())
