"""A user's own callable as a workload."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from warpmeter import driver
from warpmeter.driver import Buffer
from warpmeter.kernels._cuda.program import load
from warpmeter.kernels._support.gpu import BLOCKING, FILL, ONE_THREAD, TIMING, TimingKernel, fill_random, fit
from warpmeter.workload import (
    MIB,
    Counters,
    Frontend,
    GpuWorkload,
    HostWorkload,
    Workload,
    WrongOutput,
    repeat,
)

BATCH = 256  # calls queued at once; far more would fill the driver's queue, and block the host
TRIAL_CALLS = 8
MAX_BLOCKED_S = 0.04
WATCHDOG_S = 1  # a card that drives a display ends kernels of 2 s
EMPTY_S = 5e-6  # two events with nothing between them are closer than this


def declare(
    function: Callable[[], object],
    flop: float | None,
    size_bytes: float | None,
    verify: Callable[[], object] | None,
) -> Workload:
    """What one call does, wherever it runs."""
    for name, amount in (("flop", flop), ("bytes", size_bytes)):
        if amount is not None and not 0 < amount < np.inf:
            raise ValueError(f"{name}={amount!r} is no positive amount for one call")

    def run_and_verify() -> None:
        function()
        verdict = verify() if verify else None
        if verdict is not None and not verdict:
            raise WrongOutput("verify() returned false")

    return Workload(
        unit="GFLOP/s" if flop else "GB/s" if size_bytes else "ns",
        work_per_iteration=float(flop or size_bytes or 1),
        verify=run_and_verify,
        evidence={"flop_per_byte": float(flop / size_bytes)} if flop and size_bytes else {},
    )


def on_cpu(function: Callable[[], object], declared: Workload) -> HostWorkload:
    return HostWorkload(call=repeat(function), **vars(declared))


def on_gpu(frontend: Frontend, function: Callable[[], object], declared: Workload, cold: bool) -> GpuWorkload:
    """Batches of calls behind a held stream, so that a short kernel does not wait for Python."""
    blocking, timer, fill = load(frontend, BLOCKING, TIMING, FILL)
    timing, call_s = TimingKernel(timer), 0.0
    flush = Buffer(fit(frontend.gpu, 3 * frontend.gpu.l2_bytes, MIB), np.uint8) if cold else None

    def block_stream(iterations: int) -> None:
        if flush:
            fill_random(fill, flush)
        timing.open()
        blocking(ONE_THREAD, 1e9 * min(2 * call_s * iterations + 2e-4, MAX_BLOCKED_S))

    def counters() -> Counters:
        timing.close()
        return timing.counters()

    def time_calls() -> float:
        began = time.perf_counter()
        repeat(function)(TRIAL_CALLS)
        return (time.perf_counter() - began) / TRIAL_CALLS

    def verify() -> None:
        nonlocal call_s
        declared.verify()
        call_s, start, end = time_calls(), driver.Event(), driver.Event()
        blocking(ONE_THREAD, 1e9 * min(2 * call_s * TRIAL_CALLS + 1e-3, WATCHDOG_S))
        start.record()
        call_s = min(call_s, time_calls())
        end.record()
        if end.seconds_since(start) < EMPTY_S:
            raise WrongOutput('nothing ran on the GPU\'s default stream; for CPU code, pass device="cpu"')

    return GpuWorkload(
        enqueue=repeat(function),
        block_stream=block_stream,
        counters=counters,
        **vars(replace(declared, verify=verify, max_iterations=1 if cold else BATCH)),
    )
