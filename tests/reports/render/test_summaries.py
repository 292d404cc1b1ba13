"""What `report.md` and the terminal show of a run: a choice by importance, which leaves out no fault."""

import re
from dataclasses import replace

import pytest

from tests.support.synthetic import make_run, result, scaled, sustained, with_fine_detail
from warpmeter.reports.analysis import analyse
from warpmeter.reports.render.document import Page, Section, text_table
from warpmeter.reports.render.markdown import markdown
from warpmeter.reports.render.terminal import plain
from warpmeter.reports.views.families import questions
from warpmeter.reports.views.run import run_page
from warpmeter.reports.views.summary import summary

QUICK = make_run(quick=True)


def markdown_of(*sections, **fields):
    return markdown(Page(**{"title": "T", "subtitle": "S", "lead": [], "sections": sections} | fields))


def summaries(run):
    """Give `report.md` without its escapes, and the terminal's summary."""
    analysis = analyse(run)
    return markdown(run_page(analysis)).replace("\\", ""), plain(summary(analysis))


def on_one_line(text):
    return " ".join(text.split())


def only(*families):
    """A run of just these families."""
    run = with_fine_detail(QUICK)
    return replace(run, results=tuple(row for row in run.results if row.family in families))


def own_benchmarks(count):
    """A run of a user's benchmarks in five files, of which each is slower than the one before it."""
    rows = [
        result(f"gpu0/bench_{number % 5}.py/case{number}/cupy", 1000 + number, "ns")
        for number in range(count)
    ]
    return replace(QUICK, results=tuple(rows))


@pytest.mark.parametrize(
    ("open_rows", "shown", "remark"),
    [(0, 0, []), (3, 3, ["197 more rows"]), (199, 199, ["1 more row"]), (200, 200, []), (10_000, 200, [])],
)
def test_markdown_shows_the_first_open_rows_and_counts_the_others(open_rows, shown, remark):
    names = [f"node{number}" for number in range(200)]
    table = text_table([{"Node": name} for name in names])
    text = markdown_of(Section("a", "A?", ["Yes."], table=table, open_rows=open_rows))
    assert re.findall(r"node\d+", text) == names[:shown]
    assert re.findall(r"report\.html has (\d.*)\.", text) == remark
    assert "**A?** Yes." in text


def test_markdown_has_only_the_sections_that_are_marked_for_it():
    text = markdown_of(Section("a", "A?", ["Yes."], in_markdown=False), Section("b", "B?", ["No."]))
    assert "A?" not in text
    assert "**B?** No." in text


def test_markdown_cuts_no_lead_notice_or_answer():
    lead = [f"Lead {number}." for number in range(100)]
    notices = [f"Note {number}." for number in range(100)]
    answer = [f"Fault {number}." for number in range(100)]
    text = markdown_of(Section("a", "A?", answer), lead=lead, notices=notices)
    assert re.findall(r"\w+ \d+\.", text) == [*lead, *notices, *answer]


def test_the_terminal_has_every_headline_the_verdict_and_every_notice():
    notes = tuple(f"Note {number}." for number in range(50))
    analysis = analyse(replace(QUICK, notes=notes, results=(*QUICK.results, sustained())))
    text = plain(summary(analysis), width=120)  # so that no label is wrapped
    labels = [label for label, row in analysis.headlines["gpu0"].items() if row.result.label]
    assert len(labels) == 15
    assert all(f"\n{label}  " in text for label in labels)
    assert "Does it hold its peak under sustained load?" in text
    assert f"Verdict: {analysis.verdict.summary}" in on_one_line(text)
    assert tuple(text.splitlines()[-50:]) == notes


@pytest.mark.slow
def test_eight_gpus_get_one_headline_table_a_line_each_and_every_fault():
    run = scaled(make_run(gpus=8, quick=True), 0.6, lambda row: row.device != "gpu0")
    faults = [check for check in analyse(run).verdict.checks if check.status == "low"]
    assert len(faults) > 30
    in_markdown, _ = summaries(run)
    assert in_markdown.count("Of spec") == 1
    assert re.findall(r"^\W*(gpu\d)\W+\d", in_markdown, re.MULTILINE) == [gpu.device for gpu in run.gpus]
    for text in summaries(run):
        assert all(f"{fault.device} {fault.name}: {fault.text}" in on_one_line(text) for fault in faults)


def test_markdown_has_the_reason_for_every_failure():
    rows = [
        replace(row, status="failed", reason=f"cause {number}", samples_s=(), clocks_mhz=())
        for number, row in enumerate(QUICK.results[:30])
    ]
    text, _ = summaries(replace(QUICK, results=tuple(rows)))
    assert all(f"| {row.reason} |" in text for row in rows)


def test_a_run_of_one_family_answers_all_of_its_questions():
    for text in summaries(only("sync")):
        assert all(question.text in text for question in questions("sync"))


def test_a_run_of_several_families_answers_the_first_question_of_each():
    for text in summaries(only("sync", "hierarchy")):
        for family in ("sync", "hierarchy"):
            first, *others = questions(family)
            assert first.text in text
            assert others
            assert not any(question.text in text for question in others)


def test_a_few_own_benchmarks_are_all_shown_as_they_ran():
    for text in summaries(own_benchmarks(40)):
        assert re.findall(r"case(\d+)", text) == [str(number) for number in range(40)]
        assert "more row" not in text
        assert "slowest" not in text


def test_of_500_own_benchmarks_the_slowest_are_shown():
    for text in summaries(own_benchmarks(500)):
        assert re.findall(r"case(\d+)", text) == [str(number) for number in range(499, 459, -1)]
        assert "report.html has 460 more rows." in text
        assert "The slowest come first." in text
