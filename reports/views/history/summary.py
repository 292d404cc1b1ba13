"""What the terminal says of a history."""

from warpmeter.reports.render.document import Page
from warpmeter.reports.render.terminal import Parts, text


def history_summary(page: Page) -> Parts:
    """The verdict, the sections' answers and every notice."""
    parts: Parts = [text(page.subtitle), "", text(page.verdict[0], "bold"), *map(text, page.verdict[1:])]
    for section in page.sections:
        if section.answer:
            parts += ["", *map(text, section.answer)]
    if page.notices:
        parts += ["", *(text(notice, "yellow") for notice in page.notices)]
    return parts
