"""The test of the free memory that `--expect` adds. A plain run leaves it out."""

from pytest import mark

from warpmeter.benchmarks import Measure
from warpmeter.kernels.memory import gpu as on_gpu
from warpmeter.workload import Frontend


@mark.frontends("cupy")
@mark.bound("memory_test", saturates=False)
@mark.quick
@mark.experimental("the memory test")
def bench_patterns(measure: Measure, frontend: Frontend) -> None:
    """Six patterns, each written to all the free memory and read back. The rate is of memory tested."""
    measure(on_gpu.patterns(frontend))
