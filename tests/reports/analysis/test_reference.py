"""The stored real runs open whole, and still make a report."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

import warpmeter
from tests.support.synthetic import gpu_of, make_run
from tools import from_reference
from warpmeter.record import read_run
from warpmeter.reports.analysis import analyse, reference
from warpmeter.reports.analysis.memory_levels import named_levels
from warpmeter.reports.publish import publish
from warpmeter.reports.views import headlines

REFERENCE = Path(__file__).parents[3] / "reference"


@pytest.mark.slow
@pytest.mark.parametrize("file", sorted(REFERENCE.glob("*/run.json")), ids=lambda file: file.parent.name)
def test_a_stored_run_opens_whole(file, tmp_path):
    text = file.read_text(encoding="utf-8")
    table = warpmeter.load(file)
    assert sorted(table["id"]) == sorted(entry["fullname"] for entry in json.loads(text)["benchmarks"])
    assert not re.search(r'[" ](/[a-z]+/|[A-Z]:\\)', text)
    publish(analyse(read_run(file)), tmp_path)
    assert (tmp_path / "plots" / "fma.png").exists()


def test_the_zen_5_run_keeps_its_figures():
    rows = warpmeter.load(REFERENCE / "amd-epyc-zen5").set_index("id")
    peak = rows.loc["cpu/fma/peak/numba/dtype=fp32/threads=2"]
    assert (peak["value"], peak["per_cycle"] / 2) == pytest.approx((471.1, 62.6), abs=0.1)
    assert rows.loc["cpu/latency/level/numba/level=L1", "cycles"] == pytest.approx(4, abs=0.1)


def test_the_zen_3_run_agrees_with_what_is_published_of_that_core():
    """The latencies are those of LLVM's model, and the TLB has 2,048 entries for pages of 4 KiB."""
    published = {"mul.lo.s32": 3, "div.u32": 13, "div.f32": 11, "div.f64": 13, "sqrt.f32": 15, "sqrt.f64": 21}
    published |= dict.fromkeys(["add.f32", "mul.f32", "add.f64", "mul.f64", "cvt.f32.s32"], 3)
    published |= dict.fromkeys(["add.s32", "shr.b32", "xor.b32", "popc.b32", "shuffle"], 1)
    published |= {"fma.f32": 4, "fma.f64": 4}
    results = read_run(REFERENCE / "amd-epyc-zen3").results
    rows = [row for row in results if (row.family, row.name) == ("instructions", "latency")]
    assert {row.params["op"].split()[0] for row in rows} == set(published)
    for row in rows:
        assert row.value == pytest.approx(published[row.params["op"].split()[0]], rel=0.07)
    ns_by_mib = {row.params["bytes"] >> 20: row.value for row in results if row.name == "tlb"}
    assert ns_by_mib[4] < 1.1 * ns_by_mib[2]
    assert ns_by_mib[16] > 2 * ns_by_mib[8]


def test_a_real_h100_is_as_expected_and_its_gaps_are_explained():
    analysis = analyse(read_run(REFERENCE / "nvidia-h100-80gb-hbm3"))
    not_passed = [check for check in analysis.verdict.checks if check.status != "as expected"]
    assert [(check.name, check.status, check.cause) for check in not_passed] == [
        ("pcie", "warning", "uneven")
    ]
    fp32 = analysis.headlines["gpu0"]["fp32"]
    tensor = analysis.headlines["gpu0"]["tensor fp16"]
    assert (fp32.of_datasheet.value, fp32.efficiency) == pytest.approx((0.993, 0.994), abs=0.001)
    assert tensor.clock_factor == pytest.approx(0.76, abs=0.01)
    assert tensor.result.throttle_reasons == {"power_cap"}
    levels = named_levels(analysis.rows.where(name="ladder", frontend="cupy"))
    assert [level.name for level in levels] == ["L1", "L2", "far L2", "DRAM"]
    assert [level.ns.value for level in levels] == pytest.approx([16.2, 136, 260, 340], rel=0.01)


def test_the_headlines_that_ship_are_those_of_the_stored_runs():
    assert reference.FILE.read_text(encoding="utf-8") == from_reference.table()


def test_only_a_run_on_the_same_model_gets_the_reference_beside_it():
    def reference_column(run):
        (table,) = headlines.tables(analyse(run)).values()
        return table.set_index("Result").get("Reference")

    run = make_run(quick=True)
    assert reference_column(run)["fp32"] == "66.4 TFLOP/s"
    newer = replace(run, results=tuple(replace(row, version=2) for row in run.results))
    assert reference_column(newer)["DRAM read"] == "3,226 GB/s~"
    assert reference_column(replace(run, gpus=(gpu_of(sms=60),))) is None
    assert reference_column(read_run(REFERENCE / "nvidia-h100-80gb-hbm3")) is None
