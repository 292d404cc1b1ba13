"""The report of one run, section by section.

`report.md` gets the first screen, the headline tables, every fault, the table of GPUs, what failed or was
skipped, and the families that `families_in_words` names.
"""

from collections.abc import Sequence
from dataclasses import replace

from warpmeter.record.gate_section import GateSection
from warpmeter.reports.analysis import Analysis
from warpmeter.reports.render.document import Page, Section
from warpmeter.reports.views import appendix, energy, headlines, overview, verdict
from warpmeter.reports.views.banner import banner
from warpmeter.reports.views.families import family_sections, in_order
from warpmeter.reports.views.glossary import with_glossary
from warpmeter.reports.views.history import gate_section
from warpmeter.reports.views.importance import families_in_words, has_headline_table

# How much of a family's table is open where a summary answers several families. It holds the copies between
# 8 GPUs, one way and both ways.
OPEN_ROWS_AMONG_FAMILIES = 16


def _html_only(sections: Sequence[Section]) -> list[Section]:
    return [replace(section, in_markdown=False) for section in sections]


def _family_sections(analysis: Analysis) -> list[Section]:
    """Every family's sections. `report.md` gets all of a lone family, or the first of each of several."""
    in_words = families_in_words(analysis)
    families = analysis.rows.groups(lambda row: row.result.family)
    sections = []
    for name in in_order(set(families)):
        answers = family_sections(families[name])
        if name not in in_words or not answers:
            sections += _html_only(answers)
        elif len(in_words) == 1:
            sections += answers
        else:
            first, *others = answers
            sections.append(replace(first, open_rows=min(first.open_rows, OPEN_ROWS_AMONG_FAMILIES)))
            sections += _html_only(others)
    return sections


def run_page(analysis: Analysis, gate: GateSection | None = None) -> Page:
    """The page of one run. Any gate's section comes straight after the first screen."""
    run = analysis.run
    first_screen = overview.glance(analysis)
    tables = overview.headline_sections(analysis)
    if len(first_screen) < 2:  # then it has room for the tables
        first_screen = tables + first_screen
        tables = []
    energy_sections = energy.energy_section(analysis)
    if has_headline_table(analysis):
        energy_sections = _html_only(energy_sections)
    news = banner(analysis, gate)
    gate_sections = [gate_section.section(gate)] if gate else []
    page = Page(
        title=headlines.title(run),
        subtitle=headlines.subtitle(run),
        lead=headlines.lead(analysis),
        verdict=news.sentences,
        tone=news.tone,
        notices=[notice.text for notice in analysis.notices],
        glance=first_screen,
        sections=[
            *gate_sections,
            *tables,
            *verdict.verdict_section(analysis),
            *verdict.every_gpu(analysis),
            *energy_sections,
            *_family_sections(analysis),
            appendix.skipped_and_flagged(run, analysis.measured),
            appendix.audit(analysis.judged),
            appendix.setup(run),
        ],
        command=run.command,
    )
    return with_glossary(page)
