"""The record is written whole, read back whole, and refused by name when it is not one."""

import json
import math
import random
import subprocess
import sys
from dataclasses import replace
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
from scipy.stats import binom

from tests.support.cards import H100
from warpmeter.errors import InputError
from warpmeter.hardware.devices import Cpu
from warpmeter.privacy import scrub
from warpmeter.record import Bound, Commit, Result, Run, files, read_run, write_run
from warpmeter.record.model import FORMAT
from warpmeter.record.snapshot import snapshot_of
from warpmeter.reports.analysis import analyse
from warpmeter.stats import median_interval

PEAK = Result(
    family="fma",
    name="peak",
    device="cpu",
    frontend="numba",
    params={"threads": 2, "dtype": "fp32"},
    bound=Bound("sfu", per_sm_cycle=16),
    label="sine",
    wall_s=0.5,
    unit="GFLOP/s",
    samples_s=(0.01, 0.02, 0.04),
    clocks_mhz=(3000.0, 1500.0, 750.0),
    evidence={"shape": {"chains": 8}},
)
SKIPPED = replace(PEAK, name="width", status="skipped", reason="no such unit", samples_s=(), clocks_mhz=())
RUN = Run(
    started="2026-01-01T00:00:00+00:00",
    cpu=Cpu(model="é", cores=(0,)),
    gpus=(H100,),
    commit=Commit("ab12", "main", False),
    results=(PEAK, SKIPPED),
)


@pytest.fixture
def file(tmp_path):
    write_run(RUN, tmp_path / "run.json")
    return tmp_path / "run.json"


def test_a_run_comes_back_whole(file):
    assert read_run(file) == read_run(file.parent) == RUN


def test_values_come_from_seconds_for_a_fixed_amount_of_work():
    assert PEAK.id == "cpu/fma/peak/numba/dtype=fp32/threads=2"
    assert PEAK.estimate == (25, 50, 100)
    assert replace(PEAK, unit="ns").value == pytest.approx(2e7)
    assert replace(PEAK, unit="cycles").estimate == pytest.approx((3e7, 3e7, 3e7))
    assert math.isnan(SKIPPED.value)


@pytest.mark.parametrize("count", [6, 7, 9, 15, 21, 50, 200])
def test_the_interval_is_the_narrowest_with_95_percent(count):
    low, _, high = median_interval(range(count))
    assert low == count - 1 - high
    assert 2 * binom.cdf(low, count, 0.5) <= 0.05 < 2 * binom.cdf(low + 1, count, 0.5)


def test_pytest_benchmarks_own_tool_reads_it(file):
    command = [sys.executable, "-m", "pytest_benchmark", "compare", "--columns=median", str(file)]
    shown = subprocess.run(command, capture_output=True, text=True, check=True, cwd=file.parent).stdout
    assert PEAK.id in shown and "20.0000" in shown


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_saved_again_on_windows(file, encoding):
    text = json.dumps(json.loads(file.read_text()), indent=2, ensure_ascii=False, sort_keys=True)
    file.write_text(text, encoding=encoding, newline="\r\n")
    assert read_run(file) == RUN


def test_a_killed_run_is_read_from_its_journal(tmp_path):
    write_run(replace(RUN, results=(), complete=False), tmp_path / "run.json")
    journal = tmp_path / files.JOURNAL_FILE
    for result in (replace(PEAK, samples_s=(1.0,)), PEAK, SKIPPED):
        files.append_journal(journal, result)
    journal.write_bytes(journal.read_bytes()[:-20])
    assert read_run(tmp_path) == replace(RUN, results=(PEAK,), complete=False)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[:300], "truncated"),
        (lambda text: "", "truncated"),
        (lambda text: "[1]", "not a known format"),
        (lambda text: "[" * 100_000, "not JSON"),
        (lambda text: '{"benchmarks": []}', "not a warpmeter run"),
        (lambda text: text.replace(f'"format":{FORMAT}', f'"format":{FORMAT + 1}'), "newer than"),
        (lambda text: text.replace('"stats"', '"lost"'), f"{PEAK.id}.*`stats`"),
        (lambda text: text.replace('"data":[0.01', '"data":["x"'), f"{PEAK.id}.*`stats.data"),
        (lambda text: text.replace('"unit":"GFLOP/s"', '"unit":"ells"'), f"{PEAK.id}.*`unit`"),
        (lambda text: text.replace('"per_sm_cycle":16', '"per_sm_cycle":0'), f"{PEAK.id}.*per_sm_cycle"),
        (lambda text: text.replace('{"chains":8}', "8"), f"{PEAK.id}.*`shape`"),
        (lambda text: text.replace('"reason":"no such unit"', '"reason":[]'), "width.*`reason`"),
        (lambda text: text.replace('"sms":132', '"sms":"many"'), r"`gpus\[0\].sms`"),
        (lambda text: text.replace('"board":{}', '"board":{"mig":3}'), "board.mig`"),
        (lambda text: text.replace('"cores":[0]', '"kernels":[0]'), "`cores` at `cpu`"),
        (lambda text: text.replace("2026-01-01T", "New Year at "), "`datetime`"),
        (
            lambda text: text.replace('"device":"cpu"', '"device":"gpu7"'),
            "'gpu7' has results but no description",
        ),
    ],
)
def test_a_bad_file_gets_one_line_with_its_name_and_the_cause(file, change, cause):
    file.write_text(change(file.read_text()))
    with pytest.raises(InputError, match=cause) as refusal:
        read_run(file)
    assert str(file) in str(refusal.value) and "\n" not in str(refusal.value)


def _leaves(node, path=()):
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from _leaves(child, (*path, key))


def test_no_damage_to_any_field_ends_in_a_python_error(tmp_path):
    """Whatever still opens must also get through the analysis and the gate."""
    text = (Path(__file__).parent / "format1/h100/run.json").read_text()
    whole = json.loads(text)
    whole["benchmarks"] = [b for b in whole["benchmarks"] if b["extra_info"]["headline"]][::12]
    text, file, generator = json.dumps(whole), tmp_path / "run.json", random.Random(0)
    for *parents, key in _leaves(whole):
        document = json.loads(text)
        reduce(getitem, parents, document)[key] = generator.choice([None, "x", -1, 0, math.nan, [], {}, [[]]])
        file.write_text(json.dumps(document))
        try:
            run = read_run(file)
        except InputError as refusal:
            assert str(file) in str(refusal)
        else:
            assert len(analyse(run).measured) <= len(snapshot_of(run).benchmarks)


def test_a_file_past_the_limit_is_refused_unread(file):
    with file.open("r+b") as grown:
        grown.truncate(files.MAX_RUN_BYTES + 1)
    with pytest.raises(InputError, match="limit of 256 MiB"):
        read_run(file)


@pytest.mark.parametrize(
    ("message", "clean"),
    [
        ('File "/home/ada/x/bench.py",\n line 3', 'File "bench.py", line 3'),
        (r"cannot open C:\Users\ada\x.dll", "cannot open x.dll"),
        ("60 GFLOP/s on fma/peak/cupy, see https://a.example/b/c", None),
    ],
)
def test_a_reason_keeps_no_absolute_path(message, clean):
    assert scrub(message) == (clean or message)
