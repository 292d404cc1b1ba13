"""The GPU's cross-checks: our timers beside three others, the FMA peak, and other streams through DRAM."""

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
from tools.peers.pairing import CrossCheck, ToolMissing, ValuePairs, sampled, take_pairs
from warpmeter.hardware import driver
from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.machine import find_gpus
from warpmeter.hardware.probe import NoGpu
from warpmeter.kernels._cuda.program import load
from warpmeter.kernels._support.gpu import FILL
from warpmeter.kernels.bandwidth import gpu as bandwidth
from warpmeter.kernels.bandwidth.reading import dram_buffers
from warpmeter.kernels.fma import gpu as fma
from warpmeter.measure.sampler import Sampler, fastest
from warpmeter.reports.specs.catalog import find_architecture
from warpmeter.workload import FRONTENDS, Frontend, GpuWorkload, Workload, repeat

LAUNCHES = 7  # whose median is one value of a timer


def _first_gpu() -> Gpu:
    """Find the first GPU, and make its context current."""
    try:
        gpu = find_gpus()[0]
    except NoGpu as reason:
        raise ToolMissing(f"no GPU: {reason}") from None
    driver.activate()
    return gpu


def _our_ms(sampler: Sampler) -> float:
    """The launch's time by the suite's timer."""
    return 1e3 * statistics.median(sampler.take(same_kernel.ITERATIONS).seconds for _ in range(LAUNCHES))


def _nvbench_ms() -> float:
    """The launch's time by nvbench, in a new process: it keeps global state, and ends its context."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "nvbench.json")
        command = [sys.executable, "-m", same_kernel.__name__, "--devices", "0", "--json", str(file)]
        subprocess.run([*command, "--timeout", "0.5"], check=True, stdout=subprocess.DEVNULL)
        (state,) = json.loads(file.read_bytes())["benchmarks"][0]["states"]
    (mean,) = (summary for summary in state["summaries"] if summary["tag"] == "nv/cold/time/gpu/mean")
    return 1e3 * float(mean["data"][0]["value"])


def _timer_beside_nvbench(count: int) -> ValuePairs:
    gpu = _first_gpu()
    if not find_spec("cuda.bench"):
        raise ToolMissing("nvbench is not installed: pip install cuda-bench")
    _, workload = same_kernel.workload(gpu)
    with Sampler(workload, gpu) as sampler:
        return ValuePairs("nvbench", "ms", take_pairs(partial(_our_ms, sampler), _nvbench_ms, count))


def _timer_beside_cupyx(count: int) -> ValuePairs:
    gpu = _first_gpu()
    from cupyx.profiler import benchmark

    _, workload = same_kernel.workload(gpu)

    def cupyx_ms() -> float:
        timed = benchmark(workload.enqueue, (same_kernel.ITERATIONS,), n_repeat=LAUNCHES, n_warmup=2)
        return 1e3 * float(statistics.median(timed.gpu_times[0]))

    with Sampler(workload, gpu) as sampler:
        return ValuePairs("cupyx.profiler", "ms", take_pairs(partial(_our_ms, sampler), cupyx_ms, count))


def _bench_beside_triton(count: int) -> ValuePairs:
    """`warpmeter.bench` and Triton's timer on one cupy kernel of 1 ms. Both empty L2 before each call."""
    gpu = _first_gpu()
    if not (find_spec("torch") and find_spec("triton")):
        raise ToolMissing("torch and Triton are not installed: pip install torch triton")
    do_bench = import_module("triton.testing").do_bench
    _, workload = same_kernel.workload(gpu)
    with Sampler(workload, gpu) as sampler:
        iterations_in_1_ms = max(round(same_kernel.ITERATIONS / _our_ms(sampler)), 1)
    kernel = partial(workload.enqueue, iterations_in_1_ms)

    def our_ms() -> float:
        return 1e3 * warpmeter.bench(kernel, device="gpu").seconds

    def triton_ms() -> float:
        return float(do_bench(kernel, return_mode="median"))

    return ValuePairs("do_bench", "ms", take_pairs(our_ms, triton_ms, count))


def _fma_beside_peak(frontend: str, dtype: str, count: int) -> ValuePairs:
    gpu = _first_gpu()
    architecture = find_architecture(gpu.cc, gpu.name)
    if architecture is None:
        raise ToolMissing(f"compute capability {gpu.cc} has no known peak")
    peak = 2 * architecture.rates[dtype] * gpu.sms
    with sampled(fma.peak(Frontend(frontend, gpu), dtype), gpu, per_cycle=True) as ours:
        return ValuePairs("theoretical peak", "FLOP a cycle", take_pairs(ours, lambda: peak, count))


def _fastest_reference_stream(frontend: Frontend, op: str) -> Workload:
    """The fastest of the installed tools' streams through DRAM, over buffers like ours."""
    (fill,) = load(frontend, FILL)
    buffers = dram_buffers(fill, frontend.gpu, 3)[0]
    size_bytes = bandwidth.ARRAYS.get(op, 1) * buffers[0].size_bytes
    workloads = [
        GpuWorkload(
            unit="GB/s",
            work_per_iteration=size_bytes,
            enqueue=repeat(call),
            verify=call,
            evidence={"tool": tool},
        )
        for tool, call in streams.by_tool(op, *buffers).items()
    ]
    if not workloads:
        raise ToolMissing("no reference tool that DRAM bounds is installed: pip install torch")
    for workload in workloads:
        workload.verify()  # which compiles it
    return fastest(workloads, frontend.gpu)


def _dram_beside_fastest(op: str, count: int) -> ValuePairs:
    frontend = Frontend("cupy", _first_gpu())
    reference = _fastest_reference_stream(frontend, op)
    configurations = bandwidth.PROVEN
    if op in bandwidth.EVICT_FIRST:
        configurations = bandwidth.PROVEN + bandwidth.TUNED
    candidates = bandwidth.dram(frontend, op, configurations)
    with sampled(candidates, frontend.gpu) as ours, sampled([reference], frontend.gpu) as theirs:
        return ValuePairs(reference.evidence["tool"], "GB/s", take_pairs(ours, theirs, count))


def cross_checks() -> Iterator[CrossCheck]:
    """Every cross-check of the first GPU. Listing them needs no GPU."""
    name = "GPU time of one kernel"
    yield CrossCheck(f"{name}, nvbench", _timer_beside_nvbench, min_ratio=0.99, max_ratio=1.01)
    yield CrossCheck(f"{name}, cupyx.profiler", _timer_beside_cupyx, min_ratio=0.99, max_ratio=1.01)
    name = "GPU time of a 1 ms kernel"
    yield CrossCheck(f"{name}, do_bench", _bench_beside_triton, min_ratio=0.98, max_ratio=1.02)
    for dtype in ("fp32", "fp64"):
        for frontend in FRONTENDS:
            measure = partial(_fma_beside_peak, frontend, dtype)
            yield CrossCheck(f"GPU FMA {dtype}, {frontend}", measure, min_ratio=0.99)
    for op in ("read", *bandwidth.ARRAYS):
        yield CrossCheck(f"GPU DRAM {op}", partial(_dram_beside_fastest, op), min_ratio=1)
