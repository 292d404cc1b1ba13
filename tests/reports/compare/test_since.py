"""The history gate says when a regression began, and what else changed then."""

import random
import shlex

import pytest

from tests.support.gate_runs import DRAM, Project, commit_on, foreign_night, night, ours, when
from tests.support.repository import commit
from warpmeter.record.model import Commit


@pytest.fixture
def project(tmp_path, monkeypatch):
    return Project(tmp_path, monkeypatch)


def check_last(project, runs):
    project.add(runs[:-1])
    return project.check(runs[-1])


def dates(row):
    return row["since"], row["last_good"], row["first_bad"]


def step_on(day):
    return when(day), commit_on(day - 1), commit_on(day)


def slowed(costs):
    return [night(day, {DRAM: cost}) for day, cost in enumerate(costs)]


def test_the_cause_is_what_changed_at_the_step_and_not_what_came_later(project):
    runs = []
    for day in range(14):
        versions = {"driver": "580" if day >= 8 else "570", "cupy": "14.2" if day >= 11 else "14.1"}
        versions["numba"] = "0.63" if day >= 4 else "0.62"
        runs.append(night(day, {DRAM: 1.12 if day >= 8 else 1}, versions=versions))
    answer = check_last(project, runs)
    assert dates(answer[DRAM]) == step_on(8)
    assert answer[DRAM]["cause"] == "a new driver or library (driver 570 to 580)"
    assert (
        f"{DRAM} has been slower since 2026-01-09: the last good commit is {commit_on(7)[:7]}, and the first "
        f"bad one is {commit_on(8)[:7]}. That step came with a new driver or library (driver 570 to 580)."
    ) in answer.said


def test_machine_code_that_changed_after_the_step_is_no_cause(project):
    runs = []
    for day in range(14):
        rows = {DRAM: {"evidence": {"code_hash": "new"}}} if day >= 11 else {}
        runs.append(night(day, {DRAM: 1.2 if day >= 8 else 1}, rows=rows))
    assert check_last(project, runs)[DRAM]["cause"] == "unexplained"


@pytest.mark.parametrize(
    ("costs", "day"),
    [
        ([1] * 8 + [1.3], 8),
        ([1] * 8 + [1.3] * 2, 8),
        ([1] * 8 + [1.3] * 60, 8),
        ([1] * 5 + [1.3] + [1] * 3 + [1.3] * 4, 9),  # a spike is not the start
        ([1] * 6 + [1.3] * 4 + [1] * 5 + [1.3] * 4, 15),  # nor is a regression that was mended
        ([1] * 6 + [1.2] * 4 + [1.6] * 4, 6),
        ([1.3] * 6 + [1] * 5 + [1.3] * 4, 11),  # a speed-up that was lost
        ([1, 2], 1),
    ],
)
def test_a_regression_is_dated_by_the_step_that_began_it(project, costs, day):
    assert dates(check_last(project, slowed(costs))[DRAM]) == step_on(day)


@pytest.mark.parametrize("seed", range(8))
def test_a_step_in_noise_is_dated_to_its_run(project, seed):
    noise = random.Random(seed)
    day = noise.randrange(6, 25)
    costs = [noise.gauss(1, 0.012) * (1.2 if each >= day else 1) for each in range(30)]
    assert dates(check_last(project, slowed(costs))[DRAM]) == step_on(day)


def test_a_second_step_is_named_too(project):
    said = check_last(project, slowed([1] * 6 + [1.2] * 4 + [1.8] * 4)).said
    assert "On 2026-01-11 it became a further 50% slower." in said


def test_a_drift_is_called_one_and_its_range_starts_before_it(project):
    answer = check_last(project, slowed([1] * 25 + [1 + day / 100 for day in range(1, 15)]))
    assert "after a gradual drift" in answer.said
    assert answer[DRAM]["last_good"] in map(commit_on, range(23, 27))


def test_a_regression_after_an_acceptance_is_dated_from_there(project):
    runs = slowed([1] * 6 + [1.3] * 6 + [1.7] * 3)
    project.add(runs[:9])
    project.accept(runs[8])
    assert dates(check_last(project, runs[9:])[DRAM]) == step_on(12)


def test_only_a_regression_has_dates_and_runs_without_commits_give_none(project):
    answer = check_last(project, [ours(day, {DRAM: 1.3 if day >= 8 else 1}) for day in range(10)])
    assert dates(answer[DRAM]) == (when(8), None, None)
    assert {dates(answer[id_]) for id_ in answer.verdicts if id_ != DRAM} == {(None, None, None)}


def test_a_step_within_one_commit_gets_no_command(project):
    runs = [foreign_night(day, {"test_a": 2 if day >= 8 else 1}) for day in range(10)]
    said = check_last(project, [run | {"commit_info": {"id": commit_on(0)}} for run in runs]).said
    assert "the cause is outside the repository" in said and "warpmeter bisect" not in said


def test_uncommitted_changes_are_not_taken_for_a_cause_outside(project):
    runs = [night(day, commit=Commit(commit_on(0))) for day in range(8)]
    runs.append(night(8, {DRAM: 1.3}, commit=Commit(commit_on(0), dirty=True)))
    said = check_last(project, runs).said
    assert "with uncommitted changes" in said and "outside the repository" not in said


def test_a_failed_gate_prints_the_command_that_finds_the_commit(project):
    commit(project.root, {"my lib/tests/x.py": "", "tests/other_x.py": ""})
    answer = check_last(
        project, [foreign_night(day, {"test_b[1]": 2 if day >= 8 else 1}) for day in range(11)]
    )
    (command,) = (line for line in answer.err.splitlines() if line.startswith("warpmeter bisect"))
    good, bad = commit_on(7), commit_on(8)
    assert shlex.split(command)[2:] == ["my lib/tests/x.py", "--good", good, "--bad", bad, "-k", "test_b"]


def test_a_judged_file_without_a_time_still_gets_its_commits(project):
    project.add(map(foreign_night, range(8)))
    answer = project.check(foreign_night(8, {"test_a": 2}) | {"datetime": None})
    assert dates(answer["tests/x.py::test_a"]) == (None, commit_on(7), commit_on(8))
