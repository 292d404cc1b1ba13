"""The suite's CPU benchmarks, called directly, for the tests that look at their workloads."""

import itertools
from importlib import import_module
from pathlib import Path

from warpmeter import benchmarks
from warpmeter.hardware.cpu import describe_cpu


def _cpu_benchmarks():
    found = {}
    for path in sorted(Path(benchmarks.__file__).parent.glob("bench_*.py")):
        family = path.stem.removeprefix("bench_")
        for name, function in vars(import_module(f"warpmeter.benchmarks.{path.stem}")).items():
            if name.startswith("bench_cpu_"):
                found[f"{family}/{name.removeprefix('bench_cpu_')}"] = function
    return found


HERE = describe_cpu()
BENCHMARKS = _cpu_benchmarks()  # by names such as "fma/peak"


def sweeps_of(benchmark, cpu):
    """The values that each of the benchmark's parameters takes on this CPU."""
    sweeps = {}
    for mark in getattr(benchmark, "pytestmark", []):
        if mark.name == "sweep":
            for name, values in mark.kwargs.items():
                sweeps[name] = list(values(cpu) if callable(values) else values)
    return sweeps


def cases_of(sweeps):
    """Every combination of the values, as keyword arguments."""
    return [dict(zip(sweeps, values, strict=True)) for values in itertools.product(*sweeps.values())]


def candidates_of(benchmark, cpu, case):
    """The workloads that the benchmark hands to `measure` in this case."""
    measured = []
    benchmark(measured.append, cpu, **case)
    (handed,) = measured
    return handed if isinstance(handed, list) else [handed]
