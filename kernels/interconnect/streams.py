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

QUEUED = 64  # steps in a sample; far more would fill the driver's queues


@cache
def context(ordinal: int) -> object:
    return call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", ordinal))


class Stream:
    """One that waits for no other, on the GPU that this process sees as `ordinal`."""

    def __init__(self, gpu: Gpu, ordinal: int) -> None:
        self.gpu, self.context = gpu, context(ordinal)
        with current(self.context):
            self.handle = call("cuStreamCreate", driver.api().CUstream_flags.CU_STREAM_NON_BLOCKING.value)
            driver.own(self, "cuStreamDestroy", self.handle)
            self.done = Event()

    def call(self, function: str, *arguments: object) -> None:
        """A driver function whose last argument is the stream."""
        with current(self.context):
            call(function, *arguments, self.handle)

    def buffer(self, size_bytes: int, block: NDArray[Any], filled: bool) -> Buffer:
        """`block` over and over, or else poison. It is ready when this returns."""
        with current(self.context):
            made = Buffer(fit(self.gpu, size_bytes, size_bytes) // block.itemsize, block.dtype)
            for start in range(0, made.count, block.size) if filled else ():
                made.write(block[: made.count - start], start)
            if not filled:
                made.poison()
            call("cuCtxSynchronize")
        return made

    def expect(self, what: str, buffer: Buffer, block: NDArray[Any]) -> None:
        with current(self.context):
            for start in range(0, buffer.count, block.size):
                words = buffer.read(block.size, start)
                expect(f"{what}, from word {start:,}", words, block[: words.size])


def together(
    frontend: Frontend,
    streams: Sequence[Stream],
    step: Callable[[], None],
    size_bytes: float,
    check: Callable[[], None],
    **evidence: Any,
) -> GpuWorkload:
    """`step` enqueues work on the streams, and `check` looks at what arrived, before the timing and after."""
    (blocking,), fork = load(frontend, BLOCKING), Event()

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

    def verify() -> None:
        enqueue(1)
        driver.synchronize()
        check()

    return GpuWorkload(
        unit="GB/s",
        work_per_iteration=size_bytes,
        enqueue=enqueue,
        block_stream=lambda iterations: blocking(
            ONE_THREAD, 200_000 + 25_000 * (iterations + 2) * len(streams)
        ),
        verify=verify,
        check=check,
        max_iterations=QUEUED,
        evidence={"gpus": list(dict.fromkeys(stream.gpu.device for stream in streams)), **evidence},
    )
