"""The maintainers' tools that need a GPU: the peers' rows, and the self-test."""

import sys
import tarfile
from contextlib import suppress

import psutil
import pytest
import typer
from pytest import approx

from tests.rehearsal.cards import H100
from tests.rehearsal.stage import Stage, needs_tools
from tools import selftest

needs_tools()


def test_the_gpus_peer_rows_recover_what_was_planted(tmp_path):
    stage = Stage(
        tmp_path,
        H100,
        environment={"CUPY_ACCELERATORS": ""},  # CUB would go through CUDA's runtime
        missing=("cuda.bench",),
        opaque=dict.fromkeys(["cupy_sum", "cupy_fill", "peer_copy", "peer_triad"], 1e-3),
    )
    output = stage.python("-m", "tools.peers", "GPU", "--pairs", "6").ends_with(1).output
    assert "not measured: nvbench is not installed" in output
    lines = [line.split(" | ") for line in output.splitlines()[2:] if "not measured" not in line]
    rows = {(name[2:], peer): (float(ours), float(theirs)) for name, peer, ours, theirs, *_ in lines}
    ours, theirs = rows.pop(("GPU time of one kernel, cupyx.profiler", "cupyx.profiler"))
    assert ours == approx(theirs, 0.002) and ours > 1
    for dtype, lanes in (("fp32", 128), ("fp64", 64)):
        for frontend in ("cupy", "numba"):
            planted = 1e3 * H100.gflops(dtype) / H100.held_mhz, 2 * lanes * H100.sms
            assert rows.pop((f"GPU FMA {dtype}, {frontend}", "the limit")) == approx(planted, 0.002)
    assert [ours for ours, _ in rows.values()] == approx([H100.dram_gbps] * 5, 0.005)
    one = 2**31 / 1e6  # a buffer of 2 GiB in the synthetic millisecond
    assert [theirs for _, theirs in rows.values()] == approx(
        [one, one, H100.dram_gbps, 2 * one, 3 * one], 0.01
    )


def test_the_selftest_packs_every_step_though_one_fails(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # so that the run fails, on any machine
    monkeypatch.setattr(selftest, "usable_driver", lambda: None)
    monkeypatch.setattr(selftest.shutil, "which", lambda _: None)
    with pytest.raises(typer.Exit) as ended:
        selftest.main(tmp_path / "out.tar.gz")
    with tarfile.open(tmp_path / "out.tar.gz") as packed:
        files = {
            e.name.partition("/")[2]: packed.extractfile(e).read().decode() for e in packed if e.isfile()
        }
    assert ended.value.exit_code == 1 and set(files) == {
        "run.log",
        "tests.log",
        "sanitizer.log",
        "summary.txt",
    }
    assert "run: FAILED" in files["summary.txt"] and "sanitizer: skipped" in files["summary.txt"]
    assert "GPU" in files["run.log"] and "skipped" in files["tests.log"]


def test_a_step_that_overruns_is_ended_with_its_children():
    child = "import subprocess as s; p = s.Popen(['sleep', '60']); print(p.pid, flush=True); p.wait()"
    outcome, log = selftest.step([sys.executable, "-c", child], 2)
    assert outcome == "FAILED: out of time"
    with suppress(psutil.NoSuchProcess):
        left = psutil.wait_procs([psutil.Process(int(log))], 2)[1]
        assert all(process.status() == psutil.STATUS_ZOMBIE for process in left)
