"""What it costs when the lanes of a warp, or of a vector, disagree."""

from pytest import mark

from warpmeter.benchmarks import Measure
from warpmeter.hardware.devices import Cpu
from warpmeter.kernels.divergence import cpu as on_cpu
from warpmeter.kernels.divergence import gpu as on_gpu
from warpmeter.workload import Frontend

pytestmark = mark.compute_bound

CONDITIONS = ("uniform", "divergent")
ITERATION_PATTERNS = ("equal", "straggler", "random", "sorted")


@mark.sweep(split=["lane", "warp"], paths=[1, 2, 4, 8, 16, 32])
@mark.kernels(on_gpu.PATHS)
@mark.bound("fp32", saturates=False)
@mark.headline("no divergence", split="lane", paths=1)
@mark.headline("32-way divergence", split="lane", paths=32)
def bench_paths(measure: Measure, frontend: Frontend, split: str, paths: int) -> None:
    """Equal work on several paths, split inside each warp or, as the control, between warps."""
    measure(on_gpu.paths(frontend, split, paths))


@mark.sweep(condition=CONDITIONS)
@mark.kernels(on_gpu.SELECT)
def bench_select(measure: Measure, frontend: Frontend, condition: str) -> None:
    """`c = cond ? a + b : a - b`, which compiles to no branch."""
    measure(on_gpu.select(frontend, condition))


@mark.sweep(form=["predicated", "branched"], condition=CONDITIONS, length=on_gpu.ARM_LENGTHS)
@mark.full(frontend="numba", length=lambda length: length != 32)
@mark.kernels.with_args(lambda form, condition, length: [on_gpu.ARMS[form, length]])
@mark.version(2)
@mark.bound("fp32", saturates=False)
def bench_arms(measure: Measure, frontend: Frontend, form: str, condition: str, length: int) -> None:
    """An if-else with `length` FMAs in each body. Only the body that a lane takes counts as work."""
    measure(on_gpu.arms(frontend, form, condition, length))


@mark.sweep(trips=ITERATION_PATTERNS)
@mark.full(frontend="numba")
@mark.bound("fp32", saturates=False)
def bench_loops(measure: Measure, frontend: Frontend, trips: str) -> None:
    """A loop whose iteration count differs by lane. Only the iterations that a lane needs count as work."""
    measure(on_gpu.loops(frontend, trips))


@mark.sweep(form=["branch", "masked"], order=["sorted", "random"])
@mark.headline("{order} branch", form="branch")
@mark.version(2, form="branch")
def bench_cpu_branch(measure: Measure, cpu: Cpu, form: str, order: str) -> None:
    """The time per element of `c = cond ? a + b : a - b`, as a real branch and as masked vectors."""
    measure(on_cpu.branch(cpu, form, order))


@mark.sweep(trips=ITERATION_PATTERNS)
def bench_cpu_loops(measure: Measure, cpu: Cpu, trips: str) -> None:
    """A masked vector loop that runs until its longest lane is done."""
    measure(on_cpu.loops(cpu, trips))
