"""`--junit`: a file has a failure or an error exactly where the exit status is not 0."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.gate_runs import DRAM, PEAK, STRIDE, SUITE, Project, foreign, ours, warpmeter

JUNIT = ["--junit", "reports/junit.xml"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path, monkeypatch)
    project.add(map(ours, range(8)))
    return project


def cases():
    """Each case's problem, or None."""
    root = ElementTree.parse(JUNIT[1]).getroot()
    found = {}
    for case in root.iterfind("testsuite/testcase"):
        found[case.get("name")] = next((child for child in case if child.tag != "system-out"), None)
    assert int(root.get("tests")) == len(found)
    return found


def problems():
    return {name: problem.tag for name, problem in cases().items() if problem is not None}


def test_each_benchmark_is_a_case_and_only_what_fails_the_gate_is_a_failure(project):
    assert project.check(ours(8), flags=JUNIT).status == 0
    assert (set(cases()), problems()) == (set(SUITE), {})
    (project.root / "pyproject.toml").write_text("[tool.warpmeter.gate]\nfma = { fail = false }")
    assert project.check(ours(8, {DRAM: 1.3, STRIDE: 1.3, PEAK: 1.3}), flags=JUNIT).status == 1
    assert problems() == {DRAM: "failure", STRIDE: "skipped", PEAK: "skipped"}
    assert cases()[DRAM].get("message").startswith("31% slower") and "since 2026-01-09" in cases()[DRAM].text


def test_a_job_without_a_verdict_is_an_error(project):
    assert project.check(ours(8, complete=False), flags=JUNIT).status == 2
    assert problems() == {"the job": "error"}
    assert warpmeter("check", "absent", "--history", project.history, *JUNIT).status == 2
    assert list(cases()) == ["the job"] and "absent" in cases()["the job"].text


def test_a_refused_command_line_leaves_no_earlier_verdict(project):
    project.check(ours(8), flags=JUNIT)
    assert warpmeter("check", *JUNIT).status == 2
    assert not Path(JUNIT[1]).exists()


def test_a_forgotten_file_name_costs_no_run(project):
    run = project.save(foreign(0))
    answer = warpmeter("check", "--junit", run, run, "--history", project.history)
    assert answer.status == 2 and "would be overwritten" in answer.said and run.exists()


def test_any_name_gives_valid_xml(project):
    project.check(foreign(0, names=['a<b>&"\x00\x1b\ufffe\ud800]]>']), flags=JUNIT)
    (name,) = cases()
    assert name.startswith('tests/x.py::a<b>&"') and name.endswith("]]>")
