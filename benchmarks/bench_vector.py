"""The same work as scalars and as short vectors."""

from pytest import mark

from warpmeter.benchmarks import Measure
from warpmeter.hardware.devices import Cpu
from warpmeter.kernels.vector import cpu as on_cpu
from warpmeter.kernels.vector import gpu as on_gpu
from warpmeter.workload import Frontend

pytestmark = mark.full(frontend="numba")
COMPONENTS = (1, 2, 3, 4)


@mark.sweep(components=COMPONENTS)
@mark.bound("fp32")
@mark.compute_bound
def bench_arithmetic(measure: Measure, frontend: Frontend, components: int) -> None:
    """fp32 FMAs on vectors of that many components."""
    measure(on_gpu.arithmetic(frontend, components))


@mark.sweep(components=COMPONENTS)
@mark.bound("dram")
def bench_loads(measure: Measure, frontend: Frontend, components: int) -> None:
    """Reading DRAM, one vector of that many 4-byte components at a time in each thread."""
    measure(on_gpu.loads(frontend, components))


@mark.sweep(components=COMPONENTS)
@mark.bound("dram")
def bench_scalar_loads(measure: Measure, frontend: Frontend, components: int) -> None:
    """The control for `bench_loads`: as many bytes in flight, in coalesced loads of 4 bytes."""
    measure(on_gpu.scalar_loads(frontend, components))


@mark.sweep(components=COMPONENTS)
@mark.compute_bound
def bench_cpu_arithmetic(measure: Measure, cpu: Cpu, components: int) -> None:
    """fp32 FMAs with one vector in each 4-lane register. Idle lanes do not count as work."""
    measure(on_cpu.arithmetic(cpu, components))


@mark.sweep(layout=["aos", "soa"], components=COMPONENTS[1:])
def bench_cpu_layout(measure: Measure, cpu: Cpu, layout: str, components: int) -> None:
    """Squared lengths of vectors in L1, kept as an array of structures or as a structure of arrays."""
    measure(on_cpu.layout(cpu, layout, components))
