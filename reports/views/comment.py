"""A gate's verdict as Markdown, for a pull request's comment or a job's summary."""

import re
from collections.abc import Sequence

from warpmeter.reports.compare.finding import Finding, Outcome
from warpmeter.reports.format import HOW_TO_BISECT, markdown_text, printable
from warpmeter.reports.render.tables import markdown_table
from warpmeter.reports.views import findings as view

OPEN_ROWS = 12  # the others are folded
OPEN_NOTES = 6
MOST_NOTES = 12
# With the limits on rows and notes, these keep a comment under GitHub's 65,536 characters.
MOST_CELL_CHARACTERS = 160
MOST_NOTE_CHARACTERS = 600
MOST_COMMAND_CHARACTERS = 1000


def _text(text: str, most_characters: int = MOST_NOTE_CHARACTERS) -> str:
    """Shorten and escape anyone's text, so that GitHub shows it as it is."""
    if len(text) > most_characters:
        kept = most_characters // 2 - 2
        text = f"{text[:kept]}...{text[-kept:]}"
    # GitHub links a mention or an issue's number even after a backslash, but not across a word joiner.
    return re.sub(r"(\\[@#]|GH-)(?=\w)", "\\1\u2060", markdown_text(text), flags=re.IGNORECASE)


def _cell(column: str, text: str) -> str:
    """Escape the cells that hold a user's text. Ours are figures, which read better as they are."""
    return _text(text, MOST_CELL_CHARACTERS) if column in ("benchmark", "kernel", "notes") else text


def _table(findings: Sequence[Finding]) -> list[str]:
    if not findings:
        return []
    columns, rows = view.table(findings[: view.MOST_ROWS])
    lines = markdown_table(columns, [list(map(_cell, columns, row)) for row in rows], escape=str)
    return ["\n".join(lines), view.left_out(findings)]


def _folded(summary: str, blocks: Sequence[str]) -> list[str]:
    if not blocks:
        return []
    return [f"<details><summary>{summary}</summary>", *blocks, "</details>"]


def _machine_code(kernels: Sequence[Finding] | None) -> list[str]:
    if kernels is None:
        return []
    return [view.about_machine_code(kernels), *_table(kernels[: view.MOST_KERNELS_BESIDE])]


def _bisect_commands(commands: Sequence[str]) -> list[str]:
    """The commands as a block of code, in which nothing is markup."""
    lines = [f"    {printable(command)}" for command in commands if len(command) <= MOST_COMMAND_CHARACTERS]
    return [HOW_TO_BISECT, "\n".join(lines)] if lines else []


def markdown(outcome: Outcome) -> str:
    """The verdict and the news on one screen, with everything else folded."""
    news = [finding for finding in outcome.findings if view.is_news(finding)]
    others = [
        finding for finding in outcome.findings if view.is_listed(finding) and not view.is_news(finding)
    ]
    how_to_waive = [view.HOW_TO_WAIVE, *outcome.waiver_lines] if outcome.waiver_lines else []
    notes = [_text(note) for note in (*how_to_waive, *outcome.notes)]
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES:] = [f"And {len(notes) - MOST_NOTES:,} more: the job's log has them all."]
    blocks = [
        f"**{_text(view.first_line(outcome))}**",
        _text(view.second_line(outcome)),
        *_table(news[:OPEN_ROWS]),
        *_folded(f"{len(news) - OPEN_ROWS:,} more", _table(news[OPEN_ROWS:])),
        *_folded(view.tally(others), _table(others)),
        *_machine_code(outcome.changed_kernels),
        *notes[:OPEN_NOTES],
        *_bisect_commands(outcome.bisect_commands),
        *_folded("More notes", notes[OPEN_NOTES:]),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
