"""A page as `report.md`, the Markdown of a job's summary.

It has the verdict, the lead, every notice, and the sections that are marked `in_markdown`. The views decide
what belongs in it. Nothing here depends on how long the result is.
"""

from warpmeter.reports.format import HOW_TO_BISECT, counted, markdown_text, printable
from warpmeter.reports.render.document import Page, Section
from warpmeter.reports.render.tables import markdown_table

Paragraph = list[str]  # its lines


def _opening(page: Page) -> list[Paragraph]:
    paragraphs = [[f"# {markdown_text(page.title)}"], [markdown_text(page.subtitle.replace(" | ", "; "))]]
    if page.verdict:
        answer, *reasons = map(markdown_text, page.verdict)
        paragraphs.append([f"**{answer}**", *reasons])
    paragraphs.append([markdown_text(line) for line in page.lead])
    paragraphs.append([f"> {markdown_text(notice)}" for notice in page.notices])
    return paragraphs


def _answer(section: Section) -> Paragraph:
    """The question in bold, with one answer on the same line or several as a list."""
    question = f"**{markdown_text(section.question)}**"
    answers = [markdown_text(answer) for answer in section.answer]
    if len(answers) > 1:
        return [question, *(f"- {answer}" for answer in answers)]
    return [" ".join([question, *answers])]


def _table(section: Section) -> list[Paragraph]:
    """The first `open_rows` rows of the table, how many others there are, and the section's note."""
    if section.table is None:
        return []
    rows = section.table.head(section.open_rows).to_numpy().tolist()
    if not rows:
        return []
    paragraphs = [markdown_table(list(section.table.columns), rows)]
    left_out = len(section.table) - len(rows)
    if left_out:
        paragraphs.append([f"report.html has {counted(left_out, 'more row')}."])
    if section.note:
        paragraphs.append([markdown_text(section.note)])
    return paragraphs


def _bisect_commands(section: Section) -> list[Paragraph]:
    if not section.bisect_commands:
        return []
    return [[HOW_TO_BISECT], [f"    {printable(command)}" for command in section.bisect_commands]]


def _ending(page: Page) -> list[Paragraph]:
    pointer = "report.html has the rest, with the plots."
    if not page.command:
        return [[pointer]]
    return [[f"{pointer} To reproduce it:"], [f"    {printable(page.command)}"]]


def markdown(page: Page) -> str:
    """The text of `report.md`."""
    paragraphs = _opening(page)
    for section in (*page.glance, *page.sections):
        table = _table(section)
        if section.in_markdown and (section.answer or table):
            paragraphs += [_answer(section), *_bisect_commands(section), *table]
    paragraphs += _ending(page)
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"
