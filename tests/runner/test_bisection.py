"""`warpmeter bisect`, with real repositories and workers."""

import json
import shlex

import pytest

from tests.runner.helpers import GOOD, on_posix
from tests.support.gate_runs import warpmeter
from tests.support.repository import commit, every_file, git, write
from warpmeter.runner.bisection import line_between

FAST = {"lib.py": "import time\ndef work(): time.sleep(0.001)"}
SLOW = {"lib.py": "import time\ndef work(): time.sleep(0.03)"}
BROKEN = {"lib.py": "def work(:"}
BENCHMARK = {"b/bench_a.py": "from lib import work\ndef bench_work(measure): measure(work)\n"}


@pytest.fixture
def enough_pairs(project, monkeypatch):
    monkeypatch.setattr("warpmeter.runner.paired.PAIRS_WHATEVER_THE_BUDGET", 5)
    monkeypatch.setattr("warpmeter.runner.bisection.STEP_BUDGET_S", 0.001)


def bisect(good, *more):
    return warpmeter("bisect", "b", "--good", good, "--budget=20", "--json", *more)


@pytest.mark.slow
@pytest.mark.usefixtures("enough_pairs")
def test_the_command_of_a_failed_gate_finds_the_commit_and_leaves_the_repository_alone(project):
    good = commit(project, FAST | BENCHMARK)
    broken = commit(project, BROKEN)
    parent = commit(project, FAST)
    first_bad = commit(project, SLOW)
    gate = warpmeter("compare", "b", "--base", good, "--budget=20")
    assert gate.status == 1
    git(project, "bisect", "start")
    write(project, FAST | {"untracked": ""})
    before = every_file(project)
    found = warpmeter(*shlex.split(gate.out.splitlines()[-1])[1:], "--json")
    assert every_file(project) == before
    answer = json.loads(found.out)
    assert (found.status, answer["first_bad"], answer["last_good"]) == (0, first_bad, parent)
    assert answer["skipped"] == [broken] and answer["change"] > 2
    assert f"The first slow commit is {first_bad}: A change" in found.err
    assert f"{first_bad[:7]} against {parent[:7]}: " in found.err and "uncommitted changes" in found.err


@on_posix
@pytest.mark.slow
@pytest.mark.usefixtures("enough_pairs")
def test_a_benchmark_that_was_written_today_finds_the_range_that_does_not_build(project):
    good = commit(project, {"source": FAST["lib.py"]})
    commit(project, {"source": None})
    bad = commit(project, {"source": SLOW["lib.py"]})
    write(project, BENCHMARK)
    found = bisect(good, "--build", "cp source lib.py")
    answer = json.loads(found.out)
    assert (found.status, answer["first_bad"], answer["range"]) == (2, None, [good, bad])
    assert f"do not build or run. The range is {good}..{bad}" in found.said


def test_ends_that_do_not_differ_give_no_answer(project):
    good = commit(project, {"b/bench_a.py": GOOD})
    commit(project, {})
    found = bisect(good, "--budget=0.001")
    assert (found.status, json.loads(found.out)["first_bad"]) == (2, None)
    assert "was not found slower than" in found.said


@pytest.mark.parametrize(
    ("good", "bad", "said"),
    [
        ("HEAD", "HEAD", "are both"),
        ("HEAD", "HEAD~", "is newer than"),
        ("v9", "HEAD", "'v9' is not a commit"),
    ],
)
def test_ends_that_make_no_range_are_refused(project, good, bad, said):
    commit(project, {"b/bench_a.py": GOOD})
    commit(project, {})
    found = bisect(good, "--bad", bad)
    assert found.status == 2 and said in found.said


def test_the_line_keeps_to_first_parents_unless_the_good_commit_is_on_a_branch(project):
    fork = commit(project, {})
    git(project, "switch", "-c", "feature")
    branch = [commit(project, {"feature": text}) for text in "ab"]
    git(project, "switch", "main")
    on_main = commit(project, {"main": ""})
    git(project, "merge", "--no-edit", "feature")
    merge = git(project, "rev-parse", "HEAD")
    assert line_between(project, fork, merge) == [fork, on_main, merge]
    assert line_between(project, branch[0], merge) == [*branch, merge]


@pytest.mark.slow
@pytest.mark.usefixtures("enough_pairs")
def test_a_slow_merge_is_followed_into_its_branch(project):
    good = commit(project, FAST | BENCHMARK)
    git(project, "switch", "-c", "feature")
    first_bad = commit(project, SLOW)
    git(project, "switch", "main")
    git(project, "merge", "--no-ff", "--no-edit", "feature")
    found = bisect(good)
    assert json.loads(found.out)["first_bad"] == first_bad and "brought it in" in found.said


@pytest.mark.slow
@pytest.mark.usefixtures("enough_pairs")
def test_a_merge_that_is_slow_itself_is_the_answer_though_its_branch_is_a_little_slow(project):
    good = commit(project, FAST | BENCHMARK)
    git(project, "switch", "-c", "feature")
    on_branch = commit(project, {"lib.py": FAST["lib.py"].replace("0.001", "0.003")})
    git(project, "switch", "main")
    git(project, "merge", "--no-ff", "--no-commit", "feature")
    merge = commit(project, SLOW)
    found = bisect(good)
    assert json.loads(found.out)["first_bad"] == merge and f"{on_branch[:7]} is only" in found.said


def test_a_new_file_in_a_chosen_folder_is_measured(project):
    good = commit(project, {"b/bench_a.py": GOOD})
    commit(project, {})
    write(project, {"b/bench_today.py": GOOD, "elsewhere/bench_b.py": GOOD})
    rows = json.loads(bisect(good, "--budget=0.001").out)["benchmarks"]
    assert {row["id"].split("/")[1] for row in rows} == {"bench_a.py", "bench_today.py"}
