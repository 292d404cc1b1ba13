"""Installing warpmeter changes nobody's tests, and their tools do not change its timer."""

import subprocess
import sys

import pytest

from tests.support.children import ROOT, child_environment, python
from tests.support.repository import write

pytestmark = pytest.mark.slow


def run_script(script):
    environment = child_environment() | {"PYTHONPATH": str(ROOT), "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_inspecting_the_package_imports_nothing_heavy():
    script = """
import inspect, pydoc, sys, warpmeter
from warpmeter import *
assert {"bench", "compare", "Timing", "load"} <= dict(inspect.getmembers(warpmeter)).keys()
assert "cold_l2" in pydoc.render_doc(warpmeter.bench)
print(sorted({"numpy", "pandas", "numba", "msgspec", "psutil"} & sys.modules.keys()))
"""
    assert run_script(script) == "[]"


def test_only_a_bench_file_has_its_bench_functions_collected(tmp_path):
    files = {
        "bench_real.py": "def bench_real(measure): measure(list)",
        "test_helper.py": """
            from bench_real import bench_real
            def bench_press(measure, weight): return measure * weight
            def test_press(): assert bench_press(2, 3) == 6
        """,
        "test_date.py": """
            import datetime, freezegun
            def test_today():
                with freezegun.freeze_time("2026-01-01"):
                    assert datetime.date.today().year == 2026
        """,
        "test_theirs.py": """
            def test_rounds(benchmark):
                calls = []
                benchmark.pedantic(calls.append, args=[1], rounds=3)
                assert calls == [1, 1, 1]
        """,
    }
    write(tmp_path, files)
    done = python(tmp_path, "pytest", "-q", *files)
    assert done.returncode == 0, done.stdout
    assert "4 passed" in done.stdout


@pytest.mark.parametrize("before", ["", "import warpmeter; warpmeter.bench(list)"])
@pytest.mark.parametrize(
    "frozen", ["freezegun.freeze_time('2026-01-01')", "mock.patch('time.perf_counter', return_value=1)"]
)
def test_the_timer_works_under_a_frozen_clock(before, frozen):
    script = f"""
import freezegun, time
from unittest import mock
{before}
def work(): time.sleep(0.002)
with {frozen}:
    import warpmeter
    print(warpmeter.bench(work).seconds, warpmeter.compare({{"a": work}}).seconds.iloc[0])
"""
    alone_s, in_turn_s = map(float, run_script(script).split())
    assert min(alone_s, in_turn_s) >= 0.002
