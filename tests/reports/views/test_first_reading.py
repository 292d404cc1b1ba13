"""A report opens with its worst news, and builds nothing on a result that cannot bear it."""

import re
from dataclasses import replace

import pytest

from tests.support.stored_runs import ON_GPU
from tests.support.synthetic import make_run, result, scaled, sustained
from warpmeter.record.charts import Charts
from warpmeter.record.gate_section import GateSection
from warpmeter.reports.analysis import analyse
from warpmeter.reports.analysis.fleet import rankings
from warpmeter.reports.render.markdown import markdown
from warpmeter.reports.render.terminal import plain
from warpmeter.reports.views.run import run_page
from warpmeter.reports.views.summary import summary

QUICK = make_run(quick=True)
SLOW_GPU = scaled(QUICK, 0.5, lambda row: row.device == "gpu0")


def gate_with(tone, verdict):
    return GateSection(answer=[verdict], columns=(), rows=[], charts=Charts(), tone=tone)


def erratic(run, wanted):
    """The run with most samples of some rows a thousand times slower, as on a busy host."""

    def disturbed(row):
        samples_s = tuple(s * (1000 if index % 3 else 1) for index, s in enumerate(row.samples_s))
        return replace(row, samples_s=samples_s)

    return replace(run, results=tuple(disturbed(row) if wanted(row) else row for row in run.results))


def all_text(run):
    analysis = analyse(run)
    return " ".join([*run_page(analysis).prose, *plain(summary(analysis)).split()])


@pytest.mark.parametrize(
    ("run", "gate", "tone", "opening"),
    [
        (QUICK, gate_with("bad", "Failed: 1 benchmark regressed."), "bad", "Failed: 1 benchmark regressed."),
        (QUICK, gate_with("open", "Not decided."), "open", "Not decided."),
        (SLOW_GPU, gate_with("good", "Passed."), "bad", "Something is wrong with this GPU."),
        (SLOW_GPU, None, "bad", "Something is wrong with this GPU."),
    ],
)
def test_every_form_of_the_report_opens_with_the_worst_news(run, gate, tone, opening):
    analysis = analyse(run)
    page = run_page(analysis, gate)
    assert (page.tone, page.verdict[0]) == (tone, opening)
    assert re.search(r"\*\*(.*?)\*\*", markdown(page))[1] == opening
    assert plain(summary(analysis, gate)).splitlines()[2] == opening


def test_a_failed_benchmark_or_an_early_end_is_not_green():
    crashed = replace(result("cpu/launch/call/numba", 1, "ns"), status="failed", samples_s=())
    assert run_page(analyse(replace(QUICK, results=(crashed, *QUICK.results[:4])))).tone == "bad"
    assert run_page(analyse(replace(QUICK, complete=False))).tone == "open"


def test_an_unreliable_cpu_gives_no_ratio_and_one_core_does_not_stand_in():
    run = erratic(make_run(), lambda row: row.device == "cpu" and row.params.get("threads", 1) > 1)
    assert "this machine's CPU" in all_text(make_run())
    text = all_text(run)
    assert (
        "this machine's CPU" not in text and "all cores together do" not in text and "vary too much" in text
    )
    assert not re.search(r"\d{3,}(?<!100)%", text.replace(",", ""))
    page = run_page(analyse(run))
    headlines = next(section.table for section in page.sections if section.name == "headlines")
    assert headlines.set_index("Result").loc["fp32", ["CPU", "GPU/CPU"]].tolist() == ["unreliable", ""]
    fma = next(section.table for section in page.sections if section.name == "fma")
    assert "unreliable" in fma["Flags"].tolist()


def test_an_erratic_gpu_does_not_escape_the_verdict():
    analysis = analyse(erratic(QUICK, lambda row: row.device == "gpu0" and row.label == "fp32"))
    assert any(check.name == "fp32" and check.status != "as expected" for check in analysis.verdict.checks)


@pytest.mark.parametrize("family", sorted({row.family for row in QUICK.results}))
@pytest.mark.parametrize("gpus", [0, 2])
def test_a_page_is_made_whichever_family_is_unreliable(family, gpus):
    run = erratic(make_run(gpus=gpus, quick=True), lambda row: row.family == family)
    assert "nan" not in all_text(run).split()


def test_a_sustained_rate_within_the_noise_of_its_start_gets_no_share():
    load = sustained("cpu", 400, sensors=False)
    samples_s = [1 / (400 - 10 * (index % 5)) for index in range(len(load.samples_s))]
    text = all_text(replace(make_run(gpus=0), results=(replace(load, samples_s=tuple(samples_s)),)))
    assert "no clear change from its start" in text


def test_the_stored_h100_shows_no_artefact_and_no_question_without_an_answer():
    sections = {section.name: section for section in run_page(analyse(ON_GPU)).sections}
    assert not any("warps" in figure.get_suptitle() for figure in sections["occupancy"].figures)
    assert "offload" not in sections and "offload-copies" in sections


def test_the_terminal_gives_the_range_and_the_worst_of_eight_gpus():
    run = scaled(make_run(gpus=8, quick=True), 0.9, lambda row: row.device == "gpu5" and row.label == "fp32")
    text = plain(summary(analyse(run)))
    assert re.search(r"^fp32 +54\.2 to 60\.2 TFLOP/s +gpu5", text, re.MULTILINE)
    assert "The slowest, gpu5, reaches 54.2" in " ".join(text.split())


def test_an_unreliable_result_is_no_part_of_a_fleets_score():
    disturbed = erratic(QUICK, lambda row: row.device == "gpu0" and row.label == "fp32")
    runs = {"a": analyse(QUICK), "b": analyse(QUICK), "c": analyse(disturbed)}
    (standings,) = rankings(runs, fewest_runs=3).values()
    assert [standing.score for standing in standings] == pytest.approx([1, 1, 1])
