"""The timer on a GPU: a cold L2, like times, and a driver that is as rough as a real one."""

import json
import textwrap

import pytest
from pytest import approx

from tests.mock_driver.cards import H100
from tests.mock_driver.framework import SECONDS
from tests.mock_driver.machine import MockMachine

pytestmark = pytest.mark.slow

SHORT, LONG, TINY = SECONDS.values()
ROUGH = {"event_ns": 2600, "event_tick_ns": 1024, "wake_ns": 30_000, "call_ns": 2000}
HEAD = """
import json, numpy as np, warpmeter
from tests.mock_driver.framework import *
from tests.mock_driver.mock import driver
from warpmeter.measure.function import TimedFunction
from warpmeter.measure.options import Options
from warpmeter.measure.stopwatch import Stopwatch

rng = np.random.default_rng(0)
seen = {}
launch("tiny")

def error_of(function, **options):
    try:
        warpmeter.bench(function, **options)
    except RuntimeError as error:
        return str(error)
"""


def run(folder, script, missing=("cupy", "numba.cuda", "numba_cuda", "cuda.core"), **fields):
    """Run a script on a mock H100. Give what it has put in `seen`, and its `Outcome`."""
    source = HEAD + textwrap.dedent(script) + "\njson.dump(seen, open('seen', 'w'))"
    outcome = MockMachine(folder, H100, opaque=SECONDS, missing=missing, **fields).python("-c", source)
    outcome.ends_with(0)
    return json.loads((folder / "seen").read_text()), outcome


def test_the_host_releases_the_gpu_and_only_a_function_that_waits_meets_the_timeout(tmp_path):
    script = """
        warpmeter.bench(lambda: launch("short"))
        warpmeter.bench(lambda: launch("short", 1), cold_l2=False)
        warpmeter.bench(lambda: Array("short"))
        warpmeter.bench(list)
        calls = iter(range(12))
        try:
            warpmeter.bench(lambda: (launch("short"), next(calls)))
        except StopIteration:
            synchronize()
    """
    _, outcome = run(tmp_path / "queued", script)
    assert "support.hold<> cupy" in outcome.logged("ran")
    assert outcome.logged("timeout") == []
    _, outcome = run(tmp_path / "waits", "warpmeter.bench(lambda: (launch('short'), synchronize()))")
    assert 1 <= len(outcome.logged("timeout")) <= 6


def test_each_call_has_a_cold_l2_by_default_and_new_inputs_share_one_flush(tmp_path):
    script = """
        steps = []
        flush = Stopwatch.flush_l2
        Stopwatch.flush_l2 = lambda watch: (steps.append("F"), flush(watch))
        weights = rng.random(4)

        def steps_of(**options):
            function = lambda *_: (steps.append("c"), launch("tiny"))
            timed = TimedFunction(function, Options(**options))
            steps.clear()
            with timed.sampler as sampler:
                sampler.take(4)
            return "".join(steps)

        seen["default"] = steps_of()
        seen["warm"] = steps_of(cold_l2=False)
        seen["inputs"] = steps_of(inputs=lambda: (steps.append("i"), rng.random(4))[1])
        seen["shared array"] = steps_of(inputs=lambda: (rng.random(4), weights))
        seen["no array"] = steps_of(inputs=rng.random)
        seen["setup"] = steps_of(inputs=lambda: rng.random(4), setup=lambda: steps.append("s"))
        free_bytes = driver.instance().queues[int(context(0))].memory.free_bytes
        warpmeter.bench(lambda: launch("tiny"))
        seen["kept"] = free_bytes - driver.instance().queues[int(context(0))].memory.free_bytes
    """
    seen, _ = run(tmp_path, script)
    assert seen.pop("kept") <= 0
    alone = "Fc" * 4
    assert seen == {
        "default": alone,
        "warm": "cccc",
        "inputs": "iiiiFcccc",
        "shared array": alone,
        "no array": alone,
        "setup": "sFc" * 4,
    }


def test_a_batch_of_inputs_takes_a_quarter_of_the_free_memory_at_most(tmp_path):
    script = """
        import weakref
        from warpmeter.hardware import host
        host.memory_bytes = lambda: (1 << 30, 24 * 8000)
        live, counts = weakref.WeakValueDictionary(), []

        def inputs():
            whole = live[len(counts)] = rng.random(1000)
            counts.append(len(live))
            return whole[:10]

        warpmeter.bench(lambda x: launch("tiny"), inputs=inputs)
        seen["most"] = max(counts)
    """
    assert run(tmp_path, script)[0] == {"most": 6}


def test_events_that_cost_time_and_tick_coarsely_are_taken_off(tmp_path):
    script = """
        for name, function in {
            "plain": lambda: launch("short"),
            "side": lambda: launch("short", 1),
            "lazy": lambda: Array("short"),
        }.items():
            seen[name] = warpmeter.bench(function).seconds
        seen["batched"] = warpmeter.bench(lambda x: launch("tiny"), inputs=lambda: rng.random(4)).seconds
        seen["alone"] = warpmeter.bench(lambda: launch("tiny")).seconds
    """
    seen, _ = run(tmp_path, script, **ROUGH)
    assert [seen[name] for name in ("plain", "side", "lazy")] == approx([SHORT] * 3, abs=0.7e-6)
    assert seen["batched"] == approx(TINY, rel=0.05)
    assert seen["alone"] == approx(TINY, abs=0.7e-6)


@pytest.mark.parametrize("event_ns", [2100, 2600, 3050])
def test_coarse_events_never_make_cpu_code_gpu_work(tmp_path, event_ns):
    script = """
        def is_on_gpu(function):
            return bool(TimedFunction(function, Options(setup=list)).on_gpu)

        seen["cpu"] = sum(is_on_gpu(lambda: work_on_host(1e-4)) for _ in range(30))
        seen["gpu"] = sum(is_on_gpu(lambda: launch("tiny", stream % 2)) for stream in range(10))
    """
    assert run(tmp_path, script, **ROUGH | {"event_ns": event_ns})[0] == {"cpu": 0, "gpu": 10}


def test_a_ratio_is_only_taken_between_like_times(tmp_path):
    script = """
        def compare(first, second):
            return warpmeter.compare({"first": first, "second": second}, budget_s=1).to_dict("list")

        seen["fits"] = vars(warpmeter.bench(lambda: model(1000), budget_s=1))
        seen["fills"] = vars(warpmeter.bench(lambda: model(1050), budget_s=1))
        seen["models"] = compare(lambda: model(1050), lambda: model(1000))
        seen["cpu"] = compare(lambda: work_on_host(1e-3), lambda: model(100))
        seen["kernels"] = compare(lambda: model(100), lambda: launch("short"))
    """
    seen, _ = run(tmp_path, script)
    assert (seen["fits"]["device_seconds"], seen["fits"]["caller_seconds"]) == approx((3e-3, 10e-3), rel=0.01)
    assert (seen["fills"]["device_seconds"], seen["fills"]["caller_seconds"]) == (
        None,
        approx(10.5e-3, rel=0.01),
    )
    assert "with its launches" in seen["fills"]["_text"]
    assert seen["models"]["speedup"][1] == approx(1.05, rel=0.005)
    assert seen["models"]["device_seconds"][1] == approx(3e-3, rel=0.01)
    assert "caller's time" in seen["models"]["flags"][1]
    assert seen["cpu"]["seconds"][1] == approx(1e-3, rel=0.01)
    assert seen["kernels"]["speedup"][1] == approx(100 * TINY / SHORT, rel=0.01)


def test_launches_that_block_are_refused(tmp_path):
    script = """
        seen["kernel"] = error_of(lambda: launch("tiny"))
        seen["cpu"] = error_of(list)
        seen["advice"] = error_of(list, device="cpu")
    """
    seen, _ = run(tmp_path, script, environment={"CUDA_LAUNCH_BLOCKING": "1"})
    assert "CUDA_LAUNCH_BLOCKING" in seen["kernel"]
    assert (seen["cpu"], seen["advice"]) == (seen["kernel"], None)


def test_a_green_context_is_the_same_gpu(tmp_path):
    script = """
        use_green_context()
        seen.update(vars(warpmeter.bench(lambda: launch("long", 1))))
        seen["is_still_current"] = driver.instance().contexts == [int(context(0)) + driver.GREEN]
    """
    seen, _ = run(tmp_path, script)
    assert (seen["device"], seen["seconds"]) == ("gpu0", approx(LONG, rel=0.01))
    assert seen["is_still_current"]


def test_calls_fixes_the_number_of_calls_whatever_the_function_does(tmp_path):
    script = """
        for name, function in {
            "tiny": lambda: launch("tiny"),
            "long": lambda: launch("long", 1),
            "waits": lambda: (launch("short"), synchronize()),
            "cpu": lambda: work_on_host(1e-3),
        }.items():
            made = []
            warpmeter.bench(lambda: (made.append(1), function()), calls=30, cold_l2=False)
            seen[name] = len(made)
    """
    assert set(run(tmp_path, script)[0].values()) == {1 + 24 + 30}


def test_on_a_gpu_tf32_passes_with_a_flag_and_bf16_does_not(tmp_path):
    script = """
        def cut(x, bits):
            return (x.view(np.uint32) & np.uint32(0xFFFFFFFF << 23 - bits & 0xFFFFFFFF)).view(np.float32)

        def product(bits, on_gpu=True):
            def function(a, b):
                if on_gpu:
                    launch("short")
                return cut(a, bits) @ cut(b, bits)
            return function

        options = {"inputs": lambda: [*rng.standard_normal((2, 64, 64), "f4")], "reference": np.matmul}
        seen["fp32"] = warpmeter.bench(product(23), **options).flags
        seen["tf32"] = warpmeter.bench(product(10), **options).flags
        seen["bf16"] = error_of(product(7), **options)
        seen["on the cpu"] = error_of(product(10, on_gpu=False), **options)
        seen["strict"] = error_of(product(10), tolerance=1e-5, **options)
    """
    seen, _ = run(tmp_path, script)
    assert ("tf32" in seen["fp32"], "tf32" in seen["tf32"]) == (False, True)
    assert all("where the reference has" in seen[name] for name in ("bf16", "on the cpu", "strict"))


def test_the_peak_of_memory_is_cupys_or_else_the_drivers(tmp_path):
    script = """
        import cupy
        from warpmeter.hardware.driver import Buffer, activate
        activate()

        def with_workspace():
            workspace = cupy.empty(3 << 20, np.uint8)
            launch("short")
            del workspace
            return cupy.empty(1 << 20, np.uint8)

        seen["cupy"] = warpmeter.bench(with_workspace).peak_memory_bytes
        seen["driver"] = warpmeter.bench(lambda: (launch("short"), Buffer(1 << 20, "u1"))).peak_memory_bytes
        seen["none"] = warpmeter.bench(lambda: launch("short")).peak_memory_bytes
    """
    assert run(tmp_path, script, missing=())[0] == {"cupy": 3 << 20, "driver": 1 << 20, "none": None}
