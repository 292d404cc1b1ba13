"""A stand-in for a framework such as torch: it launches through the driver alone, and returns at once."""

import time
from collections import deque
from functools import cache

from tests.mock_driver.mock import driver
from warpmeter.hardware.driver import call, current

SECONDS = {"short": 20e-6, "long": 2.75e-3, "tiny": 3e-6}  # for `Plan.opaque`
XLA_IN_FLIGHT = 32  # executions, beyond which the next one waits for the oldest
XLA_WAKE_S = 50e-6  # from the end of one until Python knows
_in_flight = deque(maxlen=XLA_IN_FLIGHT)  # when each ends


@cache
def context(device):
    call("cuInit", 0)
    return call("cuDevicePrimaryCtxRetain", device)


@cache
def _kernel(name, device):
    ptx = f".version 7.8\n.target sm_75\n.address_size 64\n.visible .entry {name}() {{ ret; }}\n"
    return call("cuModuleGetFunction", call("cuModuleLoadData", ptx.encode() + b"\0"), name.encode())


@cache
def _stream(number, device):
    if number == 0:
        return 0
    return call("cuStreamCreate", driver.NON_BLOCKING if number > 0 else 0)


def launch(name, stream=0, device=0):
    """Launch a kernel. Stream 0 is the default; those above are non-blocking, and those below blocking."""
    with current(context(device)):
        call("cuLaunchKernel", _kernel(name, device), 1, 1, 1, 32, 1, 1, 0, _stream(stream, device), 0, 0)


def wait(stream, other):
    """Make one stream wait for another, as torch's `stream.wait_stream(other)` does."""
    with current(context(0)):
        event = call("cuEventCreate", 2)
        call("cuEventRecord", event, _stream(other, 0))
        call("cuStreamWaitEvent", _stream(stream, 0), event, 0)


def work_on_host(seconds):
    time.sleep(seconds)
    driver.instance().clocks.host_ns += seconds * 1e9


def synchronize(device=0):
    """Wait for the device, in real time too, since the timer sizes its trials by the host's clock."""
    clocks = driver.instance().clocks
    began_ns = clocks.host_ns
    with current(context(device)):
        call("cuCtxSynchronize")
    time.sleep((clocks.host_ns - began_ns) / 1e9)


class Array:
    """An array that is computed on a stream of its own, as JAX's is."""

    def __init__(self, name):
        clocks = driver.instance().clocks
        if len(_in_flight) == XLA_IN_FLIGHT:
            clocks.wait_until(_in_flight[0])
        launch(name, stream=1)
        _in_flight.append(clocks.done_ns(int(context(0))))

    def block_until_ready(self):
        synchronize()
        work_on_host(XLA_WAKE_S)


def model(kernels):
    """An eager model: many short kernels, each of which takes the host 10 us to launch."""
    for _ in range(kernels):
        driver.instance().clocks.host_ns += 10e3
        launch("tiny")


def use_green_context():
    """Make a green context of the first GPU current. Its work is that of a stream of the primary one."""
    call("cuCtxSetCurrent", int(context(0)) + driver.GREEN)
