"""Mistakes that a GPU would punish. `test_strictness.py` runs them on the mock driver."""

import ctypes
import json
import sys
from contextlib import suppress

import numpy as np

from tests.mock_driver.mock import executing
from warpmeter.hardware import driver
from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.driver import Buffer, Event, Graph, call
from warpmeter.hardware.probe import probe
from warpmeter.kernels._cuda import compilers
from warpmeter.kernels._cuda.backends import CUPY
from warpmeter.kernels._cuda.build import Build, image_of
from warpmeter.kernels._cuda.kernel import Target
from warpmeter.kernels._cuda.loaders import Grid
from warpmeter.kernels._cuda.program import load
from warpmeter.kernels._cuda.sass import read_cubin
from warpmeter.kernels._support.gpu import BLOCKING, FILL, TIMING
from warpmeter.kernels.occupancy.gpu import WALK
from warpmeter.workload import Frontend

MISTAKES = {}


def mistake(message):
    """`message` is part of what the mock driver must log."""
    return lambda function: MISTAKES.setdefault(function.__name__, (function, message))[0]


def program(kernel, frontend="numba"):
    return load(Frontend(frontend, Gpu(**probe().gpus[0])), kernel)[0]


def captured(during):
    Graph(lambda stream: lambda: during(stream), 1)


@mistake("cuMemAllocManaged: the mock driver does not know this call")
def an_unknown_call():
    call("cuMemAllocManaged", 256, 1)


@mistake("the mock driver does not know this call")
def an_unknown_call_of_cupys_runtime():
    import cupy

    cupy.cuda.runtime.mallocManaged(256)


@mistake("nvmlDeviceGetFanSpeed: the mock driver does not know this call")
def an_unknown_call_of_nvml():
    ctypes.CDLL("libnvidia-ml.so.1").nvmlDeviceGetFanSpeed(1, None)


@mistake("arguments of [8, 8] bytes for parameters of [8, 4]")
def a_python_int_for_32_bits_through_cupy():
    timestamps = Buffer(6, np.uint64)
    program(TIMING, "cupy").loaded.bind(Grid(1, 1), [np.uint64(timestamps.address), 0], 0)()


@mistake("arguments of [4] bytes for parameters of [8]")
def too_narrow_an_argument_through_the_driver():
    program(BLOCKING).loaded.bind(Grid(1, 1), [np.uint32(1)], 0)()


@mistake("a grid of 0 blocks")
def an_empty_grid():
    program(BLOCKING)(Grid(0, 1), 1)


@mistake("a grid of 2147483648 blocks")
def too_large_a_grid():
    program(BLOCKING)(Grid(1 << 31, 1), 1)


@mistake("a block of 1025 threads")
def too_large_a_block():
    program(BLOCKING)(Grid(1, 1025), 1)


@mistake("too many registers")
def a_block_with_too_many_registers():
    buffer = Buffer(1024, np.uint64)
    program(WALK[max(WALK)])(Grid(1, 1024), buffer, buffer, buffer, 1, 1, buffer)


@mistake("shared memory are over the kernel's limit")
def more_shared_memory_than_was_asked_for():
    program(BLOCKING)(Grid(1, 1, (48 << 10) + 1), 1)


@mistake("more shared memory than a block can have")
def more_shared_memory_than_there_is():
    program(BLOCKING).set_attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES", 228 << 10)


@mistake("more than the free")
def more_memory_than_is_free():
    Buffer(driver.free_bytes() + 1, np.uint8)


@mistake("lie outside every allocation")
def a_copy_past_a_buffers_end():
    buffer, values = Buffer(4, np.uint8), np.zeros(5, np.uint8)
    call("cuMemcpyHtoD", buffer.address, values.ctypes.data, values.nbytes)


@mistake("lie outside every allocation")
def a_launch_on_a_buffer_that_was_freed():
    program(TIMING, "cupy").bind(Grid(1, 1), Buffer(6, np.uint64), 0)()


@mistake("wrote past the end of a buffer")
def a_kernel_that_writes_one_word_too_many():
    words = Buffer(10, np.uint32)
    with executing():
        program(FILL)(Grid(1, 32), words, 11, 15, 1, 1, 0, 0)


@mistake("never recorded")
def the_time_of_an_event_that_was_not_recorded():
    Event().seconds_since(Event())


@mistake("synchronising during graph capture")
def waiting_during_capture():
    captured(lambda stream: call("cuStreamSynchronize", stream))


@mistake("using the default stream during graph capture")
def a_launch_that_ignores_the_captured_stream():
    hold = program(BLOCKING)
    captured(lambda _: hold(Grid(1, 1), 1))


@mistake("allocating or freeing during graph capture")
def allocating_during_a_strict_capture():
    stream = call("cuStreamCreate", 1)
    call("cuStreamBeginCapture", stream, driver.api().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
    try:
        Buffer(1, np.uint8)
    finally:
        call("cuStreamEndCapture", stream)


@mistake("code for sm_75 on sm_90")
def code_for_another_architecture():
    call("cuModuleLoadData", image_of(Build(BLOCKING, CUPY, Target(75))))


@mistake("no declared kernel compiles to the code of")
def a_kernel_that_has_no_source_on_the_host():
    image = compilers.compile_cpp("template <int> __global__ void hold(long long) {}", "hold<0>", Target(90))
    function = call("cuModuleGetFunction", call("cuModuleLoadData", image), read_cubin(image).symbol.encode())
    call("cuLaunchKernel", function, 1, 1, 1, 1, 1, 1, 0, 0, ((1,), (ctypes.c_longlong,)), 0)


@mistake("no context is current")
def a_call_without_a_context():
    call("cuCtxSetCurrent", 0)
    driver.free_bytes()


def main(log):
    logged = {}
    for name, (function, _) in MISTAKES.items():
        driver.activate()
        log.seek(0, 2)
        with suppress(Exception):
            function()
        logged[name] = log.read()
    json.dump(logged, sys.stdout)


if __name__ == "__main__":
    from tests.mock_driver.mock import plan

    with plan().log.open() as opened:
        main(opened)
