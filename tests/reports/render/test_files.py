"""One run's files and its summary."""

import csv
import json
import math
import re
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest
from typer.testing import CliRunner

import warpmeter
from tests.support.browser import PHONE, WIDE, opened, overlapping_labels
from tests.support.stored_runs import ON_GPU
from tests.support.synthetic import (
    gpu_of,
    make_run,
    numbers,
    result,
    saved,
    scaled,
    with_fine_detail,
    with_todays_tensors,
)
from tests.support.synthetic_values import GPU_LIMIT
from warpmeter.cli import app
from warpmeter.errors import InputError
from warpmeter.record import read_run
from warpmeter.record.files import append_journal
from warpmeter.reports.analysis import analyse
from warpmeter.reports.analysis.dataframe import tidy
from warpmeter.reports.analysis.efficiency import row_of
from warpmeter.reports.publish import publish
from warpmeter.reports.render.files import write_csv
from warpmeter.reports.render.terminal import plain
from warpmeter.reports.views.run import run_page
from warpmeter.reports.views.summary import summary

QUICK = make_run(quick=True)
TINY = replace(make_run(gpus=0), results=(result("cpu/launch/call/numba", 150, "ns", headline=True),))
ODD = "<img src=x onerror=alert(1)> $a^$ [bold]*b* | \x1b[31m\n\u65e5\u672c"


def shown(run):
    """The summary that the terminal gets."""
    return plain(summary(analyse(run)))


def notices(run):
    """The ids of the results that each kind of notice names."""
    ids = {}
    for notice in analyse(run).notices:
        ids[notice.kind] = {row.id for row in notice.results}
    return ids


def report(*arguments):
    return CliRunner().invoke(app, ["report", *map(str, arguments)], catch_exceptions=False)


def without_figures(row, status, reason):
    return replace(row, status=status, reason=reason, samples_s=(), clocks_mhz=())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The report of a default run, with hostile text wherever a user can put it."""
    out = tmp_path_factory.mktemp("report")
    own = result(f"gpu0/{ODD}.py/{ODD}/cupy", 480, "GFLOP/s", {"x": ODD}, evidence={"flop_per_byte": 0.2})
    run = make_run(label=ODD, notes=(ODD,), command=f"warpmeter run {ODD}")
    publish(analyse(replace(run, results=(*run.results, own))), out)
    return out


@pytest.mark.parametrize(
    ("changes", "wanted"),
    [
        ({}, {60.2, 90, 66.9, 157}),
        ({"name": "New card"}, {60.2, 99, 157}),
        ({"name": "New card", "cc": "19.0"}, {60.2, 157}),
    ],
)
def test_the_summary_leads_with_fp32_and_what_is_known_of_its_peak(changes, wanted):
    run = replace(QUICK, gpus=(gpu_of(**changes),))
    (lead,) = run_page(analyse(run)).lead
    assert numbers(lead) == wanted and lead in " ".join(shown(run).splitlines()[:5])


@pytest.mark.parametrize("gpus", [0, 1, 8])
def test_the_summary_is_plain_and_ends_with_the_notices(gpus):
    lines = shown(make_run(gpus=gpus, quick=True, label=ODD, notes=("No GPU: none is visible.",))).split("\n")
    assert max(map(len, lines)) <= 80
    assert any(line.startswith("Result ") for line in lines)
    assert "\x1b" not in "".join(lines) and "[bold]*b*" in " ".join(lines)
    assert lines[-1] == "No GPU: none is visible."


def test_an_invalid_figure_stays_out_of_the_headlines():
    run = scaled(QUICK, 1.5, lambda row: row.device == "gpu0" and row.params == {"dtype": "fp32"})
    assert "fp32" not in analyse(run).headlines["gpu0"] and 90.3 not in numbers(shown(run))
    assert notices(run) == {"invalid": {f"gpu0/fma/peak/{name}/dtype=fp32" for name in ("cupy", "numba")}}
    assert tidy(analyse(run)).set_index("id").loc["gpu0/fma/peak/cupy/dtype=fp32", "flags"] == "invalid"


def test_it_says_why_a_front_end_was_not_measured():
    results = []
    for row in QUICK.results:
        if row.device == "gpu0" and row.frontend == "numba":
            results.append(without_figures(row, "skipped", "numba-cuda is missing"))
        else:
            results.append(row)
    run = replace(QUICK, results=results)
    assert notices(run) == {"front end": {row.id for row in results if row.status == "skipped"}}
    assert "numba-cuda is missing" in shown(run)


def test_a_card_that_lags_is_named():
    run = scaled(make_run(gpus=3, quick=True), 0.93, lambda row: row.device == "gpu2")
    assert [gpu.uuid in shown(run) for gpu in run.gpus] == [False, False, True]


def test_mixed_models_are_each_named_and_judged():
    run = make_run(gpus=2, cpu=False, quick=True)
    capped = {"sensors": {"throttle": ["power_cap"]}}
    results = tuple(replace(row, evidence=capped) for row in run.results if row.family == "fma")
    page = run_page(analyse(replace(run, gpus=(gpu_of(), gpu_of(1, name="New card")), results=results)))
    shares, gap = page.glance
    assert ["New card" in paragraph for paragraph in page.lead] == [False, True]
    assert numbers(*shares.answer) == {89.9, 99} and "power limit" in gap.answer[0]


def test_a_family_without_a_view_has_its_result_in_the_summary():
    assert 3.25 in numbers(shown(replace(TINY, results=(result("cpu/toy/pair/numba", 3.25, "GFLOP/s"),))))


@pytest.mark.slow
def test_the_analysis_needs_no_plotting_and_a_report_changes_no_setting(tmp_path):
    script = f"""if True:
        import sys, warpmeter, warpmeter.reports.analysis.fleet, warpmeter.reports.views.findings
        warpmeter.load({str(saved(TINY, tmp_path / "run"))!r})
        assert not {{"matplotlib", "jinja2", "rich"}} & set(sys.modules)
        import matplotlib
        matplotlib.rcParams["font.size"] = 30
        before = dict.copy(matplotlib.rcParams)
        from warpmeter.cli import app
        app(["report", {str(tmp_path / "run")!r}], standalone_mode=False)
        app(["warps", "--size=9", "--block=4", "--draw", {str(tmp_path / "w.png")!r}], standalone_mode=False)
        assert dict.copy(matplotlib.rcParams) == before
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
def test_a_run_is_analysed_once(tmp_path, monkeypatch):
    made = []

    def counting_row_of(*arguments):
        made.append(arguments)
        return row_of(*arguments)

    monkeypatch.setattr("warpmeter.reports.analysis.row_of", counting_row_of)
    report(saved(QUICK, tmp_path / "run"))
    assert len(made) == len(QUICK.results)


def test_the_table_has_its_columns_in_order(tmp_path):
    table = warpmeter.load(saved(QUICK, tmp_path / "run"))
    assert list(table)[:9] == ["id", "family", "name", "device", "frontend", "value", "unit", "low", "high"]
    parameters = {name for row in QUICK.results for name in row.params}
    assert list(table.loc[:, "high":"clock_mhz"])[1:-1] == sorted(parameters)
    rows = table.set_index("id")
    peak = rows.loc["gpu0/fma/peak/cupy/dtype=fp32"]
    load = rows.loc["gpu0/latency/level/cupy/level=L2"]
    assert peak["per_cycle"] == pytest.approx(0.99 * 2 * 128 * 132)
    assert peak["limit"] == pytest.approx(GPU_LIMIT)
    assert peak["low"] < peak["value"] < peak["high"] and math.isnan(peak["ns"])
    assert (load["ns"], load["cycles"]) == pytest.approx((150, 270))


def test_a_users_parameters_keep_their_values_and_stay_text(tmp_path):
    params = {"value": 7, "param_value": 8, "limit": "=1+1", "@x": -3, "bytes": 268435456}
    run = replace(TINY, results=(result("cpu/bench_a.py/-a/numba", 5, "ns", params), *TINY.results))
    write_csv(tidy(analyse(run)), tmp_path / "results.csv")
    with (tmp_path / "results.csv").open() as file:
        row = next(csv.DictReader(file))
    wanted = {
        "value": "5",
        "param_value": "8",
        "param_param_value": "7",
        "param_limit": "'=1+1",
        "name": "'-a",
    }
    assert row.items() >= (wanted | {"'@x": "-3", "bytes": "268435456"}).items()


@pytest.mark.slow
def test_a_default_run_makes_small_whole_files(folder):
    markdown = (folder / "report.md").read_text(encoding="utf-8")
    assert (folder / "report.html").stat().st_size < 3 << 20
    assert re.findall(r"^\*\*(.*\?)\*\*", markdown, re.MULTILINE) == [
        "How near its datasheet is it?",
        "What is the largest gap, and why?",
        "How does the CPU compare?",
        "What are the headline results?",
        "How fast are your own benchmarks?",
    ]
    pictures = list((folder / "plots").iterdir())
    assert len(pictures) > 20 and all(picture.read_bytes()[1:4] == b"PNG" for picture in pictures)
    assert len(pd.read_csv(folder / "results.csv")) == len(make_run().results) + 1
    assert json.loads((folder / "verdict.json").read_text())["accepted"] is True
    assert not re.search(r"^(?!    ).*(?<!\\)<img|\x1b", markdown, re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize("viewport", [WIDE, PHONE], ids=["wide", "phone"])
def test_the_page_in_a_browser(folder, viewport):
    with opened(folder / "report.html", viewport) as page:
        assert page.locator("details[open]").count() == 0
        if viewport == WIDE:
            cards = [card.bounding_box() for card in page.locator(".glance section").all()]
            assert len(cards) == 3 and all(card["y"] + card["height"] <= WIDE["height"] for card in cards)
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert "<img src=x onerror=alert(1)> $a^$" in page.locator("header").inner_text()


@pytest.mark.slow
def test_no_labels_overlap_in_a_plot(folder, tmp_path):
    far_apart = scaled(
        with_fine_detail(with_todays_tensors(make_run())), 1e-6, lambda row: row.device == "cpu"
    )
    publish(analyse(far_apart), tmp_path / "wide")
    publish(analyse(ON_GPU), tmp_path / "h100")
    for report_folder in (folder, tmp_path / "wide", tmp_path / "h100"):
        with opened(report_folder / "report.html") as page:
            assert overlapping_labels(page) == []


@pytest.mark.slow
def test_the_browser_sees_labels_that_overlap(tmp_path, monkeypatch):
    monkeypatch.setattr("warpmeter.reports.render.style.TICK_CHARACTERS", 1000)
    publish(analyse(scaled(QUICK, 1e-6, lambda row: row.device == "cpu")), tmp_path)
    with opened(tmp_path / "report.html") as page:
        assert any("000x" in label for _, label, _ in overlapping_labels(page))


def test_a_run_without_a_gpu_has_no_empty_frames(tmp_path):
    publish(analyse(make_run(gpus=0, quick=True)), tmp_path)
    markdown = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert {2, 3000, 64, 384} <= numbers(markdown)
    assert not re.search(r"GPU|sheet|warp\b|###.*\n\n###", markdown)


def test_a_run_with_nothing_measured_says_why(tmp_path):
    crashed = without_figures(TINY.results[0], "failed", "it crashed")
    publish(analyse(replace(TINY, results=(crashed,))), tmp_path)
    markdown = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "| failed | 1 | CPU | launch call | it crashed |" in markdown
    assert pd.read_csv(tmp_path / "results.csv").empty


def test_a_killed_run_is_reported_as_partial(tmp_path):
    folder = saved(replace(TINY, results=(), complete=False), tmp_path / "run")
    append_journal(folder / "journal.jsonl", TINY.results[0])
    assert "partial" in notices(read_run(folder)) and "partial" in report(folder).output
    assert "150 ns" in (folder / "report.md").read_text(encoding="utf-8")


def test_a_renamed_record_saved_on_windows_gets_a_folder_of_its_own(tmp_path):
    text = (saved(TINY, tmp_path / "run") / "run.json").read_text()
    (tmp_path / "node 7.json").write_text(json.dumps(json.loads(text), indent=2), "utf-16", newline="\r\n")
    assert "150 ns" in report(tmp_path / "node 7.json").output
    assert (tmp_path / "node 7-report" / "report.html").exists()


def test_a_report_never_lands_on_another_run_or_on_a_file(tmp_path):
    first = saved(TINY, tmp_path / "a")
    second = saved(TINY, tmp_path / "b")
    for runs in ([first], [first, second]):
        with pytest.raises(InputError, match="holds a run"):
            report(*runs, "--out", second)
    assert [path.name for path in second.iterdir()] == ["run.json"]
    with pytest.raises(InputError, match="choose another folder"):
        report(first, "--out", second / "run.json")
