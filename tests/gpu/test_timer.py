"""`warpmeter.bench` on a real GPU, with the real frameworks."""

import time
from importlib.util import find_spec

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


@pytest.mark.parametrize("options", [{}, {"cold_l2": True}, {"setup": list}])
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
