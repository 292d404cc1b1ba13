"""`warpmeter.bench` and `warpmeter.compare` on the CPU. No noise can make a sleep shorter."""

import asyncio
import inspect
import itertools
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from types import SimpleNamespace

import numpy as np
import pytest

import warpmeter
from tests.support.children import ROOT, child_environment, python
from warpmeter.measure import call
from warpmeter.measure.limits import dtype_name
from warpmeter.measure.subject import Options, Subject

NAP_S = 0.002


def nap():
    time.sleep(NAP_S)


def test_a_timing_has_a_calls_time_and_its_rate():
    timing = warpmeter.bench(nap, flop=np.int64(4e6), bytes=1e3)
    assert NAP_S <= timing.low <= timing.seconds <= timing.high
    assert (timing.rate, timing.unit) == (pytest.approx(4e-3 / timing.seconds, rel=0.02), "GFLOP/s")
    assert (timing.device, timing.share_of_peak, timing.clock_mhz > 0) == ("cpu", None, True)
    assert repr(timing).startswith("Timing(") and "GFLOP/s" in repr(timing) and len(repr(timing)) < 80
    plain = warpmeter.bench(nap)
    assert (plain.rate, plain.unit, plain.seconds >= NAP_S) == (None, None, True)


def test_bench_compare_and_measure_take_the_same_documented_arguments():
    names = [field.name for field in fields(Options)]
    for function in (warpmeter.bench, warpmeter.compare):
        assert list(inspect.signature(function).parameters)[1:] == names
    assert all(f"{name}: " in warpmeter.bench.__doc__ for name in names)


def test_a_script_needs_no_pytest_or_process_and_leaves_no_file(tmp_path):
    code = """if True:
        import subprocess, sys
        sys.modules["pytest"] = None
        if sys.platform == "linux": subprocess.Popen.__init__ = None
        from warpmeter import bench
        print(bench(list).device)"""
    environment = child_environment() | {"PYTHONPATH": str(ROOT)}
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment).split() == [
        b"cpu"
    ]
    assert not list(tmp_path.iterdir())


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
    subject = Subject(function, Options())
    assert subject.workload.sample(list, 3).seconds >= 3 * NAP_S
    assert subject.comparable_method == 2


def test_a_plain_function_is_called_bare_and_keeps_its_series():
    subject = Subject(nap, Options())
    assert (subject.call.whole, subject.comparable_method) == (nap, 1)


def test_a_coroutine_inside_a_running_loop_is_refused_with_advice_that_works():
    async def cell():
        with pytest.raises(RuntimeError, match="to_thread"):
            warpmeter.bench(coroutine)
        return await asyncio.to_thread(warpmeter.bench, coroutine)

    assert asyncio.run(cell()).seconds >= NAP_S


JAX = """
import jax
from warpmeter.measure.subject import Options, Subject
print(Subject(list, Options()).comparable_method, jax._src.xla_bridge.backends_are_initialized())
x = jax.numpy.ones((400, 400))
product = jax.jit(lambda x: x @ x @ x @ x)
@jax.tree_util.register_pytree_node_class
class Box:
    def __init__(self, value): self.value = value
    def tree_flatten(self): return [self.value], None
    tree_unflatten = classmethod(lambda cls, _, leaves: cls(*leaves))
outputs = []
for function in (
    lambda: outputs.append(product(x)) or outputs[-1],
    lambda: outputs.append(product(x)) or {"box": Box(outputs[-1])},
    lambda: outputs.append(product(x)),
):
    subject = Subject(function, Options())
    subject.workload.sample(list, 3)
    print(subject.comparable_method, all(output.is_ready() for output in outputs))
print(Subject(list, Options()).comparable_method)
"""


def test_real_jax_has_finished_when_the_timer_stops_even_if_its_result_is_dropped(tmp_path):
    (tmp_path / "script.py").write_text(JAX)
    done = python(tmp_path, "script")
    assert done.stdout.splitlines() == ["1 False", *["2 True"] * 3, "1"], done.stderr


@pytest.mark.parametrize(
    ("trials", "leaves"), [("-bbbbb", True), ("bb-b-bb", True), ("b---", False), ("bbbb---", False)]
)
def test_no_one_trial_decides_whether_jax_was_left_busy(monkeypatch, trials, leaves):
    waits_s = [0, *(wait_s for trial in trials for wait_s in (trial == "b", 0))]
    clock = SimpleNamespace(now=0, perf_counter=lambda: clock.now, sleep=lambda _: None)
    monkeypatch.setattr(call, "time", clock)

    def barrier():
        clock.now += waits_s.pop(0)
        return []

    assert call._leaves_work(call.Call(list, None, None), barrier) is leaves and not waits_s


def test_setup_comes_before_every_call_and_stays_outside_the_timer():
    log = []
    timing = warpmeter.bench(
        lambda: log.append("call"),
        setup=lambda: (log.append("setup"), nap()),
        verify=lambda: log.append("verify"),
    )
    assert log[:3] == log[-3:] == ["setup", "call", "verify"] and log.count("verify") == 2
    calls = [word for word in log if word != "verify"]
    assert calls == ["setup", "call"] * (len(calls) // 2)
    assert timing.seconds < NAP_S / 2


@pytest.mark.parametrize(
    "timer", [warpmeter.bench, lambda f, **options: warpmeter.compare({"f": f}, **options)]
)
def test_only_with_a_setup_is_the_output_verified_again(timer):
    calls = []
    timer(lambda: calls.append(nap()), verify=lambda: len(calls) == 1)
    calls.clear()
    with pytest.raises(RuntimeError, match="after the timing"):
        timer(lambda: calls.append(nap()), verify=lambda: len(calls) == 1, setup=list)


async def false():
    return False


@pytest.mark.parametrize(
    ("function", "options", "error", "cause"),
    [
        (list, {"flop": 1e15}, RuntimeError, "beyond every unit of this CPU.*flop="),
        (list, {"flop": 1, "bytes": 1e15}, RuntimeError, "beyond every unit of this CPU.*bytes="),
        (list, {"verify": lambda: np.False_}, RuntimeError, "verify"),
        (list, {"verify": false}, RuntimeError, "verify"),
        (list, {"device": "gpu"}, RuntimeError, "GPU"),
        (list, {"device": "cuda"}, ValueError, "neither"),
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


def test_compare_samples_in_turn_and_gives_the_speedup_over_the_first(monkeypatch):
    now, order = [0.0], []

    def taking(seconds):
        def function():
            now[0] += seconds * (1 + len(order) / 200)  # a machine that gets ever slower
            order.append(seconds)

        return function

    monkeypatch.setattr("warpmeter.measure.on_cpu.time", type("Time", (), {"perf_counter": lambda: now[0]}))
    table = warpmeter.compare({"base": taking(0.02), "twice": taking(0.01), "half": taking(0.04)}, flop=1e6)
    assert list(table.index) == ["base", "twice", "half"]
    assert list(table.columns[:4]) == ["seconds", "speedup", "low", "high"]
    assert list(table.speedup) == pytest.approx([1, 2, 0.5], rel=0.02)
    assert ((table.low <= table.speedup) & (table.speedup <= table.high)).all()
    rounds = {tuple(order[at : at + 3]) for at in range(len(order) - 60, len(order), 3)}
    assert len(rounds) > 1 and all(len(set(each)) == 3 for each in rounds)
    assert list(table.rate * table.seconds) == pytest.approx([1e-3] * 3, rel=0.01)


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
def test_theirs(measure): assert measure == 3 and "warpmeter.measure" not in sys.modules
"""


def test_measure_works_under_plain_pytest_and_leaves_a_fixture_of_that_name_alone(tmp_path):
    (tmp_path / "test_a.py").write_text(THEIRS)
    (tmp_path / "test_b.py").write_text(PLAIN)
    done = python(tmp_path, "pytest", "--strict-markers", "-Werror")
    assert "1 failed, 3 passed" in done.stdout, done.stdout + done.stderr
    assert "test_b.py::bench_good: Timing(" in done.stdout and "bench_wrong: Timing(" not in done.stdout


def test_the_examples_that_need_no_gpu():
    done = python(ROOT, "pytest", "-pno:cacheprovider", "examples/bench_numpy.py", "examples/bench_jax.py")
    assert done.stdout.count(" on cpu") == 3 and done.returncode == 0, done.stdout
    assert "speedup" in python(ROOT, "examples.bench_numpy").stdout
