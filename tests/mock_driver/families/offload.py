"""A call takes one launch, and a copy each way unless its data is resident."""

from tests.mock_driver.mock.driver import copy_ns
from tests.mock_driver.mock.speeds import LAUNCH_NS
from warpmeter.kernels.offload import HEAVY_STEPS


def update(launch):
    """Each thread reads and writes four words."""
    return launch.traffic_s(2 * 16 * launch.threads)


def heavy(launch):
    (steps,) = launch.template
    return max(update(launch), launch.fmas_s(4 * steps))


def call_ns(case):
    elements = case.params["elements"]
    kernel_ns = 2 * 4 * elements / case.card.dram_gbps
    if case.params["op"] == "heavy":
        kernel_ns = max(kernel_ns, 2 * HEAVY_STEPS * elements / case.card.gflops("fp32"))
    if case.params["data"] == "resident":
        return LAUNCH_NS + kernel_ns
    gbps = case.card.host_gbps(pinned=case.params["data"] == "pinned")
    return LAUNCH_NS + kernel_ns + 2 * copy_ns(4 * elements, gbps)


SECONDS = {"update": update, "heavy": heavy}
VALUES = {"apply": call_ns}
