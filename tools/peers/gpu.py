"""The GPU's rows: our timer beside three others, the FMA peak beside its limit, and DRAM's rivals."""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import warpmeter
from tools.peers import same_kernel, streams
from tools.peers.pairing import Missing, Pairs, Row, in_turns, our_side
from warpmeter.hardware import driver
from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.machine import find_gpus
from warpmeter.hardware.probe import NoGpu
from warpmeter.kernels._cuda.program import load
from warpmeter.kernels._support.gpu import FILL
from warpmeter.kernels.bandwidth import gpu as bandwidth
from warpmeter.kernels.bandwidth.reading import dram_buffers
from warpmeter.kernels.fma import gpu as fma
from warpmeter.measure.sampler import fastest
from warpmeter.measure.timers import open_timer
from warpmeter.reports.specs.catalog import find_architecture
from warpmeter.workload import FRONTENDS, Frontend, GpuWorkload, repeat


def _gpu() -> Gpu:
    try:
        gpu = find_gpus()[0]
    except NoGpu as reason:
        raise Missing(f"no GPU: {reason}") from None
    driver.activate()
    return gpu


def _nvbench_ms() -> float:
    """nvbench keeps global state and ends its context, so each of its turns is a process."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "nvbench.json")
        command = [sys.executable, "-m", same_kernel.__name__, "--devices", "0", "--json", str(file)]
        subprocess.run([*command, "--timeout", "0.5"], check=True, stdout=subprocess.DEVNULL)
        (state,) = json.loads(file.read_bytes())["benchmarks"][0]["states"]
    (mean,) = (summary for summary in state["summaries"] if summary["tag"] == "nv/cold/time/gpu/mean")
    return 1e3 * float(mean["data"][0]["value"])


def _timers(peer: str, count: int) -> Pairs:
    gpu = _gpu()
    if peer == "nvbench" and not find_spec("cuda.bench"):
        raise Missing("nvbench is not installed: pip install cuda-bench")
    from cupyx.profiler import benchmark

    _, workload = same_kernel.workload(gpu)

    def cupyx_ms() -> float:
        timed = benchmark(workload.enqueue, (same_kernel.ITERATIONS,), n_repeat=7, n_warmup=2)
        return 1e3 * float(statistics.median(timed.gpu_times[0]))

    with open_timer(workload, gpu) as timer:

        def ours() -> float:
            return 1e3 * statistics.median(timer(same_kernel.ITERATIONS).seconds for _ in range(7))

        return Pairs(peer, "ms", in_turns(ours, _nvbench_ms if peer == "nvbench" else cupyx_ms, count))


def _do_bench(count: int) -> Pairs:
    """`warpmeter.bench` and Triton's timer on one cupy kernel of 1 ms. Both empty L2 before each call."""
    gpu = _gpu()
    if not (find_spec("torch") and find_spec("triton")):
        raise Missing("torch and Triton are not installed: pip install torch triton")
    do_bench = import_module("triton.testing").do_bench
    _, workload = same_kernel.workload(gpu)
    with open_timer(workload, gpu) as timer:
        whole_s = statistics.median(timer(same_kernel.ITERATIONS).seconds for _ in range(7))
    kernel = partial(workload.enqueue, max(round(same_kernel.ITERATIONS * 1e-3 / whole_s), 1))

    def ours() -> float:
        return 1e3 * warpmeter.bench(kernel, cold_l2=True, device="gpu").seconds

    return Pairs(
        "do_bench", "ms", in_turns(ours, lambda: float(do_bench(kernel, return_mode="median")), count)
    )


def _fma(frontend: str, dtype: str, count: int) -> Pairs:
    gpu = _gpu()
    architecture = find_architecture(gpu.cc, gpu.name)
    if architecture is None:
        raise Missing(f"compute capability {gpu.cc} has no known limit")
    limit = 2 * architecture.rates[dtype] * gpu.sms
    with our_side(fma.peak(Frontend(frontend, gpu), dtype), gpu, per_cycle=True) as ours:
        return Pairs("the limit", "FLOP a cycle", [(ours(), limit) for _ in range(count)])


def _dram(op: str, count: int) -> Pairs:
    """Ours beside whichever rival is fastest here, over buffers like ours."""
    frontend = Frontend("cupy", _gpu())
    buffers = dram_buffers(load(frontend, FILL)[0], frontend.gpu, 3)[0]
    size_bytes = bandwidth.ARRAYS.get(op, 1) * buffers[0].size_bytes
    rivals = [
        GpuWorkload(
            unit="GB/s",
            work_per_iteration=size_bytes,
            enqueue=repeat(call),
            verify=call,
            evidence={"name": name},
        )
        for name, call in streams.rivals(op, *buffers).items()
    ]
    if not rivals:
        raise Missing("no rival that DRAM bounds is installed: pip install torch")
    for rival in rivals:
        rival.verify()  # which compiles it
    best, tuned = fastest(rivals, frontend.gpu), bandwidth.TUNED * (op in bandwidth.EVICT_FIRST)
    with (
        our_side(bandwidth.dram(frontend, op, bandwidth.PROVEN + tuned), frontend.gpu) as ours,
        our_side(best, frontend.gpu) as theirs,
    ):
        return Pairs(best.evidence["name"], "GB/s", in_turns(ours, theirs, count))


def rows() -> Iterator[Row]:
    for peer in ("nvbench", "cupyx.profiler"):
        yield Row(f"GPU time of one kernel, {peer}", partial(_timers, peer), 0.99, 1.01)
    yield Row("GPU time of a 1 ms kernel, do_bench", _do_bench, 0.98, 1.02)
    for dtype in ("fp32", "fp64"):
        for frontend in FRONTENDS:
            yield Row(f"GPU FMA {dtype}, {frontend}", partial(_fma, frontend, dtype), 0.99)
    for op in ("read", *bandwidth.ARRAYS):
        yield Row(f"GPU DRAM {op}", partial(_dram, op), 1.0)
