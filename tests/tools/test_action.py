"""The action's steps, against a local repository and a mock of GitHub's API; and our workflows."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from tests.support.cards import H100
from tests.support.children import ROOT, child_environment
from tests.support.gate_runs import DRAM, ours, warpmeter
from tests.support.needs import needs
from tests.support.repository import commit, git, write
from tools.action import __main__ as action
from warpmeter.git import GitError
from warpmeter.git import git as our_git
from warpmeter.runner.protocol import Collected, Ended
from warpmeter.runner.survey import survey as real_survey

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
WORKFLOWS = ROOT / ".github/workflows"
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the steps are run by bash")


def test_our_workflows_and_those_in_the_docs_pass_actionlint(tmp_path):
    needs(shutil.which("actionlint"), "actionlint is not on PATH")
    shutil.copy(ROOT / "action.yml", tmp_path)
    shutil.copytree(WORKFLOWS, folder := tmp_path / ".github/workflows")
    (tmp_path / ".github/actionlint.yaml").write_text("self-hosted-runner: {labels: [gpu]}")
    docs = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    examples = re.findall(r"```yaml\n(.*?)```", docs, re.DOTALL)
    assert examples
    for at, text in enumerate(examples):  # as a local action, its inputs are checked too
        (folder / f"{at}.yml").write_text(re.sub(r"OWNER/warpmeter@\w+", "./", text))
    git(tmp_path, "init")
    lint = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert lint.returncode == 0, lint.stdout


def test_no_fork_reaches_our_gpu_runner_and_no_night_waits_for_one_that_is_not_there():
    workflow = yaml.safe_load((WORKFLOWS / "gpu.yml").read_text())
    assert set(workflow[True]) == {"schedule", "workflow_dispatch"}  # YAML reads `on` as true
    assert workflow["jobs"]["gate"]["if"] == "github.event_name != 'schedule' || vars.GPU_RUNNER_LABEL != ''"
    assert "self-hosted" not in (WORKFLOWS / "ci.yml").read_text()


class Api(BaseHTTPRequestHandler):
    def answer(self):
        comments, url, status = self.server.comments, urlsplit(self.path), 200
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        match self.command, url.path.split("/")[1:], self.headers["Authorization"]:
            case "GET", ["repos", "o", "r", "issues", "7", "comments"], _:
                page, size = (int(parse_qs(url.query)[name][0]) for name in ("page", "per_page"))
                body = comments[(page - 1) * size : page * size]
            case "POST", ["repos", "o", "r", "issues", "7", "comments"], "Bearer writes":
                comments.append(body := sent | {"id": len(comments), "user": {"type": "Bot"}})
            case "PATCH", ["repos", "o", "r", "issues", "comments", number], "Bearer writes":
                (body := comments[int(number)]).update(sent)
            case "GET", ["repos", "o", "r", "pages"], _ if self.server.pages_branch:
                body = {"source": {"branch": self.server.pages_branch, "path": "/"}}
            case "POST", ["repos", "o", "r", "pages", "builds"], "Bearer writes":
                self.server.pages_builds += 1
                status, body = 201, {"status": "queued"}
            case _:
                status, body = 403, {}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(self.server.reply or json.dumps(body).encode())

    do_GET = do_POST = do_PATCH = answer
    log_message = staticmethod(lambda *_: None)


class Runner:
    """Runs the action's steps as GitHub does. Unless told to use bash, in this process, which is quicker."""

    def __init__(self, root, monkeypatch, server):
        self.root, self.monkeypatch, self.server, self.numbers = root, monkeypatch, server, count()
        self.origin, self.source, self.calls = root / "origin.git", root / "source", []
        self.prepare = lambda checkout: None
        git(root, "init", "--bare", "--initial-branch=main", self.origin)
        self.base = self.push("main", {"README": ""})

    def push(self, branch, files):
        made = commit(self.source, files)
        git(self.source, "push", "--force", self.origin, f"HEAD:refs/heads/{branch}")
        return made

    def pull_request(self, files, on_main):
        """Its event, after the base branch has moved on. The branch `merge` is what GitHub checks out."""
        head = self.push("feature", files)
        git(self.source, "reset", "--hard", self.base)
        self.newer_base = self.push("main", on_main)
        git(self.source, "merge", "--no-edit", head)
        git(self.source, "push", self.origin, "HEAD:refs/heads/merge")
        return {"pull_request": {"number": 7, "head": {"sha": head}, "base": {"sha": self.base}}}

    def step(self, step, variables, bash):
        if bash:
            shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
            path = {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
            return subprocess.call(shell, cwd=ROOT, env=child_environment() | path | variables)
        with self.monkeypatch.context() as patch:
            patch.chdir(ROOT)
            for name, value in variables.items():
                patch.setenv(name, value)
            return action.main(step["run"].removeprefix("python -m tools.action "))

    def job(self, on="push", event=None, branch="main", bash=False, **inputs):
        """Its worst exit status, and its summary."""
        (folder := self.root / f"job {next(self.numbers)}").mkdir()
        git(folder, "clone", "--depth=1", f"--branch={branch}", self.origin.as_uri(), "checkout")
        self.prepare(folder / "checkout")
        (folder / "event").write_text(json.dumps({"repository": {"default_branch": "main"}} | (event or {})))
        files = {
            "WORKSPACE": "checkout",
            "EVENT_PATH": "event",
            "OUTPUT": "output",
            "STEP_SUMMARY": "summary",
        }
        github = {key: str(folder / file) for key, file in files.items()}
        github |= {"EVENT_NAME": on, "REF": f"refs/heads/{branch}", "REPOSITORY": "o/r"}
        github |= {"API_URL": f"http://127.0.0.1:{self.server.server_port}", "WORKFLOW": "w", "JOB": "j"}
        github["SHA"] = git(self.origin, "rev-parse", branch)
        variables = {f"GITHUB_{key}": value for key, value in github.items()}
        variables |= {"RUNNER_TEMP": str(folder), "no_proxy": "127.0.0.1", "GIT_CONFIG_GLOBAL": os.devnull}
        inputs = (
            {key: given["default"] for key, given in ACTION["inputs"].items()} | {"token": "writes"} | inputs
        )
        known, status = {f"${{{{ inputs.{key} }}}}": value for key, value in inputs.items()}, 0
        for step in ACTION["runs"]["steps"][1:]:
            assert "${{" not in step["run"] and step["working-directory"] == "${{ github.action_path }}"
            if not status or step.get("if") == "${{ !cancelled() }}":
                own = {name: known[expression] for name, expression in step["env"].items()}
                status = max(status, self.step(step, variables | own, bash))
                known["${{ steps.gate.outputs.folder }}"] = (folder / "output").read_text().strip()[7:]
        return status, (folder / "summary").read_text()

    def entries(self):
        names = git(self.origin, "ls-tree", "-r", "--name-only", "warpmeter-history").split()
        return [name for name in names if name not in ("index.html", "report.html", ".nojekyll")]

    def kept(self, name):
        return git(self.origin, "show", f"warpmeter-history:{name}")


@pytest.fixture
def runner(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        server.comments = []
        server.pages_branch = None
        server.pages_builds = 0
        server.reply = None  # in place of every real one
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        made = Runner(tmp_path, monkeypatch, server)
        monkeypatch.setattr("tools.action.job.warpmeter", lambda *words: made.calls.append(words) or 0)
        yield made
        server.shutdown()


@pytest.mark.slow
def test_a_pull_request_is_judged_against_the_base_that_it_was_merged_into(runner, capfd):
    name, source = (
        "a b/bench_$(touch x);.py",
        "import time\ndef bench_a(measure): measure(lambda: time.sleep({}))",
    )
    runner.base = runner.push("main", {name: source.format(0.001)})
    event = runner.pull_request({name: source.format(0.02)}, on_main={"other": ""})
    status, summary = runner.job("pull_request", event, "merge", bash=True, paths=f"'{name}'\n")
    (comment,) = runner.server.comments
    assert status == 1 and "Failed: 1 benchmark regressed" in summary and summary.strip() in comment["body"]
    assert f"is compared with its base {runner.newer_base[:7]}" in summary
    assert re.search(r"::stop-commands::(\w+)\nFailed.*\n::\1::\n", capfd.readouterr().out, re.DOTALL)
    assert not [*runner.root.rglob("x"), *ROOT.glob("x")]


def test_inputs_stay_words_and_a_job_that_would_measure_the_wrong_code_is_refused(runner):
    event = runner.pull_request({"a": ""}, on_main={"b": ""})
    runner.job("pull_request", event, "merge", paths="--help", build="make; true", arguments="-k 'a or b'")
    ((command, base, build, _, *rest),) = runner.calls
    assert (command, base, build) == ("compare", f"--base={runner.newer_base}", "--build=make; true")
    assert rest == ["-k", "a or b", "--", "--help"]
    for name, branch, inputs in (
        ("pull_request", "main", {}),
        ("pull_request", "feature", {}),
        ("pull_request_target", "merge", {}),
        ("pull_request", "merge", {"arguments": "'open"}),
        ("pull_request", "merge", {"against": "bass"}),
        ("pull_request", "merge", {"against": "history", "accept": "true"}),
    ):
        status, summary = runner.job(name, event, branch, paths="b", **inputs)
        assert (status, "Not decided" in summary, len(runner.calls)) == (2, True, 1)


def test_against_the_machine_code_it_builds_and_diffs(runner, monkeypatch):
    event = runner.pull_request({"a": ""}, on_main={"b": ""})

    def diff(*words):
        runner.calls.append(words)
        write(Path(words[3].removeprefix("--out=")), {"diff.md": "**Failed: 1 kernel regressed.**"})
        return 1

    monkeypatch.setattr("tools.action.job.warpmeter", diff)
    status, summary = runner.job("pull_request", event, "merge", against="machine-code", build="make")
    assert (status, summary.strip()) == (1, "**Failed: 1 kernel regressed.**")
    assert runner.calls[0][:3] == ("diff", f"--base={runner.newer_base}", "--build=make")
    assert "1 kernel regressed" in runner.server.comments[0]["body"]
    assert runner.job("pull_request", event, "merge", against="machine-code")[0] == 2
    monkeypatch.setenv("INPUT_AGAINST", "machine-code")
    assert action.extras() == "[diff]"


def test_each_job_keeps_one_comment_of_its_own(runner, capsys):
    event, comments = runner.pull_request({"a": ""}, on_main={}), runner.server.comments

    def job(**inputs):
        return runner.job("pull_request", event, "merge", paths="b", **inputs)[0]

    job()
    body = comments.pop()["body"]
    comments += [{"id": at, "body": f"{body} forged", "user": {"type": "User"}} for at in range(150)]
    job()
    comments[150]["body"] += "stale"
    job()
    assert [comment["body"] for comment in comments] == [f"{body} forged"] * 150 + [body]
    job(name="another --> GPU")
    assert len(comments) == 152 and "another" not in comments[151]["body"]
    assert job(token="a fork's", name="third") == 0 and "::warning::No comment" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("paths", "driver", "extras"), [("b", 12, "[timer12,diff]"), ("", 12, "[cu12,cublas12]"), ("b", None, "")]
)
def test_the_install_step_picks_the_extra(monkeypatch, paths, driver, extras):
    def probe():
        return type("Driver", (), {"cuda_major": {12: 12}[driver]})

    monkeypatch.setenv("INPUT_PATHS", paths)
    monkeypatch.setattr("runpy.run_path", lambda _: {"probe": probe, "NoGpu": KeyError})
    monkeypatch.setattr("subprocess.call", lambda command: command[-1])
    assert action.install() == f"{ROOT}{extras}"


@pytest.mark.slow
def test_first_run_steady_runs_a_regression_and_its_acceptance(runner, monkeypatch):
    slow, meanwhile = {}, []

    def measure(jobs, hear, hung, only):
        while meanwhile:
            meanwhile.pop()()
        (result,) = ours(next(runner.numbers), slow, ids=[DRAM]).results
        if only is None or result.id in [suspect.id for suspect in only]:
            hear(Collected([result]))
            hear(Ended(result))

    def survey(options):
        plan = real_survey(replace(options, device=["cpu"], require_gpu=False))
        return replace(plan, run=replace(plan.run, gpus=(H100,), devices=("gpu0",)), options=options)

    def job(**given):
        status, summary = runner.job(**given)
        return status, summary.partition("\n")[0], len(runner.entries())

    monkeypatch.setattr("tools.action.job.warpmeter", lambda *words: warpmeter(*words).status)
    monkeypatch.setattr("warpmeter.runner.run_command.survey", survey)
    monkeypatch.setattr("warpmeter.runner.session.supervise", measure)
    monkeypatch.setattr("warpmeter.hardware.machine.others_at_work", lambda *_: {})
    monkeypatch.setattr("signal.signal", lambda *_: None)
    passed = "**Passed: 1 benchmark is unchanged.**"

    assert job(on="schedule") == (0, "**Nothing that can fail the gate was compared.**", 1)
    meanwhile.append(runner.job)  # a second job pushes first
    assert job() == (0, passed, 3)

    slow[DRAM] = 2
    status, summary = runner.job()
    assert (status, len(runner.entries())) == (1, 4)
    assert re.search(rf"\| {DRAM} \| [\d,]+ GB/s -> [\d,]+ GB/s \| (2x|\d+%) slower \|", summary)
    base = runner.base[:7]
    assert f"{base} is compared with its history, which ends at {base}" in summary

    assert "| 4 runs " in runner.kept("index.html") and "1 benchmark regressed" in runner.kept("index.html")
    assert f"/o/r/commit/{runner.base}" in runner.kept("index.html")

    assert job(accept="true")[::2] == (0, 6)
    assert job(on="issue_comment") == (0, passed, 6)
    event = runner.pull_request({"a": ""}, on_main={})
    assert job(on="pull_request", event=event, branch="merge") == (0, passed, 6)
    assert passed in runner.server.comments[0]["body"]


def add_an_entry(*words):
    """Stands for `warpmeter run --history=DIR`, and for `warpmeter report DIR --out=OUT`."""
    if words[0] == "report":
        count = len(list(Path(words[1]).glob("*.json")))
        write(Path(words[2].removeprefix("--out=")), {"report.html": f"{count} entries"})
    else:
        write(Path(words[1].removeprefix("--history=")), {f"{os.urandom(4).hex()}.json": "{}", ".a.part": ""})
    return 0


def test_the_page_is_renewed_and_an_index_of_the_users_own_stays(runner, monkeypatch):
    monkeypatch.setattr("tools.action.job.warpmeter", add_an_entry)
    runner.job()
    runner.job()
    assert [runner.kept(name) for name in ("index.html", "report.html", ".nojekyll")] == [
        *["2 entries"] * 2,
        "",
    ]
    runner.push("warpmeter-history", {"index.html": "their own"})
    runner.job()
    assert (runner.kept("index.html"), runner.kept("report.html")) == ("their own", "1 entries")


def test_a_page_that_cannot_be_made_loses_no_run(runner, monkeypatch, capsys):
    monkeypatch.setattr("tools.action.job.warpmeter", lambda *w: 2 if w[0] == "report" else add_an_entry(*w))
    assert runner.job()[0] == 0
    assert len(runner.entries()) == 1
    assert "::warning::The history's page could not be made" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("served", "given", "builds", "warns"),
    [
        ("warpmeter-history", {}, 1, False),
        ("warpmeter-history", {"token": "reads"}, 0, True),
        ("warpmeter-history", {"on": "issue_comment"}, 0, False),
        ("gh-pages", {}, 0, False),
        (None, {}, 0, False),
    ],
)
def test_pages_is_asked_to_publish_what_was_pushed(runner, monkeypatch, capsys, served, given, builds, warns):
    monkeypatch.setattr("tools.action.job.warpmeter", add_an_entry)
    runner.server.pages_branch = served
    assert runner.job(**given)[0] == 0
    assert (runner.server.pages_builds, "`pages: write`" in capsys.readouterr().out) == (builds, warns)


@pytest.mark.parametrize("oddity", ["ignored", "sparse", "sparse index"])
def test_the_history_is_kept_whatever_the_checkout_leaves_out(runner, monkeypatch, oddity):
    def prepare(checkout):
        if oddity == "ignored":
            write(checkout, {".git/info/exclude": "*.json"})
        elif oddity == "sparse":
            git(checkout, "sparse-checkout", "set", "--no-cone", "/README")
        else:
            git(checkout, "sparse-checkout", "set", "--cone", "--sparse-index", "src")

    runner.prepare = prepare
    monkeypatch.setattr("tools.action.job.warpmeter", add_an_entry)
    assert [runner.job()[0], runner.job()[0]] == [0, 0]
    assert len(runner.entries()) == 2


def test_a_workspace_of_another_owner_is_trusted_and_no_other_folder_is(runner, monkeypatch):
    if os.geteuid():
        pytest.skip("only root can give a folder away")
    stranger = runner.root / "stranger"
    commit(stranger, {"a": ""})

    def prepare(checkout):
        git(checkout, "submodule", "add", stranger, "sub")
        subprocess.run(["chown", "-R", "1001", checkout, stranger], check=True)

    def measure(*words):
        assert our_git(Path("sub"), "ls-files") == "a"
        with pytest.raises(GitError, match="dubious ownership"):
            our_git(stranger, "status")
        return add_an_entry(*words)

    runner.prepare = prepare
    monkeypatch.setattr("tools.action.job.warpmeter", measure)
    assert runner.job()[0] == 0
    assert len(runner.entries()) == 1


def test_without_git_one_line_says_so(runner, monkeypatch, capsys):
    runner.prepare = lambda _: monkeypatch.setattr(
        "warpmeter.git.environment_outside_git", lambda: {"PATH": ""}
    )
    assert runner.job()[0] == 2
    assert capsys.readouterr().out == "::error::warpmeter: git is not installed, and this command needs it\n"


@pytest.mark.parametrize(
    "reply", [b"<html>Sign in</html>", b"\xff", b"null", b'{"message": "moved"}', b"[1]"]
)
def test_a_reply_that_is_not_githubs_json_gets_one_line(runner, capsys, reply):
    event = runner.pull_request({"a": ""}, on_main={})
    runner.server.reply = reply
    assert runner.job("pull_request", event, "merge", paths="b")[0] == 0
    (line,) = capsys.readouterr().out.splitlines()
    assert "not GitHub's JSON" in line
