"""The scripts of the guide's GitLab jobs, run as GitLab's shell would run them."""

import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from tests.support.children import ROOT, child_environment
from tests.support.history_page import HistoryPage
from tests.support.repository import commit, git

GUIDE = (ROOT / "docs/history.md").read_text(encoding="utf-8")
BLOCKS = dict(re.findall(r"```(\w+) gitlab\n(.*?)```", GUIDE, re.DOTALL))
JOBS = yaml.safe_load(BLOCKS["yaml"])
LIBRARY = "import time\ndef work(): time.sleep({})"
BENCHMARK = "from lib import work\ndef test_work(benchmark): benchmark(work)\n"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="the jobs need bash")]


def shell(folder, lines, **variables):
    variables |= {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "CUDA_VISIBLE_DEVICES": "",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "TMPDIR": str(folder.parent),
    }
    environment = {name: text for name, text in child_environment().items() if not name.startswith("GITHUB_")}
    command = ["bash", "-eo", "pipefail", "-c", "\n".join(lines)]
    return subprocess.run(command, cwd=folder, env=environment | variables, capture_output=True, text=True)


@pytest.fixture
def source(tmp_path):
    """A clone, whose origin has one fast commit."""
    git(tmp_path, "init", "--bare", "--initial-branch=main", "origin.git")
    folder = tmp_path / "source"
    commit(folder, {"lib.py": LIBRARY.format(0.001), "benchmarks/test_lib.py": BENCHMARK})
    git(folder, "remote", "add", "origin", tmp_path / "origin.git")
    git(folder, "push", "origin", "main")
    return folder


def run_job(name, source, **variables):
    """Push, and run a job in a fresh clone. Give that clone, the exit status, and the JUnit failures."""
    git(source, "push", "origin", "main")
    sha = git(source, "rev-parse", "HEAD")
    origin = (source.parent / "origin.git").as_uri()
    git(source.parent, "clone", origin, sha)
    folder = source.parent / sha
    variables |= {"CI_REPOSITORY_URL": origin, "CI_COMMIT_SHA": sha, "GITLAB_USER_EMAIL": "user@example.org"}
    done = shell(folder, JOBS[name]["script"], CI_PROJECT_URL="https://gitlab.com/acme/lib", **variables)
    artifacts = JOBS[name]["artifacts"]
    assert all((folder / path).exists() for path in artifacts.get("paths", [])), done.stderr
    failures = ElementTree.parse(folder / artifacts["reports"]["junit"]).findall(".//failure")
    return folder, done.returncode, [failure.text for failure in failures]


def test_a_slow_merge_request_fails(source):
    base = git(source, "rev-parse", "HEAD")
    commit(source, {"lib.py": LIBRARY.format(0.02)})
    variables = {"CI_MERGE_REQUEST_TARGET_BRANCH_SHA": "", "CI_MERGE_REQUEST_DIFF_BASE_SHA": base}
    _, status, (failure,) = run_job("merge-request", source, **variables)
    assert status == 1 and f"warpmeter bisect benchmarks --good {base}" in failure


def test_a_slow_night_fails_and_is_kept_and_shown(source):
    identity = {f"GIT_{who}_{what}": "user" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    assert shell(source, [BLOCKS["sh"]], **identity).returncode == 0
    good = git(source, "rev-parse", "HEAD")
    assert run_job("nightly", source)[1:] == (0, [])
    bad = commit(source, {"lib.py": LIBRARY.format(0.05)})
    folder, status, (failure,) = run_job("nightly", source)
    assert status == 1
    assert f"warpmeter bisect benchmarks/test_lib.py --good {good} --bad {bad} -k work" in failure
    assert len(git(source.parent / "origin.git", "ls-tree", "warpmeter-history").splitlines()) == 2
    page = HistoryPage(folder / "page")
    assert page.rows("now")[0]["first bad"] == bad[:7]
    assert f"https://gitlab.com/acme/lib/-/compare/{good}...{bad}" in page.links
