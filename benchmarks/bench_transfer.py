"""Copies between the host and the device."""

from pytest import mark

from warpmeter.benchmarks import Measure
from warpmeter.kernels.transfer import gpu as on_gpu
from warpmeter.workload import KIB, Frontend

pytestmark = [mark.frontends("cupy"), mark.alone]
SIZES = [4 * KIB * 4**step for step in range(9)]
LARGE = {"memory": "pinned", "bytes": SIZES[-2]}  # the case that the headlines and the check take


@mark.sweep(direction=["to_device", "to_host"], memory=["pinned", "pageable"], bytes=SIZES)
@mark.bound("host_link")
@mark.headline("copy to device", direction="to_device", **LARGE)
@mark.headline("copy to host", direction="to_host", **LARGE)
@mark.check("pcie", **LARGE)
def bench_copy(measure: Measure, frontend: Frontend, direction: str, memory: str, bytes: int) -> None:
    """Copies of one size, back to back, from host memory on the GPU's own NUMA node."""
    measure(on_gpu.copy(frontend, direction, memory, bytes))
