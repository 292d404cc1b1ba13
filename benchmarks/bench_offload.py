"""When the GPU is worth it: the time of one whole call, as the caller waits for it."""

from pytest import mark

from warpmeter.benchmarks import Measure
from warpmeter.hardware.devices import Cpu
from warpmeter.kernels.offload import cpu as on_cpu
from warpmeter.kernels.offload import gpu as on_gpu
from warpmeter.workload import Frontend

pytestmark = [mark.full(frontend="numba"), mark.alone]
OPS = ("multiply", "xor", "heavy")
ELEMENTS = [256 * 4**step for step in range(9)]
SCALAR_ELEMENTS = 4 << 20  # the one size at which a default run also takes the scalar baseline


@mark.sweep(op=OPS, data=["copied", "pinned", "resident"], elements=ELEMENTS)
@mark.version(2, data="copied")
def bench_apply(measure: Measure, frontend: Frontend, op: str, data: str, elements: int) -> None:
    """Update an array in place and wait: with copies from pageable or pinned memory, or with none."""
    measure(on_gpu.apply(frontend, op, data, elements))


@mark.sweep(op=OPS, baseline=["scalar", "simd", "all_cores"], elements=ELEMENTS)
@mark.full(baseline="scalar", elements=lambda elements: elements != SCALAR_ELEMENTS)
def bench_cpu_apply(measure: Measure, cpu: Cpu, op: str, baseline: str, elements: int) -> None:
    """Update an array in place: on one scalar core, one SIMD core, or all cores with fork and join."""
    measure(on_cpu.apply(cpu, op, baseline, elements))
