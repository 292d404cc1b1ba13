"""Runs side by side, and fleets."""

from dataclasses import replace

import pandas as pd
import pytest
from typer.testing import CliRunner

from tests.support.suite import CPU
from tests.support.synthetic import gpu_of, jittered, make_run, result, saved, scaled
from warpmeter.cli import app
from warpmeter.errors import InputError
from warpmeter.reports.analysis import analyse, fleet
from warpmeter.reports.analysis.differences import difference, headline_matches, match_rows
from warpmeter.reports.views import comparison

QUICK = make_run(quick=True)


def report(tmp_path, runs):
    folders = [str(saved(run, tmp_path / f"run{at}")) for at, run in enumerate(runs)]
    out = tmp_path / "out"
    printed = CliRunner().invoke(app, ["report", *folders, "--out", str(out)], catch_exceptions=False).output
    assert max(map(len, printed.splitlines()[:-1])) <= 80
    return (out / "report.md").read_text(encoding="utf-8"), out


def nodes(count, spread=0.004):
    return [
        replace(jittered(QUICK, at, spread), label=f"node{at}", gpus=(gpu_of(at, device="gpu0"),))
        for at in range(count)
    ]


def ranking(runs):
    (standings,) = fleet.fleets({run.label: analyse(run) for run in runs}).values()
    return standings


@pytest.mark.parametrize(
    ("device", "value", "fields", "worth"),
    [
        ("gpu0", 95, {}, "faster"),
        ("gpu0", 105, {}, "slower"),
        ("gpu0", 101, {}, "within noise"),
        ("cpu", 105, {}, "within noise"),
        ("cpu", 125, {}, "slower"),
        ("gpu0", 105, {"noise": 0.1}, "cannot tell"),
        ("gpu0", 100, {"noise": 0.1}, "cannot tell"),
        ("gpu0", 150, {"flags": ("shared",)}, "cannot tell"),
        ("gpu0", 150, {"version": 2}, "defined differently"),
        ("gpu0", 0, {}, "invalid"),
    ],
)
def test_a_difference_is_told_from_noise(device, value, fields, worth):
    path = f"{device}/latency/level/numba"
    base, row = (
        analyse(replace(QUICK, results=(made,))).measured[0]
        for made in (result(path, 100, "ns"), result(path, value, "ns", **fields))
    )
    assert difference(row, base)[1] == worth


@pytest.mark.parametrize(
    ("key", "within", "beyond"),
    [
        ("bandwidth/dram/cupy/op=read", 1.01, 1.04),
        ("transfer/copy/cupy/bytes=67108864/direction=to_host/memory=pinned", 1.08, 1.13),
        ("launch/gap/cupy/arguments=1", 1.18, 1.23),  # the device times it, but the driver sets its pace
        ("offload/apply/cupy/data=copied/elements=256/op=xor", 1.18, 1.23),
    ],
)
def test_each_kind_of_benchmark_has_its_allowance_for_noise(key, within, beyond):
    run = make_run(cpu=False)
    run = replace(run, results=tuple(row for row in run.results if row.key == key))
    base, *others = (analyse(scaled(run, 1 / factor)).measured[0] for factor in (1, within, beyond))
    assert [difference(row, base)[1] for row in others] == ["within noise", "slower"]


def test_side_by_side(tmp_path):
    kept = tuple(row for row in QUICK.results if row.family != "tensor")
    second = replace(QUICK, label="a|b", versions=QUICK.versions | {"driver": "590.2"}, results=kept)
    second = scaled(second, 0.8, lambda row: row.device == "gpu0" and row.params.get("op") == "read")
    markdown, out = report(tmp_path, [QUICK, second])
    analyses = {"a": analyse(QUICK), "b": analyse(second)}
    worths = {n: m.against("b", "a")[1] for n, m in headline_matches(analyses, match_rows(analyses)).items()}
    assert {name: worth for name, worth in worths.items() if worth != "within noise"} == {
        "GPU DRAM read": "slower",
        "GPU tensor fp16": "not measured",
    }
    assert "| What | run0 | a\\|b |\n| --- | --: | --: |\n| driver | 580.1 | 590.2 |\n\n" in markdown
    slower = pd.read_csv(out / "comparison.csv").query("difference == 'slower'")
    assert list(slower["speed_ratio"]) == pytest.approx([0.8, 0.8])


def test_rows_match_across_core_counts_and_gpu_indices():
    def run(cores, gpu):
        results = (
            result("cpu/fma/peak/numba", 90 * cores, "GFLOP/s", {"dtype": "fp32", "threads": cores}),
            result(f"gpu{gpu}/launch/round_trip/cupy", 9000, "ns"),
        )
        return replace(
            QUICK, cpu=replace(CPU, cores=tuple(range(cores))), gpus=(gpu_of(gpu),), results=results
        )

    runs = {"a": run(4, 0), "b": run(16, 3)}
    matches = match_rows({label: analyse(run) for label, run in runs.items()})
    assert [match.against("b", "a")[0].value for match in matches] == pytest.approx([4, 1])


def test_curves_are_overlaid():
    run = make_run(cpu=False)
    runs = {"a": analyse(run), "_b": analyse(scaled(run, 0.5))}
    (figure,) = comparison.family_comparison("latency", runs, []).figures
    first, second = (line.get_ydata() for line in figure.axes[0].lines if len(line.get_ydata()))
    assert list(second) == pytest.approx([2 * ns for ns in first])
    assert [text.get_text() for text in figure.legends[0].texts] == ["a", "_b"]


@pytest.mark.parametrize("count", [5, 40])
def test_a_healthy_fleet_has_no_outlier(count):
    assert fleet.outliers(ranking(nodes(count))) == []


def test_a_noisy_fleet_needs_a_larger_gap():
    runs = [scaled(run, 0.8) for run in nodes(40, spread=0.03)]
    runs[3], runs[4] = scaled(runs[3], 0.97), scaled(runs[4], 0.7)
    assert [standing.node.label for standing in fleet.outliers(ranking(runs))] == ["node4"]


def test_a_fleet_names_its_outliers(tmp_path):
    runs = nodes(12)
    runs[3] = scaled(runs[3], 0.85, lambda row: row.family == "bandwidth")
    runs[5] = replace(runs[5], results=tuple(row for row in runs[5].results if row.family != "tensor"))
    runs[7] = replace(runs[7], versions=QUICK.versions | {"driver": "535.1"})
    runs[9] = replace(make_run(gpus=0, quick=True), label="node9")
    runs[10] = replace(make_run(), label="node10")
    markdown, out = report(tmp_path, runs)
    gpu = gpu_of(3)
    assert all(fact in markdown for fact in (gpu.uuid, gpu.pci_bus_id, "node9"))
    odd = {s.node.label: (set(s.slow), set(s.lacking)) for s in fleet.outliers(ranking(runs))}
    assert odd == {
        "node3": ({"DRAM read", "DRAM triad"}, set()),
        "node5": (set(), {"tensor fp16"}),
    }
    assert "| driver | 580.1 | 535.1 | node7 |" in markdown
    table = pd.read_csv(out / "fleet.csv")
    assert set(table.query("outlier")["run"]) == {"node3", "node5"}
    assert list(table.iloc[-1][["rank", "run"]]) == [11, "node3"] and "32 paths a warp (GFLOP/s)" in table


def test_runs_of_one_label_keep_apart_and_a_damaged_one_is_named(tmp_path):
    run = replace(make_run(gpus=0), label="same", results=QUICK.results[-1:])
    _, out = report(tmp_path, [run, run])
    assert list(pd.read_csv(out / "comparison.csv")["run"]) == ["same (run0)", "same (run1)"]
    record = tmp_path / "run1" / "run.json"
    record.write_bytes(record.read_bytes()[:200])
    with pytest.raises(InputError, match=r"run1.run\.json: truncated"):
        CliRunner().invoke(app, ["report", str(tmp_path / "run0"), str(record)], catch_exceptions=False)
