"""What the terminal says of one run, or of several."""

import pandas as pd

from warpmeter.reports.analysis import Analysis
from warpmeter.reports.analysis.rows import Rows
from warpmeter.reports.format import counted
from warpmeter.reports.render.document import Page, sentences, text_table
from warpmeter.reports.render.terminal import Parts, table_of, text
from warpmeter.reports.views import energy, headlines, verdict
from warpmeter.reports.views.cores import cores_in_words
from warpmeter.reports.views.families import questions
from warpmeter.reports.views.families._generic import in_words
from warpmeter.reports.views.gap import gaps_in_words
from warpmeter.reports.views.importance import families_in_words

TONE_COLOURS = {"good": "green", "bad": "red"}

# Of a page about several runs: the sections whose answers the terminal shows, and the widest table.
ANSWERED_SECTIONS = ("evidence", "open", "outliers", "headlines", "setup")
MOST_COLUMNS = 8
COLUMNS_OF_TWO_RUNS = 4  # the name, two values and their ratio


def _headline_tables(analysis: Analysis) -> Parts:
    """The headline table of each model of GPU, or of the CPU, with its footnote."""
    parts: Parts = []
    for table in headlines.tables(analysis).values():
        if headlines.REFERENCE in table and "GPU/CPU" in table:
            # The terminal is too narrow for every column, and the ratio says enough of the CPU.
            table = table.drop(columns="CPU")
        parts += table_of(table)
        if footnote := headlines.footnote(table):
            parts.append(text(footnote))
    return parts


def _table_of_gpus(analysis: Analysis) -> Parts:
    """A line for each of several GPUs, if they have any of the results that it shows."""
    table = text_table(verdict.gpus_table(analysis))
    if len(table) < 2 or len(table.columns) < 2:
        return []
    return table_of(table)


def _own_table(analysis: Analysis) -> Parts:
    """The user's own benchmarks, or the slowest of very many."""
    table = headlines.own_table(analysis)
    if table.empty:
        return []
    parts = table_of(table.head(headlines.MOST_OWN_ROWS))
    left_out = len(table) - headlines.MOST_OWN_ROWS
    if left_out > 0:
        parts.append(text(f"{headlines.SLOWEST_FIRST} report.html has {counted(left_out, 'more row')}."))
    return parts


def _family_answers(name: str, family: Rows, brief: bool) -> list[str]:
    """A family's questions with their answers, or if `brief`, only the first question that has an answer.

    An answer has a paragraph for each device. If `brief`, and where there are more devices than a GPU and
    the CPU, each gets only its first sentence.
    """
    if not questions(name):
        return ["", *(in_words(device) for device in family.one_of_each_model().devices())]
    lines = []
    for question in questions(name):
        paragraphs = question.paragraphs(family)
        if not paragraphs:
            continue
        if brief or len(paragraphs) > 2:
            paragraphs = [sentences(paragraph)[0] for paragraph in paragraphs]
        lines += ["", question.heading(family), *paragraphs]
        if brief:
            break
    return lines


def _answers(analysis: Analysis) -> Parts:
    """What no table shows: the families that are answered in words, the CPU's cores, and the power."""
    names = families_in_words(analysis)
    lines = []
    for name in names:
        lines += _family_answers(name, analysis.rows.where(family=name), brief=len(names) > 1)
    remarks = [*cores_in_words(analysis.rows), *energy.in_words(analysis)]
    if remarks:
        lines += ["", *remarks]
    return [text(line) for line in lines]


def _verdict(analysis: Analysis) -> Parts:
    """The verdict in one line, and then every fault, or else the first warnings."""
    faults = verdict.faults(analysis)
    if not verdict.is_judged(analysis):
        return [text(fault) for fault in faults]
    colour = TONE_COLOURS.get(verdict.tone(analysis), "")
    reasons = faults or verdict.first_warnings(analysis)
    return [text(f"Verdict: {analysis.verdict.summary}", colour), *map(text, reasons)]


def summary(analysis: Analysis) -> Parts:
    """One run: its title, the lead, the tables, what no table shows, the verdict and every notice."""
    run = analysis.run
    parts: Parts = [text(headlines.title(run), "bold"), text(headlines.subtitle(run), "dim")]
    parts += [text(paragraph) for paragraph in (*headlines.lead(analysis), *gaps_in_words(analysis))]
    parts += _headline_tables(analysis)
    parts += _table_of_gpus(analysis)
    parts += _own_table(analysis)
    parts += _answers(analysis)
    ending = _verdict(analysis)
    ending += [text(notice.text, "yellow") for notice in analysis.notices]
    if ending:
        parts += ["", *ending]
    return parts


def _side_by_side(table: pd.DataFrame) -> Parts:
    """The table of runs side by side, as far as the terminal is wide enough for it.

    Its columns are the name, the first run's value, and then a value and a ratio for each other run. Beside
    a third run there is room for the values, and not for the ratios.
    """
    width = len(table.columns)
    if width > MOST_COLUMNS:
        return []
    if width > COLUMNS_OF_TWO_RUNS:
        table = table.iloc[:, [0, 1, *range(2, width, 2)]]
    return table_of(table)


def summary_of_several(page: Page) -> Parts:
    """Several runs: the lead, the outliers or results, what differs in the set-up, and every notice."""
    parts: Parts = [text(paragraph, "bold") for paragraph in page.lead]
    for section in page.sections:
        if section.name in ANSWERED_SECTIONS and section.answer:
            parts += ["", text(section.question, "bold"), *map(text, section.answer)]
        elif section.name == "headlines" and section.table is not None:
            parts += _side_by_side(section.table)
    return parts + [text(notice, "yellow") for notice in page.notices]
