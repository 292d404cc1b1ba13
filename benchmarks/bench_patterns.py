"""Everyday array code: map, reduce, gather and scatter. One operation is one element."""

from pytest import mark

from warpmeter.benchmarks import Measure, all_cores
from warpmeter.hardware.devices import Cpu
from warpmeter.kernels.patterns import cpu as on_cpu
from warpmeter.kernels.patterns import gpu as on_gpu
from warpmeter.workload import Frontend

pytestmark = mark.full(frontend="numba")
FORMS = ("fused", "passes")
ORDERS = ("ordered", "random")


@mark.sweep(form=FORMS)
def bench_threshold(measure: Measure, frontend: Frontend, form: str) -> None:
    """`(x * 10 + 10) > 0` to a byte mask: in one kernel, or as multiply, add, compare and narrow."""
    measure(on_gpu.threshold(frontend, form))


def bench_any(measure: Measure, frontend: Frontend) -> None:
    """The logical OR of a byte mask, with no early exit."""
    measure(on_gpu.any_set(frontend))


@mark.sweep(order=ORDERS)
def bench_gather(measure: Measure, frontend: Frontend, order: str) -> None:
    """`out[i] = x[index[i]]`."""
    measure(on_gpu.permute(frontend, "gather", order))


@mark.sweep(order=ORDERS)
def bench_scatter(measure: Measure, frontend: Frontend, order: str) -> None:
    """`out[index[i]] = x[i]`."""
    measure(on_gpu.permute(frontend, "scatter", order))


@mark.sweep(form=FORMS, threads=all_cores)
@mark.version(2)
def bench_cpu_threshold(measure: Measure, cpu: Cpu, form: str, threads: int) -> None:
    """`(x * 10 + 10) > 0` to a byte mask: in one loop, or as multiply, add, compare and narrow."""
    measure(on_cpu.threshold(cpu, form, threads))


@mark.sweep(threads=all_cores)
@mark.version(2)
def bench_cpu_any(measure: Measure, cpu: Cpu, threads: int) -> None:
    """The logical OR of a byte mask, with no early exit."""
    measure(on_cpu.any_set(cpu, threads))


@mark.sweep(order=ORDERS, threads=all_cores)
@mark.version(2)
def bench_cpu_gather(measure: Measure, cpu: Cpu, order: str, threads: int) -> None:
    """`out[i] = x[index[i]]`."""
    measure(on_cpu.permute(cpu, "gather", order, threads))


@mark.sweep(order=ORDERS, threads=all_cores)
@mark.version(2)
def bench_cpu_scatter(measure: Measure, cpu: Cpu, order: str, threads: int) -> None:
    """`out[index[i]] = x[i]`."""
    measure(on_cpu.permute(cpu, "scatter", order, threads))
