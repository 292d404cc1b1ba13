"""`warpmeter report` on synthetic clusters. Nothing here was measured."""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from typer.testing import CliRunner

from tests.support.fleets import fully_checked
from tests.support.stored_runs import REFERENCE
from tests.support.synthetic import gpu_of, make_run, saved, scaled, with_links
from warpmeter.cli import app
from warpmeter.errors import InputError

EXPECT = "--expect=2x H100 SXM"
TWO_GPUS = with_links(make_run(gpus=2, cpu=False, quick=True))


def node(number, **changes):
    """Make the run of a healthy node with two GPUs that no other number has."""
    gpus = tuple(gpu_of(2 * number + index, device=f"gpu{index}") for index in range(2))
    return fully_checked(replace(TWO_GPUS, **{"label": f"node{number}", "gpus": gpus} | changes))


def slow_dram(run, device=("gpu0", "gpu1")):
    return scaled(run, 0.585, lambda row: row.family == "bandwidth" and row.device in device)


@pytest.fixture
def report(tmp_path, monkeypatch):
    """A function that runs `warpmeter report` on runs, which it saves first, or on paths."""
    monkeypatch.chdir(tmp_path)

    def run_report(runs, *words):
        paths = []
        for index, run in enumerate(runs):
            paths.append(run if isinstance(run, Path) else saved(run, Path(f"run{index}")))
        done = CliRunner().invoke(app, ["report", *map(str, paths), *words], catch_exceptions=False)
        out = Path(done.output.rpartition("Report: ")[2].strip()).parent
        verdict_file = out / "verdict.json"
        verdict = json.loads(verdict_file.read_text()) if verdict_file.exists() else None
        page = (out / "report.md").read_text()
        return SimpleNamespace(status=done.exit_code, output=done.output, verdict=verdict, page=page, out=out)

    return run_report


def accepted_by_label(done):
    assert done.verdict["accepted"] == (done.status == 0)
    return {each["label"]: each["accepted"] for each in done.verdict["nodes"]}


def test_the_page_opens_with_the_nodes_to_return_and_the_evidence(report):
    runs = [
        node(0),
        slow_dram(node(1), "gpu1"),
        node(2, complete=False),
        node(3, gpus=node(3).gpus[:1], results=()),
    ]
    done = report([*runs, node(4)], EXPECT, "--nodes=5")
    assert done.status == 1
    assert [label for label, fine in accepted_by_label(done).items() if fine] == ["node0", "node4"]
    assert done.page.startswith("# Return these 3 nodes\n")
    assert done.output.startswith("Return these 3 nodes: node1 (gpu1), node2 and node3.")
    uuid = runs[1].gpus[1].uuid
    cells = "dram | unexplained | 1,784 GB/s in the triad | 2,280 GB/s or more (datasheet: 3,350 GB/s)"
    assert f"| node1 | gpu1 | {uuid} | {cells} |" in done.page
    order = [done.page.index(text) for text in ("2030-01-02", "driver 580.1", uuid, "stand out?", "rank?")]
    assert order == sorted(order)
    assert "How was it measured?" in (done.out / "report.html").read_text()
    assert (done.out / "fleet.csv").exists()
    checks = [check for each in done.verdict["nodes"] for check in each["checks"]]
    failing = [check for check in checks if check["status"] == "low"]
    assert all(check["measured"] and check["expected"] and check["cause"] for check in failing)


@pytest.mark.slow
def test_nodes_that_are_all_equally_slow_are_all_named(report):
    runs = [slow_dram(node(number)) for number in range(5)]
    done = report(runs)
    assert done.status == 0
    assert done.output.startswith("Failed their own verdict: node0 (gpu0, gpu1), node1 (")
    assert done.page.index("What is wrong?") < done.page.index("stand out")
    assert not any(accepted_by_label(report([Path(f"run{index}") for index in range(5)], EXPECT)).values())


@pytest.mark.parametrize(
    ("words", "status"), [((), 0), (("--nodes=2",), 0), (("--nodes=3",), 1), (("--nodes=1",), 1)]
)
def test_there_must_be_as_many_as_were_rented(report, words, status):
    done = report([node(0), node(1)], EXPECT, *words)
    assert (done.status, accepted_by_label(done)) == (status, {"node0": True, "node1": True})
    assert done.page.startswith("# Not accepted" if status else "# All 2 nodes are accepted")


def test_a_folder_without_a_readable_run_is_a_failed_node(report, tmp_path):
    for name in ("empty.example", "cut", "binary"):
        Path(name).mkdir()
    Path("cut/run.json").write_text('{"benchmarks": [')
    Path("binary/run.json").write_bytes(b"\xff\x00\xfe")
    folders = [tmp_path / name for name in ("empty.example", "cut", "binary", "absent.example")]
    done = report([node(0), *folders], EXPECT)
    assert accepted_by_label(done) == {"node0": True} | {folder.name: False for folder in folders}
    assert str(tmp_path) not in done.page
    assert "truncated" in done.page
    assert accepted_by_label(report(folders[:1], EXPECT)) == {"empty.example": False}


def test_runs_that_share_a_gpu_are_one_node_and_a_second_try_hides_nothing(report):
    bridge = node(9, gpus=(node(0).gpus[0], node(1).gpus[1]))
    done = report([node(0), node(1), bridge, slow_dram(node(2)), node(2, label="again")], EXPECT, "--nodes=5")
    assert accepted_by_label(done) == {"node0": True, "node2": False}
    assert "2 nodes, and 5 expected" in done.verdict["summary"]


def test_only_the_judges_own_expectation_and_waivers_count(report):
    lenient = slow_dram(node(0, expect="2x H200", waived=("dram",)))
    assert report([lenient], EXPECT).status == 1
    done = report([Path("run0")], EXPECT, "--waive=dram")
    assert done.status == 0
    assert "Waived: dram on node0." in done.page
    assert not Path("run0/verdict.json").exists()


def test_a_stored_run_is_judged_on_what_it_measured(report):
    done = report([REFERENCE / "nvidia-h100-80gb-hbm3"], "--expect=H100 SXM")
    (only,) = done.verdict["nodes"]
    unchecked = {check["name"] for check in only["checks"] if check["state"] == "unchecked"}
    assert unchecked == {"tensor", "ecc", "repairs", "xid", "memory"}
    assert done.status == 1  # it was cut short
    for waivers, status in (("complete", 2), ("unchecked", 1), ("complete,unchecked", 0)):
        assert (
            report([REFERENCE / "nvidia-h100-80gb-hbm3"], "--expect=H100 SXM", f"--waive={waivers}").status
            == status
        )
    assert accepted_by_label(report([REFERENCE / "amd-epyc-zen5"], EXPECT)) == {"amd-epyc-zen5": False}


def test_a_label_stays_text(report):
    done = report([slow_dram(node(0, label="<script>|[a](b)"))], EXPECT)
    assert "<script>" not in done.page + (done.out / "report.html").read_text()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--nodes=2"], "give --expect"),
        (["--waive=pcie"], "give --expect"),
        (["--expect="], "give the count"),
        (["--expect=2x H100"], "ambiguous"),
        ([EXPECT, "--waive=pci"], "names no check"),
        ([EXPECT, "--out=run0"], "holds a run"),
        (["fleet", EXPECT, "--out=fleet"], "among the runs"),
    ],
)
def test_bad_input_is_refused(report, words, said):
    with pytest.raises(InputError, match=said):
        report([node(0)], *words)


def test_runs_of_one_label_keep_apart(report):
    run = replace(make_run(gpus=0), label="same", results=make_run(quick=True).results[-1:])
    done = report([run, run])
    assert list(pd.read_csv(done.out / "comparison.csv")["run"]) == ["same (run0)", "same (run1)"]
    assert done.verdict is None


def test_without_an_order_a_damaged_run_is_refused_by_name(report):
    damaged = saved(node(1), Path("damaged")) / "run.json"
    damaged.write_bytes(damaged.read_bytes()[:200])
    with pytest.raises(InputError, match=r"damaged.run\.json: truncated"):
        report([node(0), damaged])
