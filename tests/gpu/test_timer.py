"""`warpmeter.bench` on a real GPU, with the real frameworks."""

import time
from importlib.util import find_spec

import numpy as np
import pytest

import warpmeter
from tests.gpu.commands import run_module
from tools.peers.gpu import cross_checks
from warpmeter.hardware import driver
from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.machine import usable_driver
from warpmeter.kernels._cuda.program import load, load_bare
from warpmeter.kernels._support.gpu import BLOCKING, ONE_THREAD
from warpmeter.kernels.fma import gpu as fma
from warpmeter.measure.stopwatch import CONTEXT_EVENTS
from warpmeter.record import read_run
from warpmeter.workload import Frontend

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]


@pytest.fixture
def gpu():
    driver.activate()
    return Gpu(**usable_driver().gpus[0])


@pytest.fixture
def spin(gpu):
    """A function from seconds to a launch that keeps the GPU busy for that long."""
    program = load_bare(gpu, BLOCKING)
    return lambda seconds, stream=0: program.bind(ONE_THREAD, 1e9 * seconds, stream=stream)


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this torch cannot use the GPU")
    return torch


@pytest.mark.parametrize("options", [{}, {"cold_l2": False}, {"setup": list}, {"calls": 8}])
def test_a_kernel_of_a_known_length(spin, options):
    timing = warpmeter.bench(spin(1e-3), **options)
    assert (timing.device, timing.seconds) == ("gpu0", pytest.approx(1e-3, rel=0.02))
    assert not {"waits", "side streams"} & set(timing.flags)


@pytest.mark.parametrize("options", [{}, {"setup": list}])
def test_an_empty_kernel_is_seen_and_cpu_code_is_not_taken_for_one(spin, options):
    for _ in range(5):
        assert warpmeter.bench(spin(0), **options).device == "gpu0"
        assert warpmeter.bench(lambda: sum(range(100)), **options).device == "cpu"
    with pytest.raises(RuntimeError, match='device="cpu"'):
        warpmeter.bench(list, device="gpu", **options)


def test_a_side_stream_is_timed_or_refused(spin):
    short = spin(1e-4)
    long = spin(2e-3, int(driver.call("cuStreamCreate", 1)))
    if usable_driver().cuda_version < CONTEXT_EVENTS:
        with pytest.raises(RuntimeError, match="non-blocking stream"):
            warpmeter.bench(lambda: (short(), long()))
        return
    timing = warpmeter.bench(lambda: (short(), long()))
    assert timing.seconds == pytest.approx(2e-3, rel=0.02)
    assert "side streams" in timing.flags


def test_a_function_that_waits_has_the_hosts_part_in_its_time(spin):
    kernel = spin(1e-3)
    timing = warpmeter.bench(lambda: (time.sleep(2e-3), kernel(), driver.synchronize()))
    assert timing.seconds > 3e-3
    assert {"waits", "side streams"}.intersection(timing.flags) == {"waits"}


def test_the_clock_around_a_foreign_kernel_is_its_own(gpu):
    (program,) = load(Frontend("cupy", gpu), fma.PEAK["fp32"][0])
    run, _ = fma.throughput(program, program.full_grid())
    clock_mhz = warpmeter.bench(lambda: run.enqueue(500)).clock_mhz
    assert clock_mhz == pytest.approx(run.timestamps.counters().clock_mhz, rel=0.02)


def test_torch_on_the_last_gpu(torch):
    last = torch.cuda.device_count() - 1
    before = torch.cuda.current_device()
    n = 4096
    a = torch.randn(n, n, device=f"cuda:{last}", dtype=torch.float16)
    timing = warpmeter.bench(lambda: a @ a, flop=2 * n**3, dtype=a.dtype)
    assert (timing.device, torch.cuda.current_device()) == (f"gpu{last}", before)
    assert timing.share_of_peak is None or 0.2 < timing.share_of_peak < 1.02


def test_a_short_kernel_takes_as_long_alone_as_in_a_batch(spin):
    kernel = spin(2e-5)
    alone = warpmeter.bench(kernel)
    assert alone.seconds == pytest.approx(warpmeter.bench(kernel, cold_l2=False).seconds, abs=2e-6)
    assert alone.caller_seconds > alone.device_seconds


def test_a_cold_copy_that_would_fit_l2_stays_below_the_dram_peak(torch, gpu):
    count = gpu.l2_bytes // 16
    x = torch.randn(count, device="cuda")
    assert "above peak" not in warpmeter.bench(x.sum, bytes=x.nbytes).flags
    assert (
        "above peak"
        not in warpmeter.bench(torch.sum, inputs=lambda: torch.randn_like(x), bytes=x.nbytes).flags
    )


def test_torch_is_checked_against_a_reference_and_tf32_gets_a_flag(torch, monkeypatch):
    def inputs():
        return torch.randn(1024, 1024, device="cuda"), torch.randn(1024, 1024, device="cuda")

    options = {"inputs": inputs, "reference": lambda a, b: (a.double() @ b.double()).float()}
    exact = warpmeter.bench(torch.mm, **options)
    assert (exact.device, "tf32" in exact.flags, exact.peak_memory_bytes) == ("gpu0", False, 4 << 20)
    with pytest.raises(RuntimeError, match="where the reference has"):
        warpmeter.bench(lambda a, b: (a.bfloat16() @ b.bfloat16()).float(), **options)
    if torch.cuda.get_device_capability() >= (8, 0):
        monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
        assert "tf32" in warpmeter.bench(torch.mm, **options).flags


def test_cupy_is_checked_against_a_reference():
    cupy = pytest.importorskip("cupy")
    rng = np.random.default_rng(0)
    options = {"inputs": lambda: cupy.asarray(rng.random(1 << 16, np.float32)), "reference": cupy.square}
    assert warpmeter.bench(lambda x: x * x, **options).max_error == 0
    with pytest.raises(RuntimeError, match="where the reference has"):
        warpmeter.bench(lambda x: (x + x, cupy.empty_like(x))[1], **options)


def test_a_captured_graph_of_torch(torch):
    x = torch.ones(1 << 26, device="cuda")
    graph = torch.cuda.CUDAGraph()
    eager = warpmeter.bench(x.neg_)
    with torch.cuda.graph(graph):
        x.neg_()
    assert warpmeter.bench(graph.replay).seconds == pytest.approx(eager.seconds, rel=0.1)


def test_do_bench_agrees_on_a_kernel_of_1_ms(torch):
    pytest.importorskip("triton")
    (check,) = (check for check in cross_checks() if "do_bench" in check.name)
    assert check.verdict(check.measure(6)) == "holds"


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("saxpy", "cupy"),
        ("numba", "numba_cuda"),
        ("torch", "torch"),
        ("triton", "triton"),
        ("jax", "jax_plugins"),
    ],
)
def test_the_examples(tmp_path, name, module):
    if not find_spec(module):
        pytest.skip(f"{module} is not installed")
    run_module("warpmeter", "run", f"examples/bench_{name}.py", "--out", tmp_path)
    for result in read_run(tmp_path).results:
        assert (result.status, result.device, "above peak" in result.flags) == ("ok", "gpu0", False)
        assert result.clock_mhz > 0
