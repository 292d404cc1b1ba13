"""`warpmeter.bench` and `warpmeter.compare` on the CPU. No noise can make a sleep shorter."""

import asyncio
import inspect
import itertools
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields

import numpy as np
import pytest

import warpmeter
from tests.support.children import ROOT, child_environment, python
from warpmeter.measure import call, timers
from warpmeter.measure.function import TimedFunction
from warpmeter.measure.limits import dtype_name
from warpmeter.measure.options import Options, device_name

NAP_S = 0.002


def nap():
    time.sleep(NAP_S)


@dataclass
class Clock:
    """Stands in for the host timer's clock, and moves only when a test moves it."""

    now_s: float = 0


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(timers, "perf_counter", lambda: clock.now_s)
    return clock


def output_of(script, folder):
    """The words that a script prints, in an interpreter of its own."""
    environment = child_environment() | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", textwrap.dedent(script)]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).split()


def test_a_timing_has_a_calls_time_and_its_rate():
    timing = warpmeter.bench(nap, flop=np.int64(4e6), bytes=1e3)
    assert NAP_S <= timing.low <= timing.seconds <= timing.high
    assert (timing.rate, timing.unit) == (pytest.approx(4e-3 / timing.seconds, rel=0.02), "GFLOP/s")
    assert (timing.device, timing.share_of_peak) == ("cpu", None)
    assert timing.clock_mhz > 0
    assert repr(timing).startswith("Timing(")
    assert "GFLOP/s" in repr(timing)
    assert len(repr(timing)) < 80
    plain = warpmeter.bench(nap)
    assert (plain.rate, plain.unit) == (None, None)
    assert plain.seconds >= NAP_S


def test_bench_compare_and_measure_take_the_same_documented_arguments():
    names = [field.name for field in fields(Options)]
    for function in (warpmeter.bench, warpmeter.compare):
        assert list(inspect.signature(function).parameters)[1:] == names
    assert list(inspect.signature(warpmeter.sweep).parameters)[2:] == names
    assert all(f"{name}: " in warpmeter.bench.__doc__ for name in names)


def test_a_script_needs_no_pytest_or_process_and_leaves_no_file(tmp_path):
    script = """
        import subprocess, sys
        sys.modules["pytest"] = None
        if sys.platform == "linux":
            subprocess.Popen.__init__ = None
        from warpmeter import bench
        print(bench(list).device)
    """
    assert output_of(script, tmp_path) == ["cpu"]
    assert not list(tmp_path.iterdir())


def test_bench_imports_no_report_analysis_tables_or_plotting(tmp_path):
    script = """
        import sys, warpmeter
        repr(warpmeter.bench(list, flop=1))
        print(*sys.modules)
    """
    imported = set(output_of(script, tmp_path))
    assert "warpmeter.measure.sampler" in imported
    assert not imported & {"warpmeter.reports.analysis", "pandas", "matplotlib"}


async def coroutine():
    nap()


def generator():
    yield 1
    nap()


async def asynchronous_generator():
    yield 1
    nap()


class Promise:
    block_until_ready = staticmethod(nap)


@dataclass
class Holder:
    inside: object


POOL = ThreadPoolExecutor(1)


def cycle():
    held = [Promise()]
    held.append(held)
    return held


@pytest.mark.parametrize(
    "function",
    [
        coroutine,
        generator,
        asynchronous_generator,
        cycle,
        lambda: POOL.submit(nap),
        lambda: map(time.sleep, [NAP_S]),
        lambda: enumerate(itertools.chain(generator())),
        lambda: (itertools.count(), itertools.starmap(nap, [()])),
        lambda: (1, {"a": [Holder(Promise())]}),
        lambda: (Promise() for _ in "a"),
    ],
)
def test_a_lazy_result_is_taken_to_its_end(function):
    with TimedFunction(function, Options()).sampler as sampler:
        assert sampler.take(3).seconds >= 3 * NAP_S


def test_a_plain_function_is_called_bare():
    assert TimedFunction(nap, Options()).call.whole is nap


def test_a_coroutine_inside_a_running_loop_is_refused_with_advice_that_works():
    async def cell():
        with pytest.raises(RuntimeError, match="to_thread"):
            warpmeter.bench(coroutine)
        return await asyncio.to_thread(warpmeter.bench, coroutine)

    assert asyncio.run(cell()).seconds >= NAP_S


JAX = """
import jax
from warpmeter.measure.function import TimedFunction
from warpmeter.measure.options import Options

def is_awaited(timed):
    return timed.call.wait is not None

print(is_awaited(TimedFunction(list, Options())), jax._src.xla_bridge.backends_are_initialized())
x = jax.numpy.ones((400, 400))
product = jax.jit(lambda x: x @ x @ x @ x)
outputs = []

@jax.tree_util.register_pytree_node_class
class Box:
    def __init__(self, value): self.value = value
    def tree_flatten(self): return [self.value], None
    tree_unflatten = classmethod(lambda cls, _, leaves: cls(*leaves))

def drops():
    outputs.append(product(x))

def returns():
    drops()
    return outputs[-1]

def returns_in_a_tree():
    return {"box": Box(returns())}

for function in (returns, returns_in_a_tree, drops):
    timed = TimedFunction(function, Options())
    with timed.sampler:
        timed.sampler.take(3)
    print(is_awaited(timed), all(output.is_ready() for output in outputs))
print(is_awaited(TimedFunction(list, Options())))
"""


@pytest.mark.slow
def test_real_jax_has_finished_when_the_timer_stops_even_if_its_result_is_dropped(tmp_path):
    (tmp_path / "script.py").write_text(JAX)
    done = python(tmp_path, "script")
    assert done.stdout.splitlines() == ["False False", *["True True"] * 3, "False"], done.stderr


@pytest.mark.parametrize(
    ("trials", "leaves"), [("-bbbbb", True), ("bb-b-bb", True), ("b---", False), ("bbbb---", False)]
)
def test_no_one_trial_decides_whether_jax_was_left_busy(clock, trials, leaves):
    waits_s = [0]  # of the barrier: once to warm it up, and in each trial after the call and when idle
    for trial in trials:
        waits_s += [1 if trial == "b" else 0, 0]

    def barrier():
        clock.now_s += waits_s.pop(0)
        return []

    assert call._leaves_work(call.Call(list, wait=None, setup=None), barrier) is leaves
    assert not waits_s


def test_setup_comes_before_every_call_and_stays_outside_the_timer(clock):
    log = []

    def setup():
        log.append("setup")
        clock.now_s += 1

    def function():
        log.append("call")
        clock.now_s += 0.002

    timing = warpmeter.bench(function, setup=setup, verify=lambda: log.append("verify"))
    assert log[:3] == log[-3:] == ["setup", "call", "verify"]
    assert log.count("verify") == 2
    calls = [word for word in log if word != "verify"]
    assert calls == ["setup", "call"] * (len(calls) // 2)
    assert timing.seconds == pytest.approx(0.002)


def test_a_rate_in_bytes_takes_any_type():
    assert warpmeter.bench(list, bytes=8, dtype=np.complex64).unit == "GB/s"


def test_a_device_has_one_name_however_it_is_spelled():
    spellings = {"cuda": "gpu", "gpu": "gpu", "cuda:1": "gpu1", "gpu1": "gpu1", "cpu:0": "cpu"}
    assert {spelling: device_name(spelling) for spelling in spellings} == spellings


@pytest.mark.slow
def test_jaxs_own_device_and_boolean_are_understood():
    code = """if True:
        import jax, warpmeter
        x = jax.numpy.ones(8)
        print(warpmeter.bench(x.sum, device=x.device, verify=lambda: x.sum() == 8).device)
    """
    environment = child_environment() | {"JAX_PLATFORMS": "cpu"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "cpu\n"


async def false():
    return False


@pytest.mark.parametrize(
    ("function", "options", "error", "cause"),
    [
        (list, {"flop": 1e15}, RuntimeError, "more than this CPU can possibly do.*flop="),
        (list, {"flop": 1, "bytes": 1e15}, RuntimeError, "more than this CPU can possibly do.*bytes="),
        (list, {"verify": lambda: np.False_}, RuntimeError, "verify"),
        (list, {"verify": false}, RuntimeError, "verify"),
        (list, {"device": "gpu"}, RuntimeError, "GPU"),
        (list, {"device": "cuda"}, RuntimeError, "GPU"),
        (list, {"device": "mps"}, ValueError, "neither"),
        (list, {"dtype": "complex64", "flop": 1, "bytes": 1}, ValueError, "bf16"),
        (list, {"dtype": "complex64"}, ValueError, "bf16"),
        *((list, {"flop": bad}, ValueError, "flop=") for bad in (0, -1, float("nan"), "1e9")),
        (list, {"setup": 3}, TypeError, "setup"),
        (np.ones(2), {}, TypeError, "lambda"),
    ],
)
def test_what_cannot_be_timed_is_refused(function, options, error, cause):
    with pytest.raises(error, match=cause):
        warpmeter.bench(function, **options)


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("bf16", ["BF16", "bfloat16", "torch.bfloat16"]),
        ("fp16", [np.float16, np.dtype("f2"), "half"]),
        ("fp8", ["torch.float8_e4m3fn", "float8_e5m2"]),
        ("fp64", [np.float64, "double", float]),
        ("int8", [np.int8]),
        ("tf32", ["tf32", "tensorfloat32"]),
    ],
)
def test_a_dtype_is_known_by_each_frameworks_name(name, spellings):
    assert set(map(dtype_name, spellings)) == {name}


def test_compare_samples_in_turn_and_gives_the_speedup_over_the_first(clock):
    order = []

    def taking(seconds):
        def function():
            clock.now_s += seconds * (1 + len(order) / 200)  # a machine that gets ever slower
            order.append(seconds)

        return function

    table = warpmeter.compare({"base": taking(0.02), "twice": taking(0.01), "half": taking(0.04)}, flop=1e6)
    assert list(table.index) == ["base", "twice", "half"]
    assert list(table.columns[:4]) == ["seconds", "speedup", "low", "high"]
    assert list(table.speedup) == pytest.approx([1, 2, 0.5], rel=0.02)
    assert ((table.low <= table.speedup) & (table.speedup <= table.high)).all()
    rounds = {tuple(order[at : at + 3]) for at in range(len(order) - 60, len(order), 3)}
    assert len(rounds) > 1
    assert all(len(set(each)) == 3 for each in rounds)
    assert list(table.rate * table.seconds) == pytest.approx([1e-3] * 3, rel=0.01)


def test_compare_says_each_change_in_words(clock):
    def taking(seconds):
        def function():
            clock.now_s += seconds

        return function

    times_s = {"base": 0.02, "same": 0.0201, "slower": 0.027, "faster": 0.008}
    table = warpmeter.compare({name: taking(seconds) for name, seconds in times_s.items()})
    assert list(table.change) == ["within noise", "within noise", "35% slower", "2.5x faster"]
    assert set(map(type, table.change)) == {str}


def test_compare_names_the_function_that_failed():
    with pytest.raises(ZeroDivisionError) as caught:
        warpmeter.compare({"fine": list, "broken": lambda: 1 / 0})
    assert "'broken'" in caught.value.__notes__[0]
    for functions in ({}, [list]):
        with pytest.raises(ValueError, match="by name"):
            warpmeter.compare(functions)


PLAIN = """
import pytest

@pytest.mark.version(2)
def test_good(measure): assert measure(list).seconds > 0
def bench_good(measure): measure(list, flop=1)
def bench_wrong(measure): measure(list, verify=lambda: False)
def bench_helper(size): raise SystemExit
"""
THEIRS = """
import pytest, sys

@pytest.fixture
def measure(): return 3
def test_theirs(measure): assert measure == 3 and "warpmeter.measure.sampler" not in sys.modules
"""


def test_measure_works_under_plain_pytest_and_leaves_a_fixture_of_that_name_alone(tmp_path):
    (tmp_path / "test_a.py").write_text(THEIRS)
    (tmp_path / "bench_b.py").write_text(PLAIN)
    done = python(tmp_path, "pytest", "--strict-markers", "-Werror", "test_a.py", "bench_b.py")
    assert "1 failed, 3 passed" in done.stdout, done.stdout + done.stderr
    assert "bench_b.py::bench_good: Timing(" in done.stdout
    assert "bench_wrong: Timing(" not in done.stdout


@pytest.mark.slow
def test_the_examples_that_need_no_gpu():
    done = python(ROOT, "pytest", "-pno:cacheprovider", "examples/bench_numpy.py", "examples/bench_jax.py")
    assert done.returncode == 0, done.stdout
    assert done.stdout.count(" on cpu") == 3
    assert "speedup" in python(ROOT, "examples.bench_numpy").stdout


JAX_REFERENCE = """
import jax, numpy as np, warpmeter
rng = np.random.default_rng(0)

def inputs():
    return [{"x": jax.numpy.asarray(rng.random((64, 64), "f4"))}]

def reference(tree):
    return {"y": np.asarray(tree["x"]) @ np.asarray(tree["x"])}

def product(tree):
    return {"y": tree["x"] @ tree["x"]}

def in_bf16(tree):
    return {"y": product({"x": tree["x"].astype("bfloat16")})["y"].astype("float32")}

for function in (jax.jit(product), jax.jit(product, donate_argnums=0), in_bf16):
    try:
        print(warpmeter.bench(function, inputs=inputs, reference=reference).max_error < 1e-6)
    except RuntimeError as error:
        print(str(error).startswith("the result['y'] is"), "refused")
"""


@pytest.mark.slow
def test_real_jax_is_checked_against_a_reference_even_if_it_is_given_its_arguments(tmp_path):
    assert output_of(JAX_REFERENCE, tmp_path) == ["True", "True", "True", "refused"]
