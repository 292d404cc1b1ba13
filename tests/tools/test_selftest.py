"""The self-test's order, its archive and its verdicts, with steps that need no GPU."""

import signal
import sys
import tarfile
import time
from contextlib import suppress
from dataclasses import replace

import psutil
import pytest
import typer

from tests.support.cards import H100
from tests.support.synthetic import make_run, saved
from tools.selftest import __main__ as selftest
from tools.selftest.runner import StepFailed, StepNotRun, StepRunner


@pytest.fixture
def call(tmp_path, monkeypatch):
    """A call of the self-test with three steps, a, b and c. Each raises the error that it is given by name.

    The call returns the exit status, the steps that were taken, and the summary.
    """
    monkeypatch.setattr(selftest, "find_gpus", lambda: [H100])
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def call(minutes=1, only=None, **errors):
        taken = []

        def step(runner):
            taken.append(runner.folder.name)
            (runner.folder / "log").write_text("evidence")
            if runner.folder.name in errors:
                raise errors[runner.folder.name]

        monkeypatch.setattr(selftest, "STEPS", dict.fromkeys("abc", step))
        with pytest.raises((typer.Exit, KeyboardInterrupt)) as ended:
            selftest.main(tmp_path / "out.tar.gz", minutes, only)
        status = "cut" if ended.type is KeyboardInterrupt else ended.value.exit_code
        with tarfile.open(tmp_path / "out.tar.gz") as packed:
            summary = packed.extractfile("warpmeter-selftest/summary.txt").read().decode()
            if "a: passed" in summary:
                assert "warpmeter-selftest/a/log" in packed.getnames()
        return status, "".join(taken), summary

    return call


def test_a_cut_loses_only_the_step_under_way(call):
    status, taken, summary = call(b=KeyboardInterrupt())
    assert (status, taken) == ("cut", "ab")
    assert "a: passed" in summary
    assert "b: did not run" in summary
    assert call()[:2] == (0, "bc")
    assert call()[:2] == (0, "")
    assert call(only=["b"])[:2] == (0, "b")


def test_what_the_time_left_out_is_no_pass_and_what_the_machine_lacks_is_listed(call):
    assert call(minutes=0)[:2] == (1, "")
    status, _, summary = call(c=StepNotRun("no such tool"))
    assert status == 0
    assert "c: did not run: no such tool" in summary


def test_after_a_mend_the_failure_comes_first_and_old_passes_do_not_count(call, monkeypatch):
    assert call(b=StepFailed("wrong"))[:2] == (1, "abc")
    assert call()[:2] == (1, "")
    monkeypatch.setattr(selftest, "_code_digest", lambda: "mended")
    status, _, summary = call(minutes=0)
    assert status == 1
    assert "on earlier code" in summary
    assert call()[:2] == (0, "bac")


def test_an_archive_of_another_gpu_is_left_alone(call, monkeypatch):
    before = call()[2]
    monkeypatch.setattr(selftest, "find_gpus", lambda: [replace(H100, name="Another")])
    assert call() == (2, "", before)


def test_an_experimental_kernels_failure_fails_the_step(tmp_path, monkeypatch):
    run = make_run(cpu=False, quick=True)
    new = replace(run.results[0], name="new", status="failed", samples_s=(), experimental="a new kernel")
    saved(replace(run, results=(*run.results, new)), tmp_path / "run")
    monkeypatch.setattr(StepRunner, "command", lambda *_: "")
    with pytest.raises(StepFailed, match="a new kernel"):
        StepRunner(tmp_path, [H100], 0).run()


def test_tests_that_were_all_skipped_did_not_run(tmp_path):
    file = tmp_path / "test_x.py"
    file.write_text("import pytest\ndef test_x(): pytest.skip('no torch')")
    runner = StepRunner(tmp_path, [H100], time.monotonic() + 300)
    with pytest.raises(StepNotRun):
        runner.tests(str(file))
    assert runner.left_out == ["test_x (no torch)"]


@pytest.mark.slow
def test_a_command_that_overruns_is_ended_with_its_children(tmp_path, monkeypatch):
    child = "import subprocess as s; p = s.Popen(['sleep', '60']); print(p.pid, flush=True); p.wait()"
    monkeypatch.setattr("tools.selftest.runner.MAX_COMMAND_S", 2)
    with pytest.raises(StepFailed, match="no end"):
        StepRunner(tmp_path, [H100], time.monotonic() + 300).command(sys.executable, "-c", child)
    with suppress(psutil.NoSuchProcess):
        left = psutil.wait_procs([psutil.Process(int((tmp_path / "log").read_text()))], 2)[1]
        assert all(process.status() == psutil.STATUS_ZOMBIE for process in left)
