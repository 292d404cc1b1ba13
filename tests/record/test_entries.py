"""The quick reader of a history's entries gives what the general reader does."""

import random
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

from tests.support.gate_runs import DRAM, PEAK, SUITE, ours, save
from warpmeter.record import entries
from warpmeter.record.snapshot import Snapshot

ROOT = Path(__file__).parents[2]
STORED = [
    *ROOT.glob("reference/*/run.json"),
    *ROOT.glob("tests/record/format*/history/*.json"),
    ROOT / "tests/record/format1/h100/run.json",
    ROOT / "tests/record/format2/cpu/run.json",
]


def assert_same(quick, general):
    """The readers may order a run's benchmarks differently, and only the general one keeps samples."""
    for field in fields(Snapshot):
        if field.name not in ("benchmarks", "measurements", "results"):
            assert getattr(quick, field.name) == getattr(general, field.name), field.name
    assert set(quick.benchmarks) == set(general.benchmarks)
    rows = [quick.benchmarks.index(benchmark) for benchmark in general.benchmarks]
    np.testing.assert_array_equal(quick.measurements[rows], general.measurements)


def read_without_the_general_reader(file, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(entries, "read_snapshot")
        return entries.read_entry(file, "")


@pytest.mark.parametrize("file", STORED, ids=lambda file: str(file.relative_to(ROOT)))
def test_every_stored_run_is_read_quickly_and_alike(file, monkeypatch):
    assert_same(read_without_the_general_reader(file, monkeypatch), entries.read_snapshot(file))


@pytest.mark.parametrize("seed", range(20))
def test_so_is_any_sound_run_of_todays_format(tmp_path, monkeypatch, seed):
    generator = random.Random(seed)
    rows = {}
    for id_ in SUITE:
        count = generator.randint(1, 12)
        rows[id_] = {
            "samples_s": tuple(generator.uniform(1e-6, 1) for _ in range(count)),
            "clocks_mhz": tuple(generator.uniform(500, 2000) for _ in range(generator.choice([0, count]))),
            "flags": tuple(generator.sample(["shared", "throttled", "noisy"], generator.randint(0, 2))),
            "version": generator.randint(1, 2),
            "status": generator.choice(["ok", "ok", "ok", "skipped", "failed"]),
            "evidence": generator.choice(
                [{}, {"shape": {"block": seed}, "sensors": {"memory_clock_mhz": 9}}]
            ),
        }
    rows[PEAK]["status"] = "ok"
    file = save(ours(seed, rows=rows), tmp_path / "run") / "run.json"
    assert_same(read_without_the_general_reader(file, monkeypatch), entries.read_snapshot(file))


@pytest.mark.parametrize("samples_s", [(0.0,), (float("nan"), 1.0), (float("inf"),)])
def test_a_run_with_an_impossible_time_is_read_alike_too(tmp_path, samples_s):
    run = ours(0, rows={DRAM: {"samples_s": samples_s, "clocks_mhz": ()}})
    file = save(run, tmp_path / "run") / "run.json"
    assert_same(entries.read_entry(file, ""), entries.read_snapshot(file))
