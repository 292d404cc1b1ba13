"""Users' own files: their ids, their failures, and what a run leaves behind."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from tests.runner.helpers import GOOD, on_posix, survivors
from tests.support.children import ROOT, child_environment, python
from tests.support.needs import needs
from warpmeter.record import Result, read_run
from warpmeter.runner.naming import MAX_TEXT, stable_text
from warpmeter.runner.protocol import Ended
from warpmeter.runner.relative_paths import RelativePaths
from warpmeter.runner.session import Tally

STORED = ROOT / "tests/record/format1"


def run(folder, files, *arguments, out="out", **options):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    done = python(folder, "warpmeter", "run", *(arguments or ["b"]), "--quick", "--out", out, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def statuses(folder):
    return {result.key.replace("/python", ""): result.status for result in read_run(folder).results}


@pytest.mark.slow
@pytest.mark.parametrize("packages", [False, True])
def test_files_of_one_name_are_both_measured_and_a_failure_shows(tmp_path, packages):
    files = {f"b/{name}__init__.py": "" for name in ("", "conv/", "gemm/") if packages}
    files["b/conv/bench_x.py"] = "def bench_a(measure): measure(list, verify=lambda: False)"
    files["b/gemm/bench_x.py"] = GOOD + "def bench_only_here(measure): measure(list)"
    assert run(tmp_path, files).returncode == 1
    wanted = {"conv/bench_x.py/a": "failed", "gemm/bench_x.py/a": "ok", "bench_x.py/only_here": "ok"}
    assert statuses(tmp_path / "out") == wanted
    assert {path.name for path in tmp_path.iterdir()} == {"b", "out"}


CASES = """
import numpy as np, pytest
from pytest import mark

def bench_x(measure): measure(list)
def test_x(measure): measure(list)

@mark.parametrize("n", [1, "1", 2, 3, 3])
def bench_clash(measure, n): measure(list)

@mark.parametrize("n", [5])
@mark.parametrize("shape", [(1, -2), [np.int64(3)]])
def bench_value(measure, shape, n): measure(list)

@mark.parametrize("shape", [(1, 2)], ids=["shape7"])
@mark.parametrize("flag", [True])
def bench_kept(measure, shape, flag): measure(list)

@mark.parametrize("thing", [object(), np.ones(2), lambda: 0, lambda: 1])
def bench_opaque(measure, thing): measure(list)

def make():
    def kernel(): pass
    return kernel

@mark.parametrize("f", [make(), make(), sum])
def bench_closure(measure, f): measure(list)

@mark.parametrize("f", [make(), make()], ids=["a", "b"])
def bench_named(measure, f): measure(list)
"""


@pytest.mark.slow
def test_ids_are_unique_and_go_by_value_and_the_good_ones_stay(tmp_path):
    done = run(tmp_path, {"b/bench_k.py": CASES})
    results = {re.sub(r"^bench_k.py/|/python", "", r.key): r for r in read_run(tmp_path / "out").results}
    placed = {key for key, result in results.items() if "positional id" in result.flags}
    assert results.keys() - placed == {
        *("bench_x", "test_x", "clash/n=int(1)", "clash/n=str(1)", "clash/n=2"),
        *("value/n=5/shape=(1, -2)", "value/n=5/shape=(3)", "kept/case=True-shape7"),
        *("closure/case=sum", "named/case=a", "named/case=b"),
    }
    assert sorted(key.partition("/")[0] for key in placed) == ["clash"] * 2 + ["closure"] * 2 + ["opaque"] * 4
    assert done.returncode == 0 and "ids=" in done.stdout


@dataclass(frozen=True)
class Tile:
    rows: int
    order: tuple


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Tile(2, ("a", None)), "Tile(rows=2, order=('a', None))"),
        ({"b": {2, 1}, "a": np.float32}, "{'a': float32, 'b': {1, 2}}"),
        (Enum("Layout", "ROW").ROW, "Layout.ROW"),
        (np.dtype("f2"), "float16"),
        (range(3), "range(0, 3)"),
        (Fraction(1, 3), "Fraction(1, 3)"),
        (Path("data/a.bin"), "data/a.bin"),
        *((value, None) for value in (object(), [object()], np.ones(2), lambda: 0, iter([]))),
    ],
)
def test_a_value_has_a_stable_text_or_none(value, text):
    assert stable_text(value, RelativePaths()) == text


def test_long_values_stay_short_and_apart():
    one, other = (stable_text([*range(500), last], RelativePaths()) for last in (0, 1))
    assert one != other and len(one) == MAX_TEXT


@pytest.fixture
def upgraded(tmp_path):
    """A history of format 1, as if it had been made on this machine."""
    source = (STORED / "bench_own.py").read_text()
    run(tmp_path, {"bench_own.py": source}, "bench_own.py", out="first")
    here = json.loads((tmp_path / "first/run.json").read_text())["machine_info"]
    for file in shutil.copytree(STORED / "history", tmp_path / "history").iterdir():
        file.write_text(json.dumps(json.loads(file.read_text()) | {"machine_info": here}))
    (tmp_path / "pyproject.toml").write_text('[tool.warpmeter.gate]\n"*" = { threshold_percent = 1e4 }')

    def gate(out, text=source):
        done = run(tmp_path, {"bench_own.py": text}, "bench_own.py", "--history=history", out=out)
        rows = json.loads((tmp_path / out / "gate.json").read_text())
        return done.returncode, {row["id"].rpartition("=")[2]: row["verdict"] for row in rows}

    return gate, source


@pytest.mark.slow
def test_an_upgrade_misses_no_renamed_id_and_a_new_shape_moves_no_other(upgraded):
    gate, source = upgraded
    assert gate("one") == (0, {"1000": "new", "(2, 3)": "new", "(4, 5)": "new"})
    status, verdicts = gate("two", source.replace("[(2, 3), (4, 5)]", "[(9, 9), (2, 3)]"))
    assert (status, verdicts) == (
        1,
        {"1000": "unchanged", "(9, 9)": "new", "(2, 3)": "unchanged", "(4, 5)": "missing"},
    )


@pytest.mark.slow
def test_an_upgrade_that_renames_every_id_passes(upgraded, tmp_path):
    gate, source = upgraded
    for file in (tmp_path / "history").iterdir():
        document = json.loads(file.read_text())
        file.write_text(json.dumps(document | {"benchmarks": document["benchmarks"][1:]}))
    assert gate("one", source.replace("bench_plain", "plain")) == (0, {"(2, 3)": "new", "(4, 5)": "new"})


BROKEN = {
    "b/bench_good.py": GOOD,
    "b/bench_syntax.py": "def bench_b(measure:",
    "b/bench_torch.py": "import pytest\npytest.importorskip('absent')\n" + GOOD,
    "b/bench_class.py": "import pytest\nclass TestK:\n @pytest.mark.parametrize('m', [1])\n def test(s): 0",
    "b/inner/conftest.py": "raise RuntimeError('no fixtures today')",
    "b/inner/bench_inner.py": GOOD,
}


@pytest.mark.slow
def test_a_file_that_fails_to_import_or_skips_itself_is_named(tmp_path):
    done = run(tmp_path, BROKEN)
    assert done.returncode == 1 and statuses(tmp_path / "out") == {
        "bench_good.py/a": "ok",
        "bench_syntax.py/import": "failed",
        "bench_torch.py/import": "skipped",
        "inner/import": "failed",
        "bench_class.py/TestK.import": "failed",
    }
    reasons = " ".join(result.reason for result in read_run(tmp_path / "out").results)
    assert all(cause in reasons for cause in ("SyntaxError", "absent", "no fixtures today"))
    assert "bench_torch.py" in done.stdout
    assert run(tmp_path, {}, "b/bench_torch.py", "b/bench_good.py", out="two").returncode == 0


@pytest.mark.slow
def test_a_skipped_file_does_not_hide_a_broken_one_of_the_same_name(tmp_path):
    files = {
        "a/bench_x.py": "import absent",
        "b/bench_x.py": BROKEN["b/bench_torch.py"],
        "b/bench_y.py": GOOD,
    }
    assert run(tmp_path, files, "a", "b").returncode == 1
    assert sorted(statuses(tmp_path / "out").values()) == ["failed", "ok", "skipped"]


@pytest.mark.slow
def test_a_benchmark_keeps_its_series_when_another_of_its_name_is_added(tmp_path):
    text = "import time\ndef bench_x(measure): measure(lambda: time.sleep({}))\n"
    run(tmp_path, {"b/bench_k.py": text.format(0)}, "b", "--history=h", out="one")
    files = {"b/bench_k.py": text.format(0.02) + "def test_x(measure): measure(list)"}
    run(tmp_path, files, "b", "--history=h")
    rows = json.loads((tmp_path / "out/gate.json").read_text())
    assert {row["id"].split("/")[2]: row["change"] is None for row in rows} == {
        "bench_x": False,
        "test_x": True,
    }


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["import os; os._exit(0)", "raise SystemExit", "import os; os.abort()"])
def test_a_file_that_ends_the_worker_on_import_is_named(tmp_path, ending):
    done = run(tmp_path, {"b/bench_good.py": GOOD, "b/bench_rude.py": ending})
    assert done.returncode == 2 and "bench_rude.py" in done.stderr and "bench_good" not in done.stderr


CHILDREN = """
import os, pathlib, subprocess, time
import pytest

def bench_a(measure):
    ways = {}, {"start_new_session": True}, {"env": {}}, {"env": {}, "start_new_session": True}
    ways = ways[:3] if "_exit" in "ENDING" else ways  # after a crash, nothing leads to the last
    pids = [subprocess.Popen(["/bin/sleep", "120"], **way).pid for way in ways]
    pathlib.Path("pids.part").write_text(" ".join(map(str, pids)))
    os.rename("pids.part", "pids")
    ENDING
"""


@pytest.mark.slow
@on_posix
@pytest.mark.parametrize("ending", ["measure(list)", "os._exit(3)", "pytest.exit('enough')"])
def test_no_child_outlives_the_run(tmp_path, ending):
    run(tmp_path, {"b/bench_a.py": CHILDREN.replace("ENDING", ending)})
    assert survivors(tmp_path) == []


@pytest.mark.slow
@on_posix
def test_no_child_outlives_a_run_that_is_killed(tmp_path):
    (tmp_path / "bench_a.py").write_text(CHILDREN.replace("ENDING", "time.sleep(120)"))
    command = [sys.executable, "-m", "warpmeter", "run", "bench_a.py", "--device=cpu"]
    with subprocess.Popen(
        command, cwd=tmp_path, env=child_environment() | {"PYTHONPATH": str(ROOT)}
    ) as process:
        while not (tmp_path / "pids").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGKILL)
    assert survivors(tmp_path) == []


@pytest.mark.slow
@on_posix
@pytest.mark.parametrize("limit_bytes", [300, 2500])  # the run's first file; its last
def test_a_full_disk_gets_one_line_and_the_folder_can_be_used_again(tmp_path, limit_bytes):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, limit_bytes))

    files = {"b/bench_a.py": GOOD + GOOD.replace("_a", "_b")}
    done = run(tmp_path, files, preexec_fn=limit)
    assert done.returncode == 2 and "make room" in done.stderr.splitlines()[-1]
    assert run(tmp_path, files).returncode == 0


@pytest.mark.slow
def test_numba_cuda_gets_the_alias_that_numpy_dropped_whatever_the_cache_holds(tmp_path):
    needs(find_spec("numba_cuda"), "numba-cuda is not installed")
    files = {
        "site/sitecustomize.py": "import numpy\nvars(numpy).pop('row_stack', None)",
        "b/bench_a.py": "from numpy import row_stack\n" + GOOD,
    }
    assert run(tmp_path, files).returncode == 0


def test_a_failure_stands_when_the_next_gpus_worker_repeats_the_benchmark():
    tally = Tally(None)
    for status in ("ok", "failed", "ok"):
        result = Result(family="bench_a.py", name="a", device="cpu", frontend="python", status=status)
        tally.hear(Ended(result))
    assert [result.status for result in tally.results] == ["failed"]


CHOSEN = """
import pytest
def bench_x(measure): measure(list)
def test_x(measure): measure(list)
def bench_xy(measure): measure(list)
class TestK:
    @pytest.mark.parametrize("n", [1, 2])
    def test_n(self, measure, n): measure(list)
"""


@pytest.mark.slow
def test_choosing_benchmarks_changes_no_id_and_makes_none_missing(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.warpmeter.gate]\n"*" = { threshold_percent = 1e4 }')
    run(tmp_path, {"bench_a.py": CHOSEN}, "bench_a.py", "--history=h", out="all")
    for out, (chosen, keys) in enumerate(
        {
            ("bench_a.py::bench_x", "bench_a.py::TestK::test_n[2]"): {"bench_x", "TestK.test_n/n=2"},
            ("bench_a.py", "-k", "test_x or 1]"): {"test_x", "TestK.test_n/n=1"},
        }.items()
    ):
        assert run(tmp_path, {}, *chosen, "--history=h", out=f"out{out}").returncode == 0
        assert statuses(tmp_path / f"out{out}") == {f"bench_a.py/{key}": "ok" for key in keys}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("chosen", "cause"),
    [
        (["bench_a.py::bench_x", "bench_a.py::bench_z"], "bench_z"),
        (["bench_a.py", "-k", "absent"], "matches -k"),
        (["bench_a.py", "-k", "a or"], "-k"),
    ],
)
def test_a_choice_that_matches_nothing_is_refused(tmp_path, chosen, cause):
    done = run(tmp_path, {"bench_a.py": CHOSEN}, *chosen)
    assert done.returncode == 2 and cause in done.stderr


@pytest.mark.slow
def test_every_benchmark_that_a_dead_worker_leaves_gets_the_same_cause(tmp_path):
    conftest = "import os\ndef pytest_runtest_logstart():\n os.write(2, b'gave up\\n')\n os._exit(3)"
    done = run(tmp_path, {"b/conftest.py": conftest, "b/bench_a.py": GOOD, "b/bench_b.py": GOOD})
    reasons = [result.reason for result in read_run(tmp_path / "out").results]
    assert done.returncode == 1
    assert [reason.endswith("gave up") for reason in reasons] == [True, True]


CRASHES = """
import ctypes, multiprocessing, os, sys, time
def bench_chatty(measure):
    print("chatter", flush=True)
    measure(list)
def bench_segfault(measure):
    multiprocessing.get_context("fork").Process(target=time.sleep, args=(500,)).start()
    ctypes.CDLL(None).strlen(None)
def bench_abort(measure):
    os.write(2, b"Assertion `n > 0' failed.")
    os.abort()
def bench_exit(measure):
    print("CUDA error: out of memory", file=sys.stderr)
    os._exit(1)
"""


@pytest.mark.slow
@on_posix
def test_a_crash_shows_its_real_error(tmp_path):
    run(tmp_path, {"b/bench_a.py": CRASHES})
    reasons = {result.name: result.reason for result in read_run(tmp_path / "out").results}
    assert reasons["segfault"] == "the worker was ended by SIGSEGV in bench_segfault (bench_a.py, line 8)"
    assert reasons["abort"].endswith("after it printed: Assertion `n > 0' failed.")
    assert reasons["exit"].endswith("status 1: CUDA error: out of memory")


@pytest.mark.slow
def test_a_slow_function_is_no_hang_and_gets_fewer_samples(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPMETER_TIMEOUT", "8")
    done = run(
        tmp_path, {"b/bench_a.py": "import time\ndef bench_a(measure): measure(lambda: time.sleep(1.5))"}
    )
    (result,) = read_run(tmp_path / "out").results
    assert done.returncode == 0, result.reason
    assert 3 <= len(result.samples_s) <= 10
