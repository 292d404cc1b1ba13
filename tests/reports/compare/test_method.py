"""A change in how users' functions are timed turns no gate red, and hides no later change."""

import pytest

from tests.support.gate_runs import Project, ours

CPU, GPU, OTHER = "cpu/bench_a.py/f/python", "gpu0/bench_a.py/f/python", "cpu/bench_a.py/g/python"


def run(day, id_, cost=1, **fields):
    return ours(day, {id_: cost}, {id_: fields, OTHER: {"method": fields.get("method", 1)}}, ids=[id_, OTHER])


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path, monkeypatch)
    project.add(run(day, CPU) for day in range(8))
    return project


def verdicts(project, *arguments, **fields):
    answer = project.check(run(20, *arguments, method=2, **fields))
    return answer.status, answer.moved


def test_a_function_whose_time_is_the_same_keeps_its_series(project):
    assert verdicts(project, CPU) == (0, {})
    assert verdicts(project, CPU, 2) == (1, {CPU: "regressed"})


def test_one_that_gets_another_time_starts_anew_only_once(project):
    assert verdicts(project, CPU, 20, comparable_method=2) == (0, {CPU: "new"})
    project.add(run(day, CPU, 20, method=2, comparable_method=2) for day in range(8, 14))
    assert verdicts(project, CPU, 20, comparable_method=2) == (0, {})
    assert verdicts(project, CPU, 40, comparable_method=2) == (1, {CPU: "regressed"})


def test_a_function_that_turns_lazy_later_is_still_judged(project):
    project.add(run(day, CPU, method=2) for day in range(8, 14))
    assert verdicts(project, CPU, 2, comparable_method=2) == (1, {CPU: "regressed"})


def test_gpu_work_that_was_taken_for_the_cpus_is_not_missing_but_a_fallback_to_the_cpu_is(project):
    assert verdicts(project, GPU, 500) == (0, {GPU: "new"})
    project.add(run(day, GPU, 500, method=2) for day in range(8, 14))
    assert verdicts(project, GPU, 500) == (0, {})
    status, moved = verdicts(project, CPU)
    assert (status, moved[GPU]) == (1, "missing")
