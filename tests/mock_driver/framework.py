"""A stand-in for a framework such as torch: it launches through the driver alone, and returns at once."""

import time
from functools import cache

from tests.mock_driver.mock import driver
from warpmeter.hardware.driver import call, current

SECONDS = {"short": 20e-6, "long": 2.75e-3, "tiny": 3e-6}  # for `Plan.opaque`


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
        launch(name, stream=1)

    block_until_ready = staticmethod(synchronize)
