"""What every page owes its reader: short answers, captions, readable plots, and a verdict in plain words."""

import re
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from tests.support.stored_runs import ON_CPU, ON_GPU
from tests.support.synthetic import (
    gpu_of,
    make_run,
    metered,
    numbers,
    result,
    saved,
    scaled,
    sustained,
    with_fine_detail,
    with_links,
    with_todays_tensors,
)
from warpmeter.cli import app
from warpmeter.reports.analysis import analyse
from warpmeter.reports.analysis.acceptance import without_order
from warpmeter.reports.render.document import sentences
from warpmeter.reports.render.markdown import markdown
from warpmeter.reports.render.terminal import plain
from warpmeter.reports.views import verdict
from warpmeter.reports.views.machines.page import machines_report
from warpmeter.reports.views.run import run_page
from warpmeter.reports.views.summary import summary

QUICK = make_run(quick=True)
WHOLE = with_fine_detail(with_todays_tensors(make_run(), metered(sustained(), 700)))
RUNS = {
    "the H100": ON_GPU,
    "the Zen 5": ON_CPU,
    "every family": WHOLE,
    "a slow node": scaled(with_links(make_run(gpus=8, quick=True)), 0.6, lambda row: row.device != "gpu0"),
}


@pytest.fixture(scope="module", params=[*RUNS, "two runs"])
def page(request):
    if request.param in RUNS:
        return run_page(analyse(RUNS[request.param]))
    return machines_report(without_order({"old": QUICK, "new": scaled(QUICK, 0.7)})).page


def only(run, wanted):
    """Keep only the wanted rows of a run."""
    return replace(run, results=tuple(filter(wanted, run.results)))


def count_numbers(sentence):
    """Count the numbers that a reader must hold in mind: not dates, versions, addresses or parts of names."""
    return len(re.findall(r"(?<![\w.:,=-])\d[\d,]*(?:\.\d+)?(?![\d:]|\.\d)", sentence))


def test_the_count_of_numbers():
    sentence = "fp32 on gpu1 at 0000:18:00.0 is 1,830.5 of 66.9, or 7.1x, in L1 with driver 580.178.04."
    assert count_numbers(sentence) == 3


def assert_readable(figure):
    """Assert that a plot has a caption, that its lines differ without colour, and that they fit its axis."""
    axes = figure.axes[0]
    assert figure.get_label().endswith("."), figure.get_suptitle()
    lines = [line for line in axes.lines if len(line.get_xdata()) > 1]
    named = [line for line in lines if line.get_marker() != "None" and not line.get_label().startswith("_")]
    looks = {(line.get_marker(), line.get_linestyle(), line.get_linewidth()) for line in named}
    assert len(looks) == len(named), figure.get_suptitle()
    if named and axes.get_ylabel():
        highest = max(max(line.get_ydata()) for line in lines)
        bottom, data, top = axes.yaxis.get_transform().transform(
            [axes.get_ylim()[0], highest, axes.get_ylim()[1]]
        )
        assert 0.7 < (data - bottom) / (top - bottom) <= 1, figure.get_suptitle()


@pytest.mark.slow
def test_a_page_reads_well(page):
    for paragraph in page.prose:
        for sentence in sentences(paragraph):
            assert count_numbers(sentence) <= 6, sentence
            assert not re.search(r"\b1/\d", sentence)
    for section in (*page.glance, *page.sections):
        if section.details:
            assert all(len(sentences(answer)) <= 2 for answer in section.answer)
        for figure in section.figures:
            assert_readable(figure)


@pytest.mark.parametrize("name", [name for name, run in RUNS.items() if run.gpus])
def test_the_terminal_has_the_verdict(name):
    analysis = analyse(RUNS[name])
    assert analysis.verdict.summary in " ".join(plain(summary(analysis)).splitlines())


def test_the_first_screen_draws_the_largest_gap():
    page = run_page(analyse(only(ON_GPU, lambda row: row.headline)))
    _, gap, _ = page.glance
    assert numbers(*gap.answer) == {690, 989, 1830, 1390}
    assert "power limit" in gap.answer[0]
    steps = [text.get_text() for text in gap.figures[0].axes[0].texts]
    assert steps == ["989", "0%", "-24%", "-7.8%", "690"]
    glossary = set(page.sections[-1].table["Word"])
    assert {"SM", "warp", "triad", "datasheet, spec", "peak"} <= glossary


def test_the_tensor_plots_mark_the_datasheet_that_the_text_speaks_of():
    run = only(QUICK, lambda row: row.params.get("dtype") == "fp16")
    (section,) = (section for section in run_page(analyse(run)).sections if section.name == "tensor")
    assert section.figures[1].axes[0].lines[-1].get_xdata() == pytest.approx([989.4] * 2)


@pytest.mark.parametrize(
    ("change", "answer"),
    [
        (lambda run: scaled(run, 0.5), "Something is wrong"),
        (lambda run: replace(scaled(run, 0.5, lambda row: row.check == "dram"), waived=("dram",)), "waived"),
        (lambda run: only(run, lambda row: row.check != "dram"), "some checks"),
        (lambda run: replace(run, gpus=(gpu_of(name="New card", cc="19.0"),)), "some checks"),
        (lambda run: run, "is healthy"),
    ],
)
def test_only_a_gpu_that_passed_every_check_is_called_healthy(change, answer):
    at_boost = tuple(replace(row, clocks_mhz=(1900.0,) * len(row.clocks_mhz)) for row in QUICK.results)
    assert answer in verdict.health(analyse(change(replace(QUICK, results=at_boost))))[0]


def test_own_benchmarks_get_their_times_and_no_verdict():
    own = result("gpu0/bench_a.py/saxpy/cupy", 400, "GFLOP/s", evidence={"work_per_call": 1e8})
    run = replace(QUICK, results=(own,))
    analysis = analyse(run)
    for text in (plain(summary(analysis)), markdown(run_page(analysis))):
        assert "250 us" in text
        assert not re.search("Verdict|check|Not measured", text)
    assert not analysis.verdict.accepted
    assert verdict.health(analyse(replace(run, expect="1x H100 SXM")))


def test_a_laptop_is_told_that_it_has_no_one_datasheet():
    run = replace(QUICK, gpus=(gpu_of(name="NVIDIA GeForce RTX 4090 Laptop GPU"),))
    assert "no one datasheet" in run_page(analyse(run)).glance[0].note


def test_a_comparison_shows_both_values_and_the_rate_per_watt(tmp_path):
    def saved_fp32_run(name, watts, speed):
        run = scaled(only(QUICK, lambda row: row.label == "fp32"), speed)
        results = tuple(row if row.device == "cpu" else metered(row, watts) for row in run.results)
        return str(saved(replace(run, results=results), tmp_path / name))

    folders = [saved_fp32_run("a", watts=600, speed=1), saved_fp32_run("b", watts=200, speed=0.5)]
    shown = CliRunner().invoke(app, ["report", *folders, "--out", str(tmp_path / "out")]).output
    assert re.search(r"GPU fp32 +60.2 TFLOP/s +30.1 TFLOP/s +2x slower", shown)
    assert re.search(r"GPU fp32 per watt +100 GFLOP/J +151 GFLOP/J +150%", shown)
