"""A suite that was written for pytest-benchmark, under `warpmeter run`."""

import json

import pytest

from tests.support.children import python
from tests.support.repository import write
from warpmeter.record import read_run

pytestmark = pytest.mark.slow

SUITE = """
    import gc, time
    import numpy as np, pytest

    def test_returns(benchmark):
        assert benchmark(sorted, [2, 1], reverse=False) == [1, 2]

    def test_keywords_of_any_name(benchmark):
        assert benchmark(dict, target=1, setup=2) == {"target": 1, "setup": 2}

    def test_generator(benchmark):
        assert list(benchmark(lambda: (n for n in range(3)))) == [0, 1, 2]

    def test_decorator(benchmark):
        @benchmark
        def result():
            return 7
        assert result == 7

    def test_pedantic(benchmark):
        assert benchmark.pedantic(int, args=("f",), kwargs={"base": 16}, rounds=3, iterations=2) == 15

    def test_setup_and_teardown(benchmark):
        log = []
        def setup():
            log.append("setup")
            time.sleep(0.05)
            return ([3, 2, 1],), {"marker": len(log)}
        def target(data, marker):
            assert data == [3, 2, 1] and marker == len(log)
            data.sort()
            log.append("target")
            return data
        def teardown(data, marker):
            assert data == [1, 2, 3]
            log.append("teardown")
            time.sleep(0.05)
        assert benchmark.pedantic(target, setup=setup, teardown=teardown, rounds=5) == [1, 2, 3]
        assert log == ["setup", "target", "teardown"] * (len(log) // 3)
        assert benchmark.stats["median"] < 0.05

    @pytest.mark.benchmark(group="marked", min_rounds=2, timer=time.process_time, disable_gc=True)
    def test_mark(benchmark):
        benchmark(lambda: time.sleep(0.002) or 1 / (not gc.isenabled() or benchmark.stats is not None))
        assert gc.isenabled() and benchmark.stats.stats.min >= 0.002

    class TestNotes:
        @pytest.mark.parametrize("n", [4])
        def test_extra_info(self, benchmark, n):
            benchmark.group = f"size {n}"
            benchmark.extra_info["device"] = "mine"
            benchmark(list)
            benchmark.extra_info.update(rows=np.int64(n), kind=np.dtype("f2"), files=["/home/ada/a"])

    def test_unused(benchmark): pass
    def test_wrong(benchmark): assert benchmark(list) == [1]
    def test_twice(benchmark): benchmark(list), benchmark(list)
    def test_once(benchmark, tmp_path): benchmark.pedantic((tmp_path / "a").mkdir, rounds=1)
    @pytest.mark.parametrize("measure", ["l2"])
    def time_by_the_projects_pattern(benchmark, measure): benchmark(measure.upper)
    @pytest.mark.parametrize("measure", ["l2"])
    def test_another_measure(measure): raise SystemError
    def test_no_benchmark(): raise SystemError
"""
CONFTEST = """
    import pytest
    def pytest_benchmark_update_json(config, benchmarks, output_json): pass
    @pytest.fixture
    def benchmark(benchmark, request):
        assert not request.config.getoption("benchmark_skip")
        return benchmark
"""


@pytest.mark.parametrize("autoload", [True, False])
def test_every_form_of_the_fixture_gets_our_timer(tmp_path, autoload):
    write(tmp_path, {"t/test_a.py": SUITE, "t/conftest.py": CONFTEST})
    write(tmp_path, {"pytest.ini": "[pytest]\naddopts = --benchmark-disable\npython_functions = time_*"})
    if not autoload:
        write(
            tmp_path,
            {"site/sitecustomize.py": "import os\nos.environ['PYTEST_DISABLE_PLUGIN_AUTOLOAD'] = '1'"},
        )
    done = python(tmp_path, "warpmeter", "run", "t", "--out=out")
    assert done.returncode == 1, done.stderr
    results = {result.name: result for result in read_run(tmp_path / "out").results}
    problems = {name: result.status for name, result in results.items() if result.status != "ok"}
    assert problems == {"unused": "skipped", "wrong": "failed", "twice": "failed", "once": "failed"}
    assert len(results) == 13
    assert "whatever rounds=" in results["once"].reason
    assert results["mark"].group == "marked"
    rows = json.loads((tmp_path / "out/run.json").read_text())["benchmarks"]
    (row,) = (row for row in rows if row["group"] == "size 4")
    notes = row["extra_info"]
    assert (notes["rows"], notes["kind"], notes["device"]) == (4, "float16", "cpu")
    assert notes["files"] == ["~/a"]
    assert notes["evidence"]["extra_info"]["device"] == "mine"
    assert not (tmp_path / ".benchmarks").exists()


def test_a_setting_may_name_a_group(tmp_path):
    source = "import pytest\n@pytest.mark.benchmark(group='io')\ndef test_{}(benchmark): benchmark(list)\n"
    kept = "def test_kept(benchmark): benchmark(list)\n"
    settings = '[tool.warpmeter.gate]\nio = { fail = false }\n"*/kept" = { threshold_percent = 1e4 }'
    write(tmp_path, {"test_a.py": source.format("old") + kept, "pyproject.toml": settings})
    python(tmp_path, "warpmeter", "run", "test_a.py", "--history=h", "--out=one")
    write(tmp_path, {"test_a.py": kept})
    done = python(tmp_path, "warpmeter", "run", "test_a.py", "--history=h", "--out=two")
    assert done.returncode == 0
    rows = json.loads((tmp_path / "two/gate.json").read_text())
    assert (rows[0]["verdict"], rows[0]["state"]) == ("missing", "waived")
