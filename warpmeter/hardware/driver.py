"""The few CUDA driver calls that the kernels and the timers share.

Memory, events and graphs go through the driver rather than through cupy or numba, so that either front
end can be measured when the other is broken. All work is on the default stream, which both of them use.
"""

import ctypes
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class DriverError(RuntimeError):
    """A driver call failed."""


@cache
def api() -> Any:
    """The driver's bindings. They come with the CUDA extras, so they are imported on first use."""
    from cuda.bindings import driver

    return driver


def call(function: str, *arguments: object) -> Any:
    """Call the driver, and return what it gives beside its status."""
    status, *values = getattr(api(), function)(*arguments)
    if status == api().CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError(f"{function}: the driver is out of memory")
    if status:
        raise DriverError(f"{function}: {status.name}")
    return values[0] if len(values) == 1 else values


@contextmanager
def current(context: object) -> Iterator[None]:
    """Make calls in this context, and then leave the thread with the one that it had."""
    call("cuCtxPushCurrent", context)
    try:
        yield
    finally:
        api().cuCtxPopCurrent()


def _release(context: object, function: str, handle: object) -> None:
    """Free `handle` with that driver function, in the context that made it."""
    # A context that has faulted refuses every call, and frees all when it ends.
    with suppress(DriverError), current(context):
        call(function, handle)


def own(owner: object, release: str, handle: object) -> None:
    """Have the driver function `release` free `handle`, of the current context, when `owner` goes."""
    context = call("cuCtxGetCurrent")
    finalizer = weakref.finalize(owner, _release, context, release, handle)
    finalizer.atexit = False


def activate() -> None:
    """Make the first visible GPU's primary context current: the one that cupy and numba use."""
    call("cuInit", 0)
    device = call("cuDeviceGet", 0)
    context = call("cuDevicePrimaryCtxRetain", device)
    call("cuCtxSetCurrent", context)


def synchronize() -> None:
    """Wait for all work on the default stream."""
    call("cuStreamSynchronize", 0)


def free_bytes() -> int:
    """How much of the current GPU's memory is free."""
    free, _total = call("cuMemGetInfo")
    return int(free)


class Buffer:
    """A flat array in device memory."""

    def __init__(self, count: int, dtype: DTypeLike) -> None:
        self.count = count
        self.dtype = np.dtype(dtype)
        self.size_bytes = count * self.dtype.itemsize
        self.address = int(call("cuMemAlloc", self.size_bytes))
        own(self, "cuMemFree", self.address)

    @classmethod
    def of(cls, values: NDArray[Any]) -> "Buffer":
        """Make a buffer that holds a copy of `values`."""
        buffer = cls(values.size, values.dtype)
        buffer.write(values)
        return buffer

    def write(self, values: NDArray[Any], start: int = 0) -> None:
        """Copy `values` to the device, from element `start` on."""
        values = np.ascontiguousarray(values, self.dtype)
        if start + values.size > self.count:
            raise ValueError(f"{values.size} values do not fit a buffer of {self.count}")
        call("cuMemcpyHtoD", self.address + start * self.dtype.itemsize, values.ctypes.data, values.nbytes)

    def read(self, count: int | None = None, start: int = 0) -> NDArray[Any]:
        """Copy `count` elements, or all, from element `start` on, once the queued work has ended."""
        if count is None:
            count = self.count
        values = np.empty(min(count, self.count - start), self.dtype)
        call("cuMemcpyDtoH", values.ctypes.data, self.address + start * self.dtype.itemsize, values.nbytes)
        return values

    def set_bytes(self, byte: int) -> None:
        """Set every byte of the buffer to `byte`."""
        call("cuMemsetD8", self.address, byte, self.size_bytes)

    def poison(self) -> None:
        """Make every element NaN, or -1, so that one that a kernel leaves out shows."""
        self.set_bytes(0xFF)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """Lets cupy and numba use the buffer as an array, without a copy."""
        return {
            "shape": (self.count,),
            "typestr": self.dtype.str,
            "data": (self.address, False),
            "version": 3,
        }


class HostFlag:
    """A word of the host's memory that a running kernel can read, at `address`."""

    def __init__(self) -> None:
        on_host = call("cuMemHostAlloc", ctypes.sizeof(ctypes.c_uint32), api().CU_MEMHOSTALLOC_DEVICEMAP)
        own(self, "cuMemFreeHost", on_host)
        self.address = int(call("cuMemHostGetDevicePointer", on_host, 0))
        self._word = ctypes.c_uint32.from_address(int(on_host))

    def set(self) -> None:
        self._word.value = 1

    def clear(self) -> None:
        self._word.value = 0


class Event:
    """A point in a stream, timed by the device."""

    def __init__(self) -> None:
        self.handle = call("cuEventCreate", 0)
        own(self, "cuEventDestroy", self.handle)

    def record(self, stream: object = 0) -> None:
        """Place the event after the work that is queued so far."""
        call("cuEventRecord", self.handle, stream)

    @property
    def reached(self) -> bool:
        """Whether the device has come to this point yet."""
        (status,) = api().cuEventQuery(self.handle)
        return not status

    def seconds_since(self, start: "Event") -> float:
        """Wait for this event, and give its distance from `start`."""
        call("cuEventSynchronize", self.handle)
        elapsed_ms = call("cuEventElapsedTime", start.handle, self.handle)
        return float(elapsed_ms) / 1e3


class Graph:
    """`count` launches, captured for replay. `bind` takes a stream, and gives a call that launches on it."""

    def __init__(self, bind: Callable[[int], Callable[[], None]], count: int) -> None:
        stream = call("cuStreamCreate", api().CUstream_flags.CU_STREAM_NON_BLOCKING.value)
        own(self, "cuStreamDestroy", stream)
        launch = bind(int(stream))
        # In any stricter mode, a buffer that the garbage collector freed meanwhile would spoil the capture.
        call("cuStreamBeginCapture", stream, api().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        try:
            for _ in range(count):
                launch()
        finally:
            graph = call("cuStreamEndCapture", stream)
        own(self, "cuGraphDestroy", graph)
        self.handle = call("cuGraphInstantiate", graph, 0)
        own(self, "cuGraphExecDestroy", self.handle)

    def launch(self) -> None:
        """Replay the launches on the default stream."""
        call("cuGraphLaunch", self.handle, 0)
