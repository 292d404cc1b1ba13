"""`warpmeter.bench` on the mock driver, with neither cupy, numba-cuda nor cuda-core installed."""

import json
import textwrap

import pytest
from pytest import approx

from tests.mock_driver.cards import CAPPED_T4, H100, UNHEARD_OF
from tests.mock_driver.framework import SECONDS, XLA_WAKE_S
from tests.mock_driver.machine import MockMachine, once
from tests.support.repository import commit, write

pytestmark = pytest.mark.slow


LIGHT = ("cupy", "numba.cuda", "numba_cuda", "cuda.core")
SHORT, LONG, TINY = SECONDS.values()
# Whichever bindings are installed stand in for those of CUDA 12.
OLD_BINDINGS = "setattr(__import__('importlib.metadata').metadata, 'version', lambda name: '12.9')"
SCRIPT = """
import itertools, json, os, time, numpy as np, warpmeter
from tests.mock_driver.framework import *
from tests.mock_driver.mock import driver
B = warpmeter.bench
turn = itertools.count()
rng = np.random.default_rng(0)
def outcome(expression):
    try:
        value = eval(expression)
    except RuntimeError as error:
        return str(error)
    return vars(value) if isinstance(value, warpmeter.Timing) else value
json.dump({name: outcome(text) for name, text in json.load(open("cases")).items()}, open("outcomes", "w"))
"""


def evaluate(folder, cases, *cards, **fields):
    """Evaluate each expression of `cases` on a mock machine. Give its value or its error, by name."""
    machine = MockMachine(folder, *cards, opaque=SECONDS, **{"missing": LIGHT} | fields)
    (folder / "cases").write_text(json.dumps(cases))
    machine.python("-c", SCRIPT).ends_with(0)
    return json.loads((folder / "outcomes").read_text())


WARM = "cold_l2=False"
TIMED = {
    "default": ("lambda: launch('long')", "", LONG, set()),
    "tiny": ("lambda: launch('tiny')", "", TINY, set()),
    "side": ("lambda: (launch('short'), launch('long', 1))", "", LONG, {"side streams"}),
    "only side": ("lambda: launch('short', 1)", "", SHORT, {"side streams"}),
    "a new stream for each call": ("lambda: launch('long', 1 + next(turn) % 4)", "", LONG, {"side streams"}),
    "blocking streams": ("lambda: launch('long', -1 - next(turn) % 4)", WARM, LONG, {"side streams"}),
    "joined": ("lambda: (launch('long', s := 1 + next(turn) % 4), wait(0, s))", WARM, LONG, {"side streams"}),
    "forked and joined": ("lambda: (wait(1, 0), launch('long', 1), wait(0, 1))", "", LONG, set()),
    "hidden side": ("lambda: (launch('long'), launch('short', 1))", "", LONG, set()),
    "waits": ("lambda: (launch('long'), synchronize())", "", LONG, {"waits"}),
    "lazy": ("lambda: Array('long')", "", LONG, set()),
    "slow host": ("lambda: (work_on_host(0.02), launch('short'))", "", SHORT, set()),
    "many launches": ("lambda: [launch('tiny') for _ in range(1100)]", "", 1100 * TINY, {"waits"}),
    "warm L2": ("lambda: launch('tiny')", WARM, TINY, set()),
    "warm on new streams": ("lambda: launch('long', 1 + next(turn) % 4)", WARM, LONG, {"side streams"}),
    "lazy and short": ("lambda: Array('short')", "", SHORT, set()),
    "lazy and warm": ("lambda: Array('tiny')", WARM, TINY, set()),
    "a queue that holds one call": ("lambda: model(600)", WARM, 600 * TINY, set()),
    "fresh inputs": ("lambda x: launch('tiny')", "inputs=lambda: rng.random(4)", TINY, set()),
    "counted": ("lambda: launch('short')", "calls=8", SHORT, set()),
    "setup": ("lambda: launch('short')", "setup=lambda: launch('long', 1)", SHORT, set()),
}
RATED = "B(lambda: launch('long'), flop={} * 2.75e9, {})"
CASES = {
    "before any": "B(list).device, driver.instance().initialised",
    **{name: f"B({function}, {options})" for name, (function, options, *_) in TIMED.items()},
    "cpu": "B(lambda: sum(range(100)))",
    "uneven": "B(lambda: work_on_host(1e-4 if next(turn) % 4 else 0.02))",
    "cpu as gpu": "B(list, device='gpu')",
    "gpu as cpu": "B(lambda: launch('tiny'), device='cpu')",
    "second": "B(lambda: launch('long', device=1), flop=2.75e10, dtype='fp16')",
    "named": "B(lambda: launch('long', device=1), device='cuda:1').device",
    "misnamed": "B(lambda: launch('long', device=1), device='cuda:0')",
    "first again": "B(lambda: launch('long')).device, driver.instance().contexts",
    "both": "B(lambda: (launch('long'), launch('long', device=1)))",
    **{dtype: RATED.format(500, f"dtype={dtype!r}") for dtype in ("bf16", "fp8", "fp32", "fp4")},
    "fp64": RATED.format(50, "dtype='fp64'"),
    "roofline": RATED.format(500, "dtype='bf16', bytes=1e6"),
    "sparse int8": RATED.format(4200, "dtype='int8'"),
    "beyond": RATED.format(4500, ""),
    "warm": "B(lambda: launch('tiny'), bytes=24 << 20, cold_l2=False)",
    "not warm": "B(lambda: launch('short'), bytes=100 << 20)",
    "beyond L1": "B(lambda: launch('tiny'), bytes=1 << 30)",
    "compare": "warpmeter.compare({0: lambda: launch('long'), 1: lambda: launch('short', 1)}).speedup[1]",
}


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    return once(tmp_path_factory, "timer", lambda folder: evaluate(folder, CASES, H100, CAPPED_T4))


def test_a_device_with_a_number_must_be_the_one_in_use(seen):
    assert (seen["named"], seen["misnamed"]) == ("gpu1", "the function uses gpu1, but device= names gpu0")


@pytest.mark.parametrize("name", TIMED)
def test_the_time_is_the_devices_on_every_stream(seen, name):
    *_, seconds, flags = TIMED[name]
    timing = seen[name]
    assert (timing["device"], timing["seconds"]) == ("gpu0", approx(seconds, rel=0.01))
    assert set(timing["flags"]) - {"host-bound"} == flags
    assert timing["clock_mhz"] == approx(H100.held_mhz, rel=0.01)


def test_a_host_that_is_slower_than_the_device_is_flagged(seen):
    assert "host-bound" in seen["slow host"]["flags"]
    assert "host-bound" not in seen["waits"]["flags"]


def test_the_device_is_the_one_that_gets_the_work(seen):
    assert seen["before any"] == ["cpu", False]
    assert seen["cpu"]["device"] == seen["gpu as cpu"]["device"] == seen["uneven"]["device"] == "cpu"
    assert 'device="cpu"' in seen["cpu as gpu"]
    second = seen["second"]
    assert (second["device"], second["clock_mhz"]) == ("gpu1", approx(CAPPED_T4.held_mhz, rel=0.01))
    assert second["share_of_peak"] == approx(10e3 / (2 * 512 * 40 * 1.110), rel=0.01)
    assert seen["first again"] == ["gpu0", []]
    assert "gpu0 and gpu1" in seen["both"]


def test_the_dtype_picks_the_peak(seen):
    tflops_per_fma = 2 * 132 * H100.held_mhz / 1e6
    for name, tflops, fmas in (
        ("bf16", 500, 2048),
        ("roofline", 500, 2048),
        ("fp8", 500, 4096),
        ("fp64", 50, 128),
    ):
        assert seen[name]["share_of_peak"] == approx(tflops / tflops_per_fma / fmas, rel=0.01)
        assert "above peak" not in seen[name]["flags"]
    assert seen["fp4"]["share_of_peak"] is None
    assert "above peak" in seen["fp32"]["flags"]
    assert "above peak" in seen["sparse int8"]["flags"]


def test_a_rate_beyond_the_device_fails_and_a_warm_cache_is_named(seen):
    assert "is more than NVIDIA H100" in seen["beyond"]
    assert "flop=" in seen["beyond"]
    assert "bytes=" in seen["beyond L1"]
    assert "cold_l2" in seen["warm"]["_text"]
    assert "above peak" in seen["not warm"]["flags"]
    assert "cold_l2" not in seen["not warm"]["_text"]


def test_compare_gives_the_speedup_on_the_device(seen):
    assert seen["compare"] == approx(LONG / SHORT, rel=0.01)


def test_an_older_driver_refuses_work_that_escaped(tmp_path):
    refused = "side", "only side", "joined"
    timed = "default", "waits", "warm L2", "blocking streams", "forked and joined"
    cases = {name: CASES[name] for name in (*refused, *timed, "cpu", "lazy")}
    seen = evaluate(tmp_path, {"bindings": OLD_BINDINGS} | cases, CAPPED_T4, cuda_version=12040)
    assert all("non-blocking stream" in seen[name] for name in refused)
    for name in timed:
        assert seen[name]["seconds"] == approx(TIMED[name][2], rel=0.01)
    assert seen["cpu"]["device"] == "cpu"
    assert (seen["lazy"]["device_seconds"], seen["lazy"]["seconds"]) == (
        None,
        approx(LONG + XLA_WAKE_S, rel=0.01),
    )


def test_a_host_that_takes_time_is_not_taken_for_a_side_stream(tmp_path):
    cases = {
        "waits": "B(lambda: (launch('short'), synchronize()))",
        "tiny": CASES["tiny"],
        "cpu": CASES["cpu"],
    }
    seen = evaluate(tmp_path, cases, H100, call_ns=2000)
    assert set(seen["waits"]["flags"]) - {"unsteady"} == {"waits"}
    assert seen["waits"]["seconds"] == approx(SHORT + 2e-6, rel=0.02)
    assert (seen["tiny"]["seconds"], seen["cpu"]["device"]) == (approx(TINY, rel=0.01), "cpu")


def test_without_the_extra_a_process_with_a_gpu_is_not_timed_as_the_cpu(tmp_path):
    start = "[(d := driver.instance()).cuInit(0), d.active.add(0)]"
    machine = MockMachine(tmp_path, H100, missing=(*LIGHT, "cuda.bindings"))
    code = f"from tests.mock_driver.mock import driver; {start}; import warpmeter as w"
    outcome = machine.python(
        "-c", f"{code}; print(w.bench(list, device='cpu', verify=lambda: True)); w.bench(list)"
    )
    assert "on cpu" in outcome.output
    assert 'pip install ".[timer13]"' in outcome.output


def test_a_gpu_that_we_have_never_heard_of_has_a_time_and_a_limit(tmp_path):
    cases = {"fine": RATED.format(500, "dtype='bf16'"), "beyond": RATED.format(1e6, "")}
    seen = evaluate(tmp_path, cases, UNHEARD_OF)
    assert (seen["fine"]["seconds"], seen["fine"]["share_of_peak"]) == (approx(LONG, rel=0.01), None)
    assert "can possibly do" in seen["beyond"]


BENCHMARKS = """
    from tests.mock_driver.framework import launch, work_on_host

    def bench_host(measure): measure(lambda: (work_on_host(0.005), launch("tiny")))
    def bench_side(measure): measure(lambda: launch("long", 1), flop=1e11)
    def bench_warm(measure): measure(lambda: launch("tiny"), bytes=24 << 20, cold_l2=False)
    def bench_beyond(measure): measure(lambda: launch("tiny"), flop=1e12)
    def bench_cpu(measure): measure(list)
"""


def test_a_run_on_the_second_gpu_with_only_the_light_extra(tmp_path):
    (tmp_path / "bench_a.py").write_text(textwrap.dedent(BENCHMARKS))
    machine = MockMachine(tmp_path, CAPPED_T4, H100, opaque=SECONDS, missing=LIGHT)
    outcome = machine.run("bench_a.py", "--device=1", "--require-gpu").ends_with(1)
    results = {result.name: result for result in outcome.run.results}
    assert {name: r.device for name, r in results.items() if r.status == "ok"} == {
        "host": "gpu1",
        "side": "gpu1",
        "warm": "gpu1",
        "cpu": "cpu",
    }
    assert results["side"].call_seconds[1] == approx(LONG, rel=0.01)
    assert [results[name].method for name in ("cpu", "warm", "side")] == [2, 3, 4]
    assert "can possibly do" in results["beyond"].reason
    assert "cold_l2=True" in outcome.output
    assert "cold_l2=True" in outcome.report
    assert "takes longer to launch the work" in " ".join(outcome.output.split())
    assert "In gpu1/bench_a.py/host" in " ".join(outcome.output.split())


def test_a_slower_kernel_and_a_slower_host_both_regress_against_the_base(tmp_path):
    source = """
        from tests.mock_driver.framework import launch, work_on_host
        def bench_kernel(measure): measure(lambda: launch({!r}, 1))
        def bench_host(measure): measure(lambda: (work_on_host({}), launch("tiny")))
        def bench_same(measure): measure(lambda: launch("long"))
    """
    commit(tmp_path / "project", {"bench_a.py": source.format("tiny", 0)})
    write(tmp_path / "project", {"bench_a.py": source.format("short", 0.02)})
    machine = MockMachine(
        tmp_path, H100, opaque=SECONDS, missing=LIGHT, environment={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    )
    machine.python(
        "-m", "warpmeter", "compare", "project", "--base=HEAD", "--require-gpu", "--out=."
    ).ends_with(1)
    rows = {row["id"].split("/")[2]: row for row in json.loads((tmp_path / "compare.json").read_text())}
    assert [rows[name]["verdict"] for name in ("kernel", "host", "same")] == [
        "regressed",
        "regressed",
        "unchanged",
    ]
    assert rows["kernel"]["change"] == approx(SHORT / TINY - 1, rel=0.01)
    assert "host" in rows["host"]["note"]


def compare_on_mock(folder, card, base, head):
    """Run `compare` on a project whose files change from `base` to `head`."""
    commit(folder / "project", base)
    write(folder / "project", head)
    machine = MockMachine(
        folder, card, opaque=SECONDS, missing=LIGHT, environment={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    )
    return machine.python("-m", "warpmeter", "compare", "project", "--base=HEAD", "--budget=1", "--out=.")


def test_a_suite_of_pytest_benchmark_is_timed_on_the_gpu_and_may_not_leave_it(tmp_path):
    suite = """
        import lib
        def test_kernel(benchmark): benchmark(lib.kernel)
        def test_dropped(benchmark): benchmark.pedantic(lib.dropped, setup=list)
        def test_launch(benchmark): benchmark(lib.launch_cost)
    """
    library = """
        from tests.mock_driver.framework import launch, work_on_host
        def kernel(): launch("long")
        def dropped(): {}
        def launch_cost(): work_on_host({}), launch("short")
    """
    base = {"test_a.py": suite, "lib.py": library.format("launch('long')", 0)}
    compare_on_mock(tmp_path, H100, base, {"lib.py": library.format("pass", 4e-4)}).ends_with(1)
    rows = {row["id"].split("/")[2]: row for row in json.loads((tmp_path / "compare.json").read_text())}
    assert rows["kernel"]["head_seconds"] == approx(LONG, rel=0.05)
    assert (rows["dropped"]["verdict"], rows["launch"]["verdict"]) == ("failed", "regressed")
    assert rows["launch"]["head_launch_seconds"] > 4e-4
