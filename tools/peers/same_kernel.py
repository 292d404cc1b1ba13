"""The one launch that every timer is given. Run as a module, it hands that launch to nvbench."""

import sys
from importlib import import_module
from typing import Any

from warpmeter.hardware import driver
from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.machine import find_gpus
from warpmeter.kernels._cuda.chains import Chains
from warpmeter.kernels._cuda.program import load
from warpmeter.kernels.fma import gpu as fma
from warpmeter.workload import Frontend, GpuWorkload

ITERATIONS = 1000  # about 4 ms where an SM holds 2,048 threads and has 128 lanes


def workload(gpu: Gpu) -> tuple[Chains, GpuWorkload]:
    """The fp32 peak kernel on a full grid."""
    (program,) = load(Frontend("cupy", gpu), fma.PEAK["fp32"][0])
    return fma.throughput(program, program.full_grid())


def under_nvbench(state: Any) -> None:
    """Be nvbench's benchmark: launch the kernel on its stream."""
    driver.activate()
    run, _ = workload(find_gpus()[0])
    stream = state.get_stream().addressof()
    launch = run.program.bind(run.grid, run.out, *run.timed, ITERATIONS, run.timestamps, stream=stream)
    state.exec(lambda _: launch(), batched=False)


if __name__ == "__main__":
    bench = import_module("cuda.bench")
    bench.register(under_nvbench)
    bench.run_all_benchmarks(sys.argv)
