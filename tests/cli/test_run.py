"""`warpmeter run` as its users call it, on the CPU."""

import getpass
import json
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pytest

import warpmeter
from tests.support.children import python
from warpmeter.cli import main
from warpmeter.hardware.machine import git_commit
from warpmeter.record import Commit, read_run
from warpmeter.runner.choices import families
from warpmeter.runner.session import claim_folder

ROOT = Path(__file__).parents[2]
OWN = """
import numpy as np, pytest
from kernels import theirs

@pytest.mark.parametrize("n", [1000, 4000])
def bench_sum(measure, n):
    x = np.ones(n)
    measure(x.sum, flop=n, bytes=8 * n, verify=lambda: x.sum() == n)

@pytest.mark.parametrize("dtype", [np.float32])
def test_copy(measure, dtype):
    measure(np.ones(1000, dtype).copy, bytes=8000)

def test_wrong(measure):
    measure(lambda: None, verify=lambda: False)

def test_wrong_afterwards(measure):
    measure(lambda: None)
    assert open(__file__).read() == ""

def test_on_gpu(measure):
    measure(lambda: None, device="gpu")

def test_forgetful(measure):
    pass

def test_no_benchmark():
    raise SystemExit
"""


@pytest.mark.slow
def test_without_a_gpu_the_cpu_is_measured_and_one_line_says_why(tmp_path):
    (tmp_path / "conftest.py").write_text("raise SystemExit('the user has a conftest of their own')")
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --no-such-flag")
    done = python(tmp_path, "warpmeter", "run", "--quick", "--only", "FMA, launch", "--label", "mine")
    assert done.returncode == 0, done.stderr
    is_host_too_busy = re.search(r"^fp32 +unreliable", done.stdout, re.MULTILINE)
    assert is_host_too_busy or done.stdout.splitlines()[2].startswith("In fp32 it reaches")
    assert done.stdout.count("No GPU was measured: ") == 1
    (folder,) = (tmp_path / "results").iterdir()
    files = {"run.json", "results.csv", "report.md", "report.html", "plots", "verdict.json"}
    assert {file.name for file in folder.iterdir()} == files
    table = pd.read_csv(folder / "results.csv")
    assert set(table.family) == {"fma", "launch"} and set(table.device) == {"cpu"}
    assert ((table.low > 0) & (table.low <= table.value) & (table.value <= table.high)).all()
    assert list(warpmeter.load(folder).id) == list(table.id)
    run, text = read_run(folder), (folder / "run.json").read_text()
    assert (run.label, run.mode, run.complete) == ("mine", "quick", True)
    assert all(result.headline and result.clock_mhz > 0 for result in run.results)
    assert not any(secret in text for secret in (str(tmp_path), str(ROOT), f"/{getpass.getuser()}/"))


@pytest.mark.slow
def test_own_benchmarks(tmp_path):
    (tmp_path / "bench_mine.py").write_text(OWN)
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "kernels.py").write_text("theirs = 'a package that shares a name with our folder'")
    done = python(tmp_path, "warpmeter", "run", tmp_path / "bench_mine.py", "--out", "out")
    assert done.returncode == 1, done.stderr
    run = read_run(tmp_path / "out")
    results = {result.key.removeprefix("bench_mine.py/"): result for result in run.results}
    assert {
        key: (result.status, result.unit if result.samples_s else "") for key, result in results.items()
    } == {
        "sum/python/n=1000": ("ok", "GFLOP/s"),
        "sum/python/n=4000": ("ok", "GFLOP/s"),
        "copy/python/case=float32": ("ok", "GB/s"),
        "wrong/python": ("failed", ""),
        "wrong_afterwards/python": ("failed", ""),
        "on_gpu/python": ("skipped", ""),
        "forgetful/python": ("failed", ""),
    }
    summed = results["sum/python/n=1000"]
    assert summed.evidence["flop_per_byte"] == 0.125 and summed.evidence["trips"] > 1 and summed.clock_mhz > 0
    assert run.command == "warpmeter run bench_mine.py"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import absent", "No module named 'absent'"),
        ("def test_x(): pass", "the `measure` or the `benchmark` fixture"),
    ],
)
def test_a_file_without_benchmarks_is_refused_and_leaves_no_run(tmp_path, source, cause):
    (tmp_path / "bench_mine.py").write_text(source)
    done = python(tmp_path, "warpmeter", "run", "bench_mine.py", "--out", "out")
    assert done.returncode == 2 and cause in done.stderr.splitlines()[-1]
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_plain_pytest_records_our_samples_and_not_wall_time(tmp_path):
    arguments = "benchmarks", "-k", "fma and cpu_latency and fp32", f"--benchmark-json={tmp_path / 'b.json'}"
    done = python(ROOT, "pytest", *arguments)
    assert done.returncode == 0, done.stdout
    (benchmark,) = json.loads((tmp_path / "b.json").read_text())["benchmarks"]
    cycles = benchmark["stats"]["median"] * sorted(benchmark["extra_info"]["clocks_mhz"])[3] * 1e6
    assert benchmark["group"] == "fma/latency" and benchmark["extra_info"]["unit"] == "cycles"
    assert cycles < 1e4  # a sample's wall time would be millions


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--quick --full", "exclude each other"),
        ("--only fmma", "no family is called 'fmma'; choose from fma, divergence"),
        ("--device first", "takes cpu, all, or a GPU's number"),
        ("--device cpu --require-gpu", "leaves out the GPU"),
        ("--no-record", "give --history"),
        ("--no-record --history absent --device cpu", "no such folder"),
        ("--no-record --history . --device cpu", "inside the history"),
        ("--sustain 0", "1 to 604800 seconds"),
        ("--sustain nan", "1 to 604800 seconds"),
        ("missing.py", "not a Python file or a folder"),
        ("--sheet missing.csv", "missing.csv"),
        ("--waive nothing", "nothing"),
        ("--device cpu --only transfer", "nothing to measure"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["warpmeter", "run", *arguments.split()])
    with pytest.raises(SystemExit) as ended:
        main()
    assert ended.value.code == 2 and cause in capsys.readouterr().err.splitlines()[-1]
    assert not list(tmp_path.glob("results/*"))


def test_runs_started_together_never_collide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    now = datetime.now(UTC)
    assert len({claim_folder(None, now) for _ in range(20)}) == 20


def test_help_imports_nothing_heavy():
    code = "import sys, warpmeter.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True
    ).stdout.split()
    assert "typer" in loaded and not {"numpy", "pandas", "numba", "matplotlib", "pytest"} & set(loaded)


def test_the_family_that_meets_the_power_cap_runs_last():
    assert families(["tensor,vector,transfer,fma"]) == ("fma", "transfer", "vector", "tensor")


def test_the_instrument_works_without_pytest():
    script = """if True:
        import sys
        sys.modules["pytest"] = sys.modules["_pytest"] = None
        from warpmeter.hardware import cpu
        from warpmeter.hardware import machine
        from warpmeter.measure import sampler
        from warpmeter.hardware import probe
        from warpmeter.kernels.launch.cpu import call
        from warpmeter.record import Result

        try:
            machine.find_gpus()
        except probe.NoGpu:
            pass
        found = cpu.describe_cpu()
        named = Result(family="launch", name="call", device="cpu", frontend="numba")
        assert sampler.measure(named, [call(found)], found, sampler.SWEEP).value > 0
    """
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


@pytest.mark.slow
def test_a_run_stores_the_commit_of_the_users_code(tmp_path):
    def git(*arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *arguments]
        return subprocess.check_output(command, cwd=tmp_path / "code", text=True).strip()

    (tmp_path / "code").mkdir()
    (file := tmp_path / "code/bench_a.py").write_text("def bench_a(measure): measure(list)")
    git("init", "-qb", "trunk")
    assert git_commit(file.parent) == git_commit(tmp_path) == Commit()
    git("add", ".")
    git("commit", "-qm", "First")
    assert python(tmp_path, "warpmeter", "run", file, "--quick", "--out", "out").returncode == 0
    stored = json.loads((tmp_path / "out/run.json").read_text())["commit_info"]
    assert stored == {"id": git("rev-parse", "HEAD"), "branch": "trunk", "dirty": False}
    file.write_text("")
    assert git_commit(file.parent).dirty
