"""What it costs to call compiled code from Python, and to hand a task to every core."""

from collections.abc import Iterator

import numpy as np

from warpmeter.hardware.devices import Cpu
from warpmeter.kernels._cpu.abi import Words
from warpmeter.kernels._cpu.kernel import CpuKernel, Function, Simd
from warpmeter.kernels._cpu.pool import ROW, Pool, caller, pool_kernels
from warpmeter.kernels._cpu.target import CpuTarget
from warpmeter.workload import HostWorkload, expect


def _count(simd: Simd) -> Function:
    """Count the call, and do nothing else."""

    def run(calls: Words) -> None:
        calls[0] += 1

    return run


def _counter(target: CpuTarget) -> CpuKernel:
    return CpuKernel(target, _count, {}, [])


def call(cpu: Cpu) -> HostWorkload:
    """The time of one call from Python into compiled code."""
    kernel = _counter(CpuTarget.of(cpu))
    calls = np.zeros(1, np.int64)
    repeat = caller(cpu, kernel, calls.ctypes.data)

    def verify() -> None:
        calls[0] = 0
        repeat(3)
        expect("calls counted", calls, 3)

    evidence = kernel.evidence(shape={"through": "ctypes"})
    return HostWorkload(unit="ns", work_per_iteration=1, verify=verify, evidence=evidence, call=repeat)


def fork_join(cpu: Cpu, threads: int) -> HostWorkload:
    """The time to hand that many cores a task each, and wait for them all."""
    task = _counter(CpuTarget.of(cpu))
    calls = np.zeros((threads, ROW), np.int64)
    pool = Pool(cpu, [(task.address, row.ctypes.data, 0, 0) for row in calls])

    def verify() -> None:
        calls[:] = 0
        pool(3)
        expect("tasks counted on each core", calls[:, 0], 3)

    def check() -> None:
        pool.stop()
        expect("timed tasks on each core", calls[:, 0], calls[0, 0])

    evidence = pool.fork_join.evidence(shape={"through": "ctypes", "waiting": "spin"})
    return HostWorkload(
        unit="ns", work_per_iteration=1, verify=verify, check=check, evidence=evidence, call=pool
    )


def kernels(target: CpuTarget) -> Iterator[CpuKernel]:
    yield _counter(target)
    yield from pool_kernels(target)
