"""`warpmeter report HISTORY` and `warpmeter.load(HISTORY)`."""

import random

import pandas as pd
import pytest

from tests.support.browser import PHONE, WIDE, opened
from tests.support.children import ROOT
from tests.support.gate_runs import (
    CPU_PEAK,
    DRAM,
    ENQUEUE,
    PEAK,
    STRIDE,
    SUITE,
    Project,
    commit_on,
    foreign_night,
    night,
    warpmeter,
    when,
)
from tests.support.history_page import HistoryPage
from warpmeter import load

ODD = "test[</script><img src=x onerror=alert(1)> &amp; \u65e5\u672c]"
REPOSITORY = "https://github.com/acme/kernels"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_SERVER_URL", "https://github.com")
    monkeypatch.setenv("GITHUB_REPOSITORY", "acme/kernels")
    return Project(tmp_path, monkeypatch)


def report(project, *paths):
    answer = warpmeter("report", *(paths or [project.history]), "--out", project.root / "page")
    assert answer.status == 0, answer.err
    return HistoryPage(project.root / "page")


def fortnight():
    """From day 8 on the driver is new and DRAM is slower. A new cupy comes three days later."""
    runs = []
    for day in range(14):
        versions = {"driver": "580" if day >= 8 else "570", "cupy": "14.2" if day >= 11 else "14.1"}
        runs.append(night(day, {DRAM: 1.25 if day >= 8 else 1}, versions=versions))
    return runs


def test_the_page_says_what_is_regressed_since_when_and_what_else_changed(project):
    project.add(fortnight())
    before = set(project.history.rglob("*"))
    page = report(project)
    assert set(project.history.rglob("*")) == before
    assert {file.name for file in (project.root / "page").iterdir()} == {"report.html", "history.csv"}
    assert page.text.index("Failed: 1 benchmark regressed.") < page.text.index("What is regressed now?")
    (now,) = page.rows("now")
    (step,) = page.rows("steps")
    assert (now["benchmark"], now["since"], step["date"]) == (DRAM, "2026-01-09", "2026-01-09")
    assert (step["last good"], step["first bad"]) == (commit_on(7)[:7], commit_on(8)[:7])
    assert (step["size"], step["what else changed"]) == (
        "25% slower",
        "a new driver or library (driver 570 to 580)",
    )
    assert f"{REPOSITORY}/compare/{commit_on(7)}...{commit_on(8)}" in page.links


def test_a_chart_has_the_whole_history_in_real_units_with_its_marks(project):
    project.add(fortnight())
    project.accept(fortnight()[12])
    page = report(project)
    chart = page.chart(DRAM)
    assert (chart["unit"], chart["accepted"]) == ("GB/s", [12])
    assert chart["values"] == pytest.approx([1000] * 8 + [800] * 6, rel=0.01)
    assert [level[:2] for level in chart["levels"]] == [[0, 7], [8, 13]]
    assert page.changes(DRAM) == {8: "driver 570 to 580", 11: "cupy 14.1 to 14.2"}
    assert page.data["runs"][8] == {"time": "2026-01-09 00:00", "commit": commit_on(8), "dirty": False}
    assert (page.rows("now"), page.rows("steps")[0]["notes"]) == ([], "accepted")
    enqueue = page.chart(ENQUEUE)
    assert (enqueue["unit"], enqueue["values"][-1]) == ("us", pytest.approx(1000, rel=0.01))


def test_a_new_card_new_code_and_a_new_version_are_marked(project):
    for day in range(20):
        rows = {DRAM: {"evidence": {"code_hash": "new"}}} if day >= 10 else {}
        if day >= 15:
            rows[DRAM]["version"] = 2
        slow = {DRAM: 5 if day >= 15 else 1}
        project.add([night(day, slow, rows=rows, gpu={"uuid": "GPU-new"} if day >= 5 else None)])
    page = report(project)
    changes = page.changes(DRAM)
    assert (changes[5], changes[10]) == ("another card", "different machine code")
    assert "a new version" in changes[15] and len(changes) == 3
    assert page.rows("steps") == []


@pytest.mark.parametrize("seed", range(6))
def test_the_page_and_the_gate_agree(project, seed):
    noise = random.Random(seed)
    slow = dict.fromkeys(SUITE, 1.0)
    runs = []
    for day in range(25):
        slow = {id_: cost * noise.choice([1] * 12 + [0.8, 1.07, 1.3]) for id_, cost in slow.items()}
        runs.append(night(day, slow))
    last = project.add(runs)[-1]
    gate = warpmeter("check", last, "--history", project.history, "--json")
    regressed = {id_: gate[id_] for id_, verdict in gate.verdicts.items() if verdict == "regressed"}
    expected = {id_: (row["since"][:10], row["first_bad"][:7]) for id_, row in regressed.items()}
    page = report(project)
    assert expected == {row["benchmark"]: (row["since"], row["first bad"]) for row in page.rows("now")} != {}
    steps = {(row["benchmark"], row["date"], row["first bad"]) for row in page.rows("steps")}
    assert steps >= {(id_, *when_and_where) for id_, when_and_where in expected.items()}


def test_a_benchmark_that_vanished_is_named_and_keeps_its_chart(project):
    project.add(night(day, ids=[DRAM, PEAK] if day < 8 else [PEAK]) for day in range(10))
    page = report(project)
    assert [(row["benchmark"], row["change"]) for row in page.rows("now")] == [(DRAM, "missing")]
    assert len(page.chart(DRAM)["values"]) == 8


def test_each_kind_of_hardware_has_its_own_chart_and_verdict(project):
    project.add(foreign_night(day, {"test_a": 2 if day >= 8 else 1}, cpu="Xeon") for day in range(11))
    project.add(foreign_night(day + 0.5, {"test_a": 3}, cpu="EPYC") for day in range(11))
    page = report(project)
    assert [row["hardware"] for row in page.rows("now")] == ["Xeon (4 CPUs)"]
    assert len(page.data["charts"]) == 4


def test_retired_hardware_keeps_its_steps_and_does_not_decide_the_verdict(project):
    project.add(foreign_night(day, {"test_a": 2 if day >= 8 else 1}, cpu="Xeon") for day in range(11))
    project.add(foreign_night(day, cpu="EPYC") for day in range(11, 27))
    page = report(project)
    assert (page.tone, page.rows("now"), len(page.rows("steps"))) == ("good", [], 1)
    assert "not measured since 2026-01-11" in page.text


def test_a_crash_in_another_selection_is_dated(project):
    project.add(map(night, range(10)))
    project.add([night(3.5, ids=[STRIDE + "0"], rows={STRIDE + "0": {"status": "failed"}}, keyword="stride")])
    (row,) = report(project).rows("now")
    assert "in the run of 2026-01-04" in row["notes"]


@pytest.mark.parametrize("latest", [foreign_night(9, cpu="EPYC"), foreign_night(9) | {"datetime": None}, {}])
def test_earlier_runs_do_not_make_the_page_green_for_a_run_that_was_not_compared(project, latest):
    project.add(map(foreign_night, range(9)))
    assert report(project).tone == "good"
    project.add([latest])
    assert report(project).tone == "open"


def test_labels_tell_a_fleet_of_cpus_from_one_machine(project):
    folders = project.add(night(day, ids=[CPU_PEAK], gpus=(), label=f"node{day}") for day in range(9))
    assert "Benchmark history" not in report(project, *folders).text
    folders = project.add(night(day, ids=[CPU_PEAK], gpus=(), label="mine") for day in range(9))
    assert "Benchmark history" in report(project, *folders).text


def test_google_benchmarks_files_get_the_page(project):
    for day in range(10):
        context = {"date": when(day), "num_cpus": 4, "commit": commit_on(day)}
        benchmark = {"name": "BM_Sort/8", "real_time": 30 if day >= 6 else 20, "time_unit": "us"}
        project.add([{"context": context, "benchmarks": [benchmark]}])
    (now,) = report(project).rows("now")
    assert (now["baseline -> now"], now["first bad"]) == ("20 us -> 30 us", commit_on(6)[:7])


@pytest.mark.parametrize("folder", ["format1", "format2"])
def test_the_history_of_an_earlier_release_gets_the_page(project, folder):
    charts = report(project, ROOT / "tests/record" / folder / "history").data["charts"]
    assert len({chart["name"] for chart in charts}) == 3 and all(chart["accepted"] for chart in charts)


@pytest.mark.parametrize(
    ("count", "cards", "is_history"),
    [(9, 1, True), (8, 1, False), (9, 9, False)],
    ids=["nine", "eight", "fleet"],
)
def test_more_than_eight_runs_of_one_machine_are_a_history(project, count, cards, is_history):
    folders = project.add(night(day, ids=[DRAM], gpu={"uuid": f"GPU-{day % cards}"}) for day in range(count))
    assert ("Benchmark history" in report(project, *folders).text) == is_history


def test_an_order_is_judged_however_many_runs_there_are(project):
    folders = project.add(night(day, ids=[DRAM]) for day in range(9))
    warpmeter("report", *folders, "--expect", "1x H100 SXM", "--out", "page")
    assert (project.root / "page/verdict.json").exists() and not (project.root / "page/history.csv").exists()


def test_nothing_is_written_into_the_history(project, monkeypatch):
    project.add(map(night, range(2)))
    before = set(project.history.rglob("*"))
    for out in (project.history, project.history / "page"):
        assert "inside the history" in warpmeter("report", project.history, "--out", out).said
    monkeypatch.chdir(project.history)
    assert warpmeter("report", ".").status == 0
    assert set(project.history.rglob("*")) == before


def test_a_damaged_entry_is_named_and_an_empty_folder_is_refused(project):
    assert "there is no run to read" in warpmeter("report", project.history).said
    project.add([night(0)])
    (project.history / "cut.json").write_text("{")
    page = report(project)
    assert "Passed over a damaged entry. cut.json" in page.text and str(project.root) not in page.html
    with pytest.warns(UserWarning, match="cut.json"):
        assert len(load(project.history)) == len(SUITE)


def test_a_history_is_one_table_that_agrees_with_its_runs_and_with_the_csv(project):
    folders = project.add(fortnight())
    project.accept(fortnight()[12])  # which is no further measurement
    table = load(project.history)
    columns = ["time", "commit", "hardware", "driver", "id", "value", "unit"]
    of_runs = pd.concat(map(load, folders))
    assert len(table) == 14 * len(SUITE) and table["time"].is_monotonic_increasing
    ours, theirs = (each[columns].sort_values(["time", "id"], ignore_index=True) for each in (table, of_runs))
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, rtol=1e-5)
    row = table[table["id"] == DRAM].iloc[8]
    assert (row["time"].isoformat(), row["commit"], row["driver"]) == (when(8), commit_on(8), "580")
    report(project)
    saved = pd.read_csv(project.root / "page/history.csv", parse_dates=["time"], dtype={"driver": str})
    pd.testing.assert_frame_equal(saved, table, check_dtype=False)


def test_a_name_is_no_formula_in_the_csv(project):
    project.add([{"benchmarks": [{"name": "=1+1", "stats": {"median": 1}}]}])
    report(project)
    assert list(pd.read_csv(project.root / "page/history.csv")["id"]) == ["'=1+1"]


@pytest.mark.slow
@pytest.mark.parametrize("viewport", [WIDE, PHONE], ids=["wide", "phone"])
def test_a_reader_filters_points_at_a_run_and_finds_its_commit(project, viewport):
    names = (ODD, "test_sort", "test_" + "long" * 60)
    project.add(foreign_night(day, {ODD: 2 if day >= 8 else 1}, names=names) for day in range(12))
    report(project)
    with opened(project.root / "page/report.html", viewport) as page:
        charts = page.locator("figure.chart:visible")
        assert charts.count() == 3 and page.locator("img").count() == 0
        page.fill("#filter", "SORT")
        assert charts.locator("strong").all_inner_texts() == ["tests/x.py::test_sort"]
        assert page.locator("tbody tr:visible").count() == 0
        page.fill("#filter", "script img")
        assert charts.locator("strong").all_inner_texts() == [f"tests/x.py::{ODD}"]
        assert page.locator("tbody tr:visible").count() == 2
        plot = charts.locator(".plot svg")
        plot.click(position={"x": 55, "y": 80})
        assert "2026-01-01" in plot.text_content()
        readout = charts.locator(".readout")
        assert readout.inner_text().startswith("2026-01-01 00:00 UTC: 1.0")
        for _ in range(8):
            plot.press("ArrowRight")
        assert [link.get_attribute("href") for link in readout.locator("a").all()] == [
            f"{REPOSITORY}/commit/{commit_on(8)}",
            f"{REPOSITORY}/compare/{commit_on(7)}...{commit_on(8)}",
        ]
        page.fill("#filter", "")
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
