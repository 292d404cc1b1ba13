"""What earlier releases stored opens whole, and means what it did."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import warpmeter
from tests.support.collect_suite import ALL_FAMILIES, collect
from tests.support.gate_runs import CPU_PEAK, DRAM, PEAK, SUITE, Project, ours, stored_as
from tests.support.gate_runs import warpmeter as command
from tests.support.history_page import HistoryPage
from tests.support.stored_runs import ON_CPU, ON_GPU
from warpmeter.record import format1, read_run, write_run
from warpmeter.record.history import read_history
from warpmeter.record.migrations import migrate_result
from warpmeter.record.model import FORMAT, Result
from warpmeter.runner.choices import families

FORMAT_1 = Path(__file__).parent / "format1"
FORMAT_2 = Path(__file__).parent / "format2"
RUNS = {1: FORMAT_1 / "h100", 2: FORMAT_2 / "cpu"}


@pytest.fixture
def project(tmp_path, monkeypatch):
    return Project(tmp_path, monkeypatch)


@pytest.mark.parametrize("stored_format", RUNS)
def test_a_run_keeps_every_value_of_its_table(tmp_path, stored_format):
    assert command("report", RUNS[stored_format], "--out", tmp_path).status == 0
    before = pd.read_csv(RUNS[stored_format] / "results.csv")
    now = pd.read_csv(tmp_path / "results.csv")
    for old, new in zip(before.pop("flags").fillna(""), now["flags"].fillna(""), strict=True):
        assert new.startswith(old)  # the analysis may have learnt to flag more
    pd.testing.assert_frame_equal(now[before.columns], before)
    assert json.loads((tmp_path / "verdict.json").read_text())["accepted"]


@pytest.mark.parametrize("stored_format", RUNS)
def test_a_migrated_run_is_the_same_when_written_again(tmp_path, stored_format):
    run = read_run(RUNS[stored_format])
    write_run(run, tmp_path / "run.json")
    assert (run.format, read_run(tmp_path)) == (stored_format, replace(run, format=FORMAT))


def test_the_keyword_leaves_the_families():
    run = read_run(RUNS[2])
    assert (run.keyword, run.whole_suite) == ("call", True)
    assert not any(family.startswith("-k") for family in run.families)


def test_the_gates_section_of_format_2_is_shown_again(tmp_path):
    assert command("report", RUNS[2], "--out", tmp_path).status == 0
    page = HistoryPage(tmp_path)
    assert page.rows("history")[0]["change"] == "+4.1% time"
    assert page.chart("cpu/launch/call/numba")["values"] == [1, pytest.approx(1.041, abs=0.001)]


def test_a_journal_is_migrated_too():
    assert [result.label for result in read_run(FORMAT_1 / "killed").results] == ["fp32", "fp32"]
    assert warpmeter.load(FORMAT_1 / "killed")["share_of_limit"].between(0.99, 1).all()


@pytest.mark.parametrize("folder", [FORMAT_1, FORMAT_2], ids=["1", "2"])
def test_a_history_opens_whole_with_its_acceptance(folder):
    history = read_history(folder / "history")
    assert [(run.accepted, len(run.benchmarks)) for run in history.runs] == [*[(False, 3)] * 3, (True, 3)]
    assert not history.damaged
    assert all(result.own for file in (folder / "history").iterdir() for result in read_run(file).results)


def test_a_users_series_of_format_2_goes_on(project):
    shutil.copytree(FORMAT_2 / "history", project.history, dirs_exist_ok=True)
    last = read_run(next(project.history.glob("accepted-*")))
    slow = [replace(result, samples_s=tuple(9 * s for s in result.samples_s)) for result in last.results]
    answer = project.check(replace(last, started="2030-01-01T00:00:00+00:00", results=tuple(slow)))
    assert (answer.status, list(answer.verdicts.values())) == (1, ["regressed"] * 3)


def test_a_users_benchmark_of_format_1_may_have_another_id_today(project):
    """Format 1 took some GPU work for the CPU's, and numbered parameters that now go by their values."""
    stored_as(1, project.add(ours(day, ids=[CPU_PEAK, "cpu/bench_a.py/f/python"]) for day in range(8)))
    answer = project.check(ours(8, ids=[CPU_PEAK, "gpu0/bench_a.py/f/python"]))
    assert (answer.status, answer.moved) == (0, {"gpu0/bench_a.py/f/python": "new"})


FORMAT_2_FAMILIES = (*format1.FAMILIES, "hierarchy", "instructions", "interconnect", "sync")


def test_most_families_of_format_2_are_not_its_whole_suite(project):
    most = FORMAT_2_FAMILIES[:-1]
    stored_as(2, project.add(ours(day, families=most) for day in range(8)))
    assert project.check(ours(8, ids=SUITE[1:], families=most)).moved == {PEAK: "missing"}


@pytest.mark.parametrize(("stored_format", "had"), [(1, tuple(format1.FAMILIES)), (2, FORMAT_2_FAMILIES)])
def test_the_whole_suite_of_an_earlier_release_is_todays_selection(project, stored_format, had):
    stored_as(stored_format, project.add(ours(day, families=had) for day in range(8)))
    answer = project.check(ours(8, {DRAM: 1.3}, ids=SUITE[1:], families=families(), whole_suite=True))
    assert answer.moved == {PEAK: "missing", DRAM: "regressed"}


@pytest.mark.parametrize(("old_runs", "status"), [(20, 1), (21, 0)])
def test_a_removal_that_format_1_had_forgotten_stays_forgotten(project, old_runs, status):
    fewer = [id_ for id_ in SUITE if id_ != DRAM]
    stored_as(1, project.add(ours(day, ids=SUITE if day < 5 else fewer) for day in range(5 + old_runs)))
    project.add(ours(day, ids=fewer) for day in range(30, 60))
    assert project.check(ours(60, ids=fewer)).status == status


@pytest.mark.parametrize(
    ("stored_format", "id_", "status"), [(1, "gpu0/sustain/peak/cupy", 0), (2, "gpu0/sustain/load/cupy", 1)]
)
def test_only_the_sustained_load_of_format_1_is_no_longer_required(project, stored_format, id_, status):
    stored_as(stored_format, project.add(ours(day, ids=[*SUITE, id_]) for day in range(10)))
    assert project.check(ours(10)).status == status


@pytest.mark.parametrize("cc", ["9.0", "8.0", ""])
def test_the_migration_gives_what_the_suite_declares(cc):
    """Or an old run and a new one could not be set side by side. Later benchmarks are not its business."""
    gpu = replace(ON_GPU.gpus[0], cc=cc) if cc else None
    old = {(result.family, result.name) for result in (*ON_GPU.results, *ON_CPU.results)}
    planned = collect(ALL_FAMILIES, mode="full", gpu=gpu, cpu=None if gpu else ON_CPU.cpu)
    assert len(planned) > 150
    for result in (r for r in planned if (r.family, r.name) in old and not r.experimental):
        names = ("family", "name", "device", "frontend", "params", "version", "headline")
        assert migrate_result(Result(**{name: getattr(result, name) for name in names}), 1, gpu) == result
