"""The history's files: any order, damage, many writers, and length."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.support.gate_runs import DRAM, PEAK, SUITE, Project, foreign, ours, warpmeter
from warpmeter.errors import InputError
from warpmeter.hardware.devices import Cpu
from warpmeter.record.history import add_run
from warpmeter.record.snapshot import snapshot_of
from warpmeter.runner.gate import prepare_history


@pytest.fixture
def project(tmp_path, monkeypatch):
    return Project(tmp_path, monkeypatch)


def edited(change):
    def damage(text):
        document = json.loads(text)
        change(document)
        return json.dumps(document)

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: "",
        lambda text: text[: len(text) // 2],
        lambda text: text.replace('"benchmarks":[', '"benchmarks":[,'),
        lambda text: "[]",
        lambda text: '{"benchmarks": [{"name": "a", "stats": {"median": "fast"}}]}',
        edited(lambda document: document["warpmeter"].update(format=99)),
        edited(lambda document: document.update(datetime="yesterday")),
        edited(lambda document: document["benchmarks"][0].pop("stats")),
        edited(lambda document: document["benchmarks"][0]["extra_info"]["evidence"].update(sensors=3)),
    ],
)
def test_a_damaged_entry_is_named_and_passed_over(project, damage):
    file = project.add(map(ours, range(7)))[3] / "run.json"
    file.write_text(damage(file.read_text()))
    answer = project.check(ours(7, {DRAM: 1.2}))
    assert (answer.status, answer.moved) == (1, {DRAM: "regressed"})
    assert answer.said.count(str(file)) == 1
    as_run = warpmeter("check", file, "--history", project.history)
    assert (as_run.status, as_run.err.count("\n")) == (2, 1)


@pytest.mark.parametrize("make", [ours, foreign])
def test_entries_read_the_same_when_saved_again(project, make):
    entries = project.add(map(make, range(6)))
    clean = project.check(make(6))
    for entry, encoding in zip(entries, ["utf-8-sig", "utf-16", "utf-8"] * 2, strict=True):
        file = entry / "run.json" if entry.is_dir() else entry
        text = json.dumps(
            json.loads(file.read_text(), parse_int=float if make is foreign else int),
            indent=2,
            sort_keys=True,
        )
        file.write_text(text, encoding=encoding, newline="\r\n")
    (project.history / "README.md").write_text("Ours.")
    (project.history / "loop").symlink_to(project.history)
    again = project.check(make(6))
    assert (again.moved, again.said) == ({}, clean.said)
    assert [again[id_] for id_ in clean.verdicts] == [clean[id_] for id_ in clean.verdicts]


def test_undated_files_go_by_the_numbers_in_their_names(project):
    for day in range(30):
        run = {"benchmarks": [{"name": "a", "stats": {"mean": 1 if day < 9 else 1.3}}]}
        (project.history / f"run{day}.json").write_text(json.dumps(run))
    assert project.check(run).verdicts == {"a": "regressed"}


def test_a_run_is_no_evidence_about_itself(project):
    (folder,) = project.add([ours(0)])
    (folder / "gate.json").write_text("[]")
    answer = project.check(ours(0))
    assert set(answer.verdicts.values()) == {"new"}
    assert "damaged" not in answer.said


def test_jobs_that_add_at_once_lose_nothing(project):
    files = [project.save(ours(0, label=str(job))) / "run.json" for job in range(12)]
    time = snapshot_of(ours(0)).time
    with ThreadPoolExecutor(12) as jobs:
        list(jobs.map(lambda file: add_run(project.history, file, time), files * 2))
    assert sorted(f.read_bytes() for f in project.history.iterdir()) == sorted(f.read_bytes() for f in files)


def test_a_job_killed_while_adding_leaves_no_entry(project, monkeypatch):
    def killed(_descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr("os.fsync", killed)
    with pytest.raises(KeyboardInterrupt):
        add_run(project.history, project.save(ours(0)) / "run.json", snapshot_of(ours(0)).time)
    assert not list(project.history.iterdir())


def test_a_history_is_tried_before_measuring(project):
    prepare_history(project.root / "new" / "history")
    assert not list((project.root / "new" / "history").iterdir())
    with pytest.raises(InputError, match="a folder that can be written"):
        prepare_history(project.root / "pyproject.toml")
    (project.root / "pyproject.toml").write_text("[tool.warpmeter.gate]\nfma = 3")
    with pytest.raises(InputError, match="Expected `object`"):
        prepare_history(project.history)


def test_a_long_history_is_judged_whole(project):
    """One benchmark comes late and regresses soon after. Another is accepted, and regresses again."""

    def run(day):
        slow = {DRAM: 1.2 if day > 140 else 1, PEAK: 1 + 0.1 * (day > 200) + 0.1 * (day > 290)}
        made = ours(day, slow, ids=[id_ for id_ in SUITE if id_ != DRAM or day > 130])
        return replace(made, cpu=Cpu(model=f"CPU {day % 3}", cores=(0,)))

    project.add(map(run, range(260)))
    project.accept(replace(run(259), results=run(259).results[:1], families=("fma",)))
    project.add(map(run, range(260, 450)))
    answer = project.check(run(450))
    assert answer.moved == {DRAM: "regressed", PEAK: "regressed"}
    assert [answer[id_]["change"] for id_ in (DRAM, PEAK)] == pytest.approx([0.2, 1.2 / 1.1 - 1], abs=0.01)


def test_the_size_of_its_files_changes_no_verdict(project):
    def run(day):
        return ours(day, {DRAM: 1.3 if day < 20 else 1 if day < 60 else 1.25}, label=" " * 800_000)

    project.add(map(run, range(90)))
    assert project.check(run(90)).moved == {DRAM: "regressed"}


def test_judging_leaves_nothing_in_the_cache(project, tmp_path_factory, monkeypatch):
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("WARPMETER_CACHE", str(cache))
    project.add(map(ours, range(6)))
    assert project.check(ours(6, {DRAM: 1.2})).status == 1
    assert not list(cache.iterdir())


def test_an_entry_that_changed_is_read_again_though_its_size_and_time_did_not(project):
    files = project.add([{"benchmarks": [{"name": "a", "stats": {"mean": 1}}]}] * 6)
    slow = {"benchmarks": [{"name": "a", "stats": {"mean": 2.01}}]}
    assert project.check(slow).status == 1
    for file in files:
        before = file.stat()
        file.write_text(file.read_text().replace("1", "2"))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.check(slow).status == 0


def test_a_history_of_which_nothing_can_be_read_is_no_pass(project):
    for day in range(10):
        (project.history / f"{day}.json").write_text("version https://git-lfs.github.com/spec/v1\n")
    answer = project.check(ours(11))
    assert (answer.status, answer.err.count("\n")) == (2, 1) and "git lfs pull" in answer.err
    with pytest.raises(InputError, match="git lfs pull"):
        prepare_history(project.history)
    project.add([ours(11), foreign(0)])  # neither the run itself nor other hardware is a baseline
    assert project.check(ours(11)).status == 2


def test_the_names_of_entries_stay_readable(project):
    """These names are the format: every later release must read them."""
    project.add(map(ours, range(6)))
    slow = project.save(ours(6, {DRAM: 1.3})) / "run.json"
    shutil.copy(slow, project.history / "accepted-20260107T000000.000001Z-0123456789ab.json")
    assert project.check(ours(7, {DRAM: 1.3})).moved == {}
    added = add_run(project.history, slow, snapshot_of(ours(6)).time)
    assert added.name.startswith("20260107T000000.000000Z-")
