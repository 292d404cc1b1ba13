"""The two places where cupy needs more than a libcuda.

cupy has CUDA's runtime linked in, and that talks to the driver through a private table. So cupy's wrappers of
the runtime are replaced by the driver calls that they stand for. One that is not replaced asks the mock for
that table, which is an unknown call.
"""

import atexit
import ctypes
import re
from importlib import import_module

import numpy as np

from tests.mock_driver.mock import driver, plan, status_of
from tests.mock_driver.mock.driver import CONTEXT, WORD
from warpmeter.measure import timers

TO_DEVICE = {1: True, 2: False, 3: True}  # by cudaMemcpyKind
DEFAULT_KIND = 4
# cudaMemoryType.
UNREGISTERED_MEMORY = 0
PINNED_MEMORY = 1
DEVICE_MEMORY = 2
_C_TYPES = {
    "int": ctypes.c_int,
    "unsigned int": ctypes.c_uint,
    "float": ctypes.c_float,
    "intptr_t": ctypes.c_ssize_t,
    "size_t": ctypes.c_size_t,
    "PyObject *": ctypes.py_object,
}
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


def _runtime_calls(gpu, runtime):
    """The replacement for each of cupy's wrappers of the runtime, by its name."""

    def result(method, *arguments):
        out = WORD()
        method(ctypes.addressof(out), *arguments)
        return out.value

    def built_for():
        return import_module("cupy_backends.cuda.api.driver").get_build_version()

    def elapsed_ms(start, end):
        out = ctypes.c_float()
        gpu.cuEventElapsedTime(ctypes.addressof(out), start, end)
        return out.value

    def copy(to, source, size_bytes, kind, stream=0):
        to_device = gpu.queue.memory.find(to) if kind == DEFAULT_KIND else TO_DEVICE[kind]
        # A timed series of large copies would take longer than all the rest.
        timed = any(frame.f_globals is vars(timers) for frame in gpu.launches.callers())
        gpu.copy(to, source, size_bytes, to if to_device else source, stream, always=not timed)

    def pointer_attributes(address):
        gpu.queue.memory.require(address, 1)
        return runtime.PointerAttributes(0, address, 0, DEVICE_MEMORY)

    def memory_type(address):
        if gpu.queue.memory.find(address):
            return DEVICE_MEMORY
        return PINNED_MEMORY if gpu.pinned.find(address) else UNREGISTERED_MEMORY

    def query_event(event):
        gpu.cuEventSynchronize(event)
        return 0

    return {
        "_ensure_context": lambda: None,
        "getDevice": lambda: 0,
        "getDeviceCount": lambda: result(gpu.cuDeviceGetCount),
        "setDevice": lambda device: gpu.cuDevicePrimaryCtxRelease(device),
        "driverGetVersion": lambda: plan().cuda_version,
        "runtimeGetVersion": built_for,
        "_getCUDAMajorVersion": lambda: built_for() // 1000,
        "deviceGetAttribute": lambda attribute, device: result(gpu.cuDeviceGetAttribute, attribute, device),
        "deviceSynchronize": gpu.cuCtxSynchronize,
        "streamSynchronize": gpu.cuStreamSynchronize,
        "streamIsCapturing": lambda stream: (
            gpu.capturing is not None and gpu.objects.get(stream) is gpu.capturing
        ),
        "pointerGetAttributes": pointer_attributes,
        "pointerGetMemoryType": memory_type,
        "malloc": lambda size_bytes: result(gpu.cuMemAlloc, size_bytes),
        "free": gpu.cuMemFree,
        "hostAlloc": lambda size_bytes, flags: result(gpu.cuMemHostAlloc, size_bytes, flags),
        "freeHost": gpu.cuMemFreeHost,
        "memcpy": copy,
        "memcpyAsync": copy,
        "eventCreateWithFlags": lambda flags: result(gpu.cuEventCreate, flags),
        "eventRecord": gpu.cuEventRecord,
        "eventSynchronize": gpu.cuEventSynchronize,
        "eventElapsedTime": elapsed_ms,
        "eventQuery": query_event,
        "eventDestroy": gpu.cuEventDestroy,
    }


def _replace(runtime, name, call, alive):
    """Replace one wrapper, both for Python and for the Cython modules that look it up on import."""
    signature = repr(runtime.__pyx_capi__[name]).split('"')[1]
    returned, listed = re.match(r"(.*?) ?\((.*)\)", signature).groups()
    kinds = [kind for kind in listed.split(", ") if kind in _C_TYPES]
    gpu = driver.instance()

    def answer(*arguments):
        results = []

        def in_context():
            gpu.cuInit(0)
            gpu.active.add(0)
            gpu.cuCtxSetCurrent(CONTEXT)
            results.append(call(*arguments))

        if alive:
            status_of(f"cupy's {name}", in_context)
        return results[0] if results else 0

    callback = ctypes.PYFUNCTYPE(_C_TYPES.get(returned, ctypes.py_object), *map(_C_TYPES.get, kinds))(answer)
    kept = callback, signature.encode()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))  # cupy's destructors call it to the very end
    runtime.__pyx_capi__[name] = _new_capsule(ctypes.cast(callback, ctypes.c_void_p), kept[1], None)
    setattr(runtime, name, answer)


def replace_runtime(runtime):
    alive = [True]  # emptied at exit, when the mock can no longer answer
    atexit.register(alive.clear)
    for name, call in _runtime_calls(driver.instance(), runtime).items():
        _replace(runtime, name, call, alive)


def watch_arguments(cupy):
    """Make each call of a RawKernel tell the mock its arguments' sizes, which a driver is never told."""

    class Watched:
        def __init__(self, kernel):
            self._kernel = kernel

        def __getattr__(self, name):
            return getattr(self._kernel, name)

        def __call__(self, grid, block, args, **options):
            sizes = [value.nbytes if isinstance(value, np.generic) else 8 for value in args]
            driver.instance().passed_sizes = sizes
            self._kernel(grid, block, args, **options)

    class RawModule(cupy.RawModule):
        def get_function(self, name):
            return Watched(super().get_function(name))

    real = cupy.RawKernel
    cupy.RawModule = RawModule
    cupy.RawKernel = lambda *given, **options: Watched(real(*given, **options))
