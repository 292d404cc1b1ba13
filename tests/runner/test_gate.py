"""The gate as `warpmeter run --history` calls it, and what it writes for people."""

import errno
import json
import shutil

import pytest
from markdown_it import MarkdownIt

from tests.support.gate_runs import DRAM, STRIDE, SUITE, Project, ours, save, warpmeter
from tests.support.history_page import HistoryPage
from warpmeter.errors import InputError
from warpmeter.record.gate_section import SECTION_FILE
from warpmeter.reports.analysis import analyse
from warpmeter.reports.publish import publish
from warpmeter.reports.views.history import gate_section
from warpmeter.runner.gate import gate_run, prepare_history


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path, monkeypatch)
    project.add(map(ours, range(8)))
    return project


def gate(project, run, *repeats, record=True):
    """Each of `repeats` has the arguments of `ours` for one more measurement."""
    asked = []

    def remeasure(ids):
        asked.append(set(ids))
        return ours(100 + len(asked), ids=ids, **repeats[len(asked) - 1])

    out = save(run, project.root / "out")
    outcome = gate_run(run, out, project.history, remeasure, record)
    status, section = outcome.status, gate_section.section(gate_section.section_data(outcome))
    rows = json.loads((out / "gate.json").read_text())
    return (
        status,
        asked,
        {row["id"]: row["verdict"] for row in rows if row["verdict"] != "unchanged"},
        section,
    )


SLOW = {"slow": {DRAM: 1.3, STRIDE: 1.3}}
CRASH = {"rows": {DRAM: {"status": "failed", "reason": "the worker died"}}}


@pytest.mark.parametrize(
    ("repeats", "status", "verdicts"),
    [
        ([{}], 0, {DRAM: "inconclusive", STRIDE: "inconclusive"}),
        ([SLOW, {}], 0, {DRAM: "inconclusive", STRIDE: "regressed"}),
        ([SLOW, SLOW], 1, {DRAM: "regressed", STRIDE: "regressed"}),
        ([CRASH], 1, {DRAM: "missing", STRIDE: "inconclusive"}),
    ],
)
def test_suspects_are_measured_again_before_the_gate_fails(project, repeats, status, verdicts):
    outcome = gate(project, ours(8, **SLOW), *repeats)
    assert outcome[:3] == (status, [{DRAM, STRIDE}, {DRAM}][: len(repeats)], verdicts)
    assert (DRAM in outcome[3].answer[0]) == bool(status)
    out = project.root / "out"
    (added,) = project.history.glob("*.json")
    assert added.read_bytes() == (out / "run.json").read_bytes()
    recheck = warpmeter("check", out, *sorted(out.glob("again-*.json")), "--history", project.history)
    assert recheck.status == status


def test_the_run_is_kept_when_measuring_again_is_refused(project):
    def refuse(_ids):
        raise InputError("no GPU")

    run = ours(8, **SLOW)
    with pytest.raises(InputError):
        gate_run(run, save(run, project.root / "out"), project.history, refuse)
    assert len(list(project.history.glob("*.json"))) == 1


def test_a_pull_requests_job_measures_again_and_adds_nothing(project):
    before = set(project.history.rglob("*"))
    status, asked, *_ = gate(project, ours(8, **SLOW), SLOW, SLOW, record=False)
    assert (status, len(asked), set(project.history.rglob("*"))) == (1, 2, before)


@pytest.mark.parametrize(("more", "status"), [({}, 0), (SLOW, 1)])
def test_a_full_history_still_gives_the_verdict(project, monkeypatch, more, status):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("warpmeter.record.history.write_atomically", full)
    prepare_history(project.history)
    assert gate(project, ours(8, **more), SLOW, SLOW)[0] == status
    assert "No space left" in (project.root / "out" / "gate.md").read_text()


def test_the_report_has_each_series_in_its_band_with_the_changes_marked(project):
    project.accept(ours(8, {DRAM: 1.2}))
    *_, section = gate(project, ours(9, {DRAM: 0.8}))
    assert {chart.name for chart in section.charts.charts} == set(SUITE)
    chart = section.charts.charts[0]
    assert (chart.name, chart.unit, len(chart.values), chart.accepted) == (DRAM, "GB/s", 10, [8])
    assert chart.band[0] < chart.values[8] < chart.band[1] < chart.values[9]
    assert list(section.table["change"]) == ["51% faster", *["unchanged"] * 5]


def test_anyones_text_stays_text(project, capsys):
    reason = "<img src=x> | [a](b) *c* `d` &amp; \\"
    gate(project, ours(8, rows={DRAM: {"status": "failed", "reason": f"{reason}\x1b[2J\n" + "word " * 40}}))
    tokens = MarkdownIt("commonmark").enable("table").parse((project.root / "out" / "gate.md").read_text())
    (cell,) = (token for token in tokens if "img" in token.content)
    assert [(child.type, reason in child.content) for child in cell.children] == [("text", True)]
    printed = capsys.readouterr().out
    assert "\x1b" not in printed


@pytest.mark.slow
def test_a_rebuilt_report_keeps_the_gates_section_without_the_history(project):
    run = ours(8, **SLOW)
    out = save(run, project.root / "out")
    outcome = gate_run(run, out, project.history, lambda ids: ours(9, ids=ids, **SLOW))
    publish(analyse(run), out, gate_section.section_data(outcome))
    shutil.rmtree(project.history)

    def rebuilt(name):
        folder = project.root / name
        assert warpmeter("report", out, "--out", folder).status == 0
        return (folder / "report.md").read_text(), bool(HistoryPage(folder).data["charts"])

    text, plotted = rebuilt("again")
    assert "Failed: 1 benchmark regressed" in text and plotted and text == (out / "report.md").read_text()
    (out / SECTION_FILE).write_text("{")
    refused = warpmeter("report", out)
    assert refused.status == 2 and SECTION_FILE in refused.err
    (out / SECTION_FILE).unlink()  # as in a run of format 1
    text, plotted = rebuilt("old")
    assert "Failed" in text and DRAM in text.replace("\\", "") and not plotted


def test_check_writes_its_verdict_its_comment_and_its_charts(project):
    out = project.root / "verdict"
    before = set(project.history.rglob("*"))
    answer = project.check(ours(8, **SLOW), flags=["--out", out])
    assert answer.status == 1 and set(project.history.rglob("*")) == before
    assert json.loads((out / "gate.json").read_text()) == json.loads(answer.out)
    assert (out / "gate.md").read_text().startswith("**Failed: 1 benchmark regressed.**")
    assert len(HistoryPage(out).chart(DRAM)["values"]) == 9
    assert warpmeter("check", "absent", "--history", project.history, "--out", out).status == 2
    assert list(out.iterdir()) == []


def test_check_writes_neither_into_the_history_nor_onto_another_run(project):
    other = project.save(ours(7))
    for out in (project.history, project.history / "below", other):
        answer = project.check(ours(8), flags=["--out", out])
        assert answer.status == 2 and "choose another folder" in answer.said
    assert not list(project.root.rglob("gate.json"))


def test_check_into_the_runs_own_folder_adds_to_its_report(project):
    run = project.save(ours(8, **SLOW))
    assert warpmeter("check", run, "--history", project.history, "--out", run).status == 1
    assert HistoryPage(run).rows("history")[0]["benchmark"] == DRAM
    assert (run / "results.csv").exists()
