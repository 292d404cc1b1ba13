"""What the terminal says of one run."""

from warpmeter.record.gate_section import GateSection
from warpmeter.reports.analysis import Analysis
from warpmeter.reports.analysis.rows import Rows
from warpmeter.reports.format import counted
from warpmeter.reports.render.document import sentences
from warpmeter.reports.render.terminal import Parts, table_of, text
from warpmeter.reports.views import energy, headlines, verdict
from warpmeter.reports.views.banner import Banner, banner
from warpmeter.reports.views.cores import cores_in_words
from warpmeter.reports.views.families import questions
from warpmeter.reports.views.families._generic import in_words
from warpmeter.reports.views.gap import gaps_in_words
from warpmeter.reports.views.importance import families_in_words

TONE_COLOURS = {"good": "green", "bad": "red"}


def _headline_tables(analysis: Analysis) -> Parts:
    """The headline table of each model of GPU, or of the CPU, with its footnote.

    Several identical GPUs get the range of their results, in place of one GPU's.
    """
    tables = headlines.tables(analysis) | headlines.spread_tables(analysis)
    parts: Parts = []
    for table in tables.values():
        if headlines.REFERENCE in table and "GPU/CPU" in table:
            # The terminal is too narrow for every column, and the ratio says enough of the CPU.
            table = table.drop(columns="CPU")
        parts += table_of(table)
        if footnote := headlines.footnote(table):
            parts.append(text(footnote))
    return parts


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
    return lines or ["", *(in_words(device) for device in family.one_of_each_model().devices())]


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


def _verdict(analysis: Analysis, news: Banner) -> Parts:
    """The verdict in one line, and then every fault, or else the first warnings."""
    faults = verdict.faults(analysis)
    if not verdict.is_judged(analysis):
        return [text(fault) for fault in faults]
    tone = verdict.tone(analysis)
    colour = TONE_COLOURS.get(tone, "") if tone == news.tone else ""
    reasons = faults or verdict.first_warnings(analysis)
    return [text(f"Verdict: {analysis.verdict.summary}", colour), *map(text, reasons)]


def summary(analysis: Analysis, gate: GateSection | None = None) -> Parts:
    """One run: its title, any bad news, the lead, the tables, the answers, the verdict and every notice."""
    run = analysis.run
    parts: Parts = [text(headlines.title(run), "bold"), text(headlines.subtitle(run), "dim")]
    news = banner(analysis, gate)
    if news.tone == "bad" or (gate and gate.tone != "good"):
        parts.append(text(news.sentences[0], f"bold {TONE_COLOURS.get(news.tone, 'yellow')}"))
    parts += [text(paragraph) for paragraph in (*headlines.lead(analysis), *gaps_in_words(analysis))]
    parts += _headline_tables(analysis)
    parts += _own_table(analysis)
    parts += _answers(analysis)
    ending = _verdict(analysis, news)
    ending += [text(notice.text, "yellow") for notice in analysis.notices]
    if ending:
        parts += ["", *ending]
    return parts
