"""A page as the Markdown of a job's summary: its answers and open tables, as far as they fit."""

import pandas as pd

from warpmeter.reports.format import markdown_text, printable
from warpmeter.reports.render.document import Page, Section
from warpmeter.reports.render.tables import markdown_table

MOST_LINES = 60
FEWEST_ROWS = 3  # of a table that is cut


def _paragraph(*lines: str) -> list[str]:
    return ["", *lines] if lines else []


def _table(frame: pd.DataFrame, room: int) -> list[str]:
    head, rule, *body = markdown_table(list(frame.columns), frame.to_numpy().tolist())
    if (kept := room - 3) < len(body):
        body[max(kept - 1, 0) :] = [f"| and {len(body) - kept + 1} more |"]
    return _paragraph(head, rule, *body) if len(body) == len(frame) <= kept or kept > FEWEST_ROWS else []


def _section(section: Section, room: int) -> list[str]:
    question, answer = f"**{markdown_text(section.question)}**", list(map(markdown_text, section.answer))
    lines = [" ".join([question, *answer])] if len(answer) < 2 else [question, *(f"- {a}" for a in answer)]
    lines = _paragraph(*lines)
    if len(lines) > room:
        return [*lines[: room - 1], f"- and {len(lines) - room + 1} more"] if room > 3 else []
    if section.table is None or not section.is_open:
        return lines
    note = _paragraph(*filter(None, [markdown_text(section.note)]))
    table = _table(section.table, room - len(lines) - len(note))
    return lines + table + note if table else lines * bool(answer)


def markdown(page: Page) -> str:
    """Earlier sections come first, so a page puts its faults before its figures."""
    lines = [f"# {markdown_text(page.title)}", *_paragraph(markdown_text(page.subtitle.replace(" | ", "; ")))]
    if page.verdict:
        lines += _paragraph(f"**{markdown_text(page.verdict[0])}**", *map(markdown_text, page.verdict[1:]))
    lines += _paragraph(*map(markdown_text, page.lead[:8]))
    lines += _paragraph(*(f"> {markdown_text(notice)}" for notice in page.notices[:12]))
    ending = ["", "report.html has the rest, with the plots." + " To reproduce it:" * bool(page.command)]
    ending += _paragraph(f"    {printable(page.command)}") * bool(page.command)
    for section in (*page.glance, *page.sections):
        lines += _section(section, MOST_LINES - len(lines) - len(ending)) * section.in_markdown
    return "\n".join([*lines, *ending, ""])
