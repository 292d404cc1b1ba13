"""What the first release stored opens whole, and means what it did."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import warpmeter
from tests.support.collect_suite import ALL_FAMILIES, collect
from tests.support.gate_runs import warpmeter as command
from tests.support.stored_runs import ON_CPU, ON_GPU
from warpmeter.record import format1, read_run, write_run
from warpmeter.record.model import FORMAT, Result
from warpmeter.reports.gate.history import read_history

STORED = Path(__file__).parent / "format1"


def test_a_run_keeps_every_value_of_its_table(tmp_path):
    assert command("report", STORED / "h100", "--out", tmp_path).status == 0
    before, now = (pd.read_csv(folder / "results.csv") for folder in (STORED / "h100", tmp_path))
    pd.testing.assert_frame_equal(now[before.columns], before)
    assert json.loads((tmp_path / "verdict.json").read_text())["accepted"]


def test_a_migrated_run_is_the_same_when_written_again(tmp_path):
    run = read_run(STORED / "h100")
    write_run(run, tmp_path / "run.json")
    assert (run.format, read_run(tmp_path)) == (1, replace(run, format=FORMAT))


def test_a_journal_is_migrated_too():
    assert [result.label for result in read_run(STORED / "killed").results] == ["fp32", "fp32"]
    assert warpmeter.load(STORED / "killed")["share_of_limit"].between(0.99, 1).all()


def test_a_history_opens_whole_with_its_acceptance():
    history = read_history(STORED / "history")
    assert [(run.accepted, len(run.benchmarks)) for run in history.runs] == [*[(False, 3)] * 3, (True, 3)]
    assert not history.damaged
    assert all(result.own for file in (STORED / "history").iterdir() for result in read_run(file).results)


@pytest.mark.parametrize("cc", ["9.0", "8.0", ""])
def test_the_migration_gives_what_the_suite_declares(cc):
    """Or an old run and a new one could not be set side by side. Later benchmarks are not its business."""
    gpu = replace(ON_GPU.gpus[0], cc=cc) if cc else None
    old = {(result.family, result.name) for result in (*ON_GPU.results, *ON_CPU.results)} | {
        ("sustain", "peak")
    }
    planned = collect(ALL_FAMILIES, mode="full", gpu=gpu, cpu=None if gpu else ON_CPU.cpu)
    assert len(planned) > 150
    for result in (r for r in planned if (r.family, r.name) in old and not r.experimental):
        names = ("family", "name", "device", "frontend", "params", "version", "headline")
        assert format1.migrate(Result(**{name: getattr(result, name) for name in names}), gpu) == result
