"""The GitHub workflows: their lint, and the GPU workflow's own commands from night to night."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest
import yaml

from tests.cards import H100
from tests.gate_runs import DRAM, ours, warpmeter

WORKFLOWS = Path(__file__).parents[1] / ".github" / "workflows"
GPU = yaml.safe_load((WORKFLOWS / "gpu.yml").read_text())
ON_DEFAULT_BRANCH = (
    "github.event_name == 'schedule' || github.ref_name == github.event.repository.default_branch"
)
# These only note their arguments. The test then runs that command line in its own process, which is quicker.
SHIM = 'nox() { printf "%s\\0" nox "$@"; }; warpmeter() { printf "%s\\0" warpmeter "$@"; }\n'


def test_both_pass_actionlint():
    if not shutil.which("actionlint") and not os.environ.get("CI"):
        pytest.skip("actionlint is not on PATH")
    lint = subprocess.run(["actionlint", *WORKFLOWS.iterdir()], capture_output=True, text=True)
    assert lint.returncode == 0, lint.stdout


def test_no_fork_reaches_the_gpu_runner():
    assert set(GPU[True]) == {"schedule", "workflow_dispatch"}  # YAML reads `on` as true
    assert "self-hosted" not in (WORKFLOWS / "ci.yml").read_text()


def git(*arguments):
    return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout


class Runner:
    """Runs the job's steps as GitHub does, but for those that install."""

    def __init__(self, root, monkeypatch):
        self.root, self.monkeypatch, self.numbers = root, monkeypatch, count()
        self.origin = root / "origin.git"
        self.slow, self.meanwhile = {}, lambda: None
        for name, value in {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr("warpmeter.cli.run._survey", self.survey)
        monkeypatch.setattr("warpmeter.cli.session.supervise", self.measure)
        monkeypatch.setattr("warpmeter.instrument.machine.others_at_work", lambda *_: {})
        monkeypatch.setattr("signal.signal", lambda *_: None)
        git("init", "--bare", self.origin)

    def survey(self, run, _devices, require_gpu):
        assert require_gpu
        return replace(run, gpus=(H100,), devices=("gpu0",)), {}

    def measure(self, jobs, keep):
        meanwhile, self.meanwhile = self.meanwhile, lambda: None
        meanwhile()
        for result in ours(next(self.numbers), self.slow, ids=[DRAM]).results:
            if jobs[0].only in (None, [result.key]):
                keep("planned", result)
                keep("ended", result)

    def step(self, script, checkout, env):
        shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", SHIM + script]
        ended = subprocess.run(shell, cwd=checkout, env=os.environ | env, capture_output=True, text=True)
        match ended.stdout.split("\0")[:-1]:
            case ["nox", "-s", "bench", "--", *arguments]:
                return warpmeter("run", *arguments).status
            case ["warpmeter", *arguments]:
                return warpmeter(*arguments).status
        assert ended.returncode == 0, ended.stderr
        return 0

    def job(self, accept=False, default_branch=True):
        """Whether it passed, and its summary."""
        folder = self.root / f"job {next(self.numbers)}"
        checkout, temp, summary = folder / "checkout", folder / "temp", folder / "summary.md"
        git("clone", self.origin.as_uri(), checkout)
        temp.mkdir()
        self.monkeypatch.chdir(checkout)
        env = {"RUNNER_TEMP": str(temp), "GITHUB_STEP_SUMMARY": str(summary), "GITHUB_SHA": "abc"} | GPU[
            "env"
        ]
        passed = True
        for step in GPU["jobs"]["gate"]["steps"]:
            truth = {
                None: passed,
                "${{ inputs.accept == true }}": passed and accept,
                "${{ !cancelled() }}": True,
                f"${{{{ !cancelled() && ({ON_DEFAULT_BRANCH}) }}}}": default_branch,
            }
            if "run" in step and step["name"] != "Install" and truth[step.get("if")]:
                status = self.step(step["run"], checkout, env | step.get("env", {}))
                passed &= status == 0 or ("continue-on-error" in step and truth[step["continue-on-error"]])
        assert (temp / "run" / "report.html").exists()
        return passed, summary.read_text()

    def entries(self):
        return git("-C", self.origin, "ls-tree", "-r", "--name-only", GPU["env"]["BRANCH"]).split()


@pytest.mark.skipif(sys.platform == "win32", reason="the GPU workflow is for Linux")
def test_first_run_steady_runs_a_regression_and_its_acceptance(tmp_path, monkeypatch):
    runner = Runner(tmp_path, monkeypatch)

    passed, summary = runner.job()
    assert (passed, "NOTHING WAS COMPARED" in summary, len(runner.entries())) == (True, True, 1)

    runner.meanwhile = runner.job  # a second job pushes first
    passed, summary = runner.job()
    assert (passed, "Gate passed: 1 benchmark judged" in summary, len(runner.entries())) == (True, True, 3)

    runner.slow = {DRAM: 2}
    passed, summary = runner.job()
    assert (passed, f"| {DRAM} | regressed |" in summary, len(runner.entries())) == (False, True, 4)

    passed, _ = runner.job(accept=True)
    assert (passed, len(runner.entries())) == (True, 6)

    passed, summary = runner.job(default_branch=False)
    assert (passed, "Gate passed: 1 benchmark judged" in summary, len(runner.entries())) == (True, True, 6)
