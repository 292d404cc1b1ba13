"""Streams on several GPUs that start together, timed as one by the first GPU's events."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from numpy.typing import NDArray

from warpmeter.hardware import driver
from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.driver import Buffer, Event, call, current
from warpmeter.kernels._cuda.program import load
from warpmeter.kernels._support.gpu import BLOCKING, ONE_THREAD, fit
from warpmeter.workload import Frontend, GpuWorkload, expect

MAX_QUEUED_STEPS = 64  # in a sample; far more would fill the driver's queues


@cache
def context(ordinal: int) -> object:
    """The primary context of the GPU that this process sees as `ordinal`."""
    return call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", ordinal))


class GpuStream:
    """A stream that waits for no other, on the GPU that this process sees as `ordinal`."""

    def __init__(self, gpu: Gpu, ordinal: int) -> None:
        self.gpu = gpu
        self.context = context(ordinal)
        with current(self.context):
            self.handle = call("cuStreamCreate", driver.api().CUstream_flags.CU_STREAM_NON_BLOCKING.value)
            driver.own(self, "cuStreamDestroy", self.handle)
            self.done = Event()

    def call(self, function: str, *arguments: object) -> None:
        """Call a driver function whose last argument is the stream."""
        with current(self.context):
            call(function, *arguments, self.handle)

    def buffer(self, size_bytes: int, block: NDArray[Any], filled: bool) -> Buffer:
        """Allocate a buffer that holds `block` over and over if `filled`, or else poison.

        It is ready when this returns.
        """
        with current(self.context):
            buffer = Buffer(fit(self.gpu, size_bytes, size_bytes) // block.itemsize, block.dtype)
            if filled:
                for start in range(0, buffer.count, block.size):
                    buffer.write(block[: buffer.count - start], start)
            else:
                buffer.poison()
            call("cuCtxSynchronize")
        return buffer

    def expect(self, what: str, buffer: Buffer, block: NDArray[Any]) -> None:
        """Raise `WrongOutput` unless the buffer holds `block` over and over."""
        with current(self.context):
            for start in range(0, buffer.count, block.size):
                words = buffer.read(block.size, start)
                expect(f"{what}, from word {start:,}", words, block[: words.size])


def together(
    frontend: Frontend,
    streams: Sequence[GpuStream],
    step: Callable[[], None],
    size_bytes: float,
    check: Callable[[], None],
    **evidence: Any,
) -> GpuWorkload:
    """A workload in which the streams start together, and which lasts until the last has ended.

    `step` enqueues work of `size_bytes` on the streams. `check` looks at what arrived, before the timing and
    after.
    """
    (blocking,) = load(frontend, BLOCKING)
    fork = Event()

    def enqueue(iterations: int) -> None:
        fork.record()
        for stream in streams:
            with current(stream.context):
                call("cuStreamWaitEvent", stream.handle, fork.handle, 0)
        for _ in range(iterations):
            step()
        for stream in streams:
            stream.call("cuEventRecord", stream.done.handle)
            call("cuStreamWaitEvent", 0, stream.done.handle, 0)

    def block_stream(iterations: int) -> None:
        blocked_ns = 200_000 + 25_000 * (iterations + 2) * len(streams)
        blocking(ONE_THREAD, blocked_ns)

    def verify() -> None:
        enqueue(1)
        driver.synchronize()
        check()

    return GpuWorkload(
        unit="GB/s",
        work_per_iteration=size_bytes,
        enqueue=enqueue,
        block_stream=block_stream,
        verify=verify,
        check=check,
        max_iterations=MAX_QUEUED_STEPS,
        evidence={"gpus": list(dict.fromkeys(stream.gpu.device for stream in streams)), **evidence},
    )
