"""A gate's verdict as a pull request comment of one screen, and the same for the terminal."""

import math
import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from warpmeter.reports.format import markdown_text, number, percent, printable, quantity

SHOWN_ROWS, FOLDED_ROWS = 12, 40
MOST_CHARACTERS = 160  # in a cell. With the limits on rows, that keeps under GitHub's 65,536 for a comment
MOST_NOTES = 6
WIDTH = 100


class Row(NamedTuple):
    benchmark: str
    times: str  # as "20.1 ms -> 27.1 ms"
    change: str
    notes: str


class Comment(NamedTuple):
    verdict: str
    commits: str
    rows: Sequence[Row]  # the worst first
    unchanged: Sequence[Row]
    notes: Sequence[str]


def duration(seconds: float) -> str:
    return quantity(seconds * 1e9, "ns")


def change_in_words(log_ratio: float) -> str:
    """A change in time, as "35% slower" or "2.5x faster"."""
    ratio, way = math.exp(min(abs(log_ratio), 700)), "slower" if log_ratio > 0 else "faster"
    if ratio >= 2:
        return f"{number(float(f'{ratio:.2g}'))}x {way}"
    return f"{percent(float(f'{ratio - 1:.2g}'))} {way}" if ratio >= 1.0005 else "the same"


def _short(text: str, most: int = MOST_CHARACTERS) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 2]}...{text[-most // 2 + 2 :]}"


def _text(text: str) -> str:
    """GitHub links a mention or an issue's number even after a backslash, but not across a word joiner."""
    return re.sub(r"(\\[@#]|GH-)(?=\w)", "\\1\u2060", markdown_text(text), flags=re.IGNORECASE)


def _table(rows: Sequence[Row]) -> list[str]:
    lines = ["| benchmark | before -> after | change | notes |", "| --- | --- | --- | --- |"]
    for name, times, change, notes in rows[:FOLDED_ROWS]:
        lines.append(f"| {_text(_short(name))} | {times} | {change} | {_text(_short(notes))} |")
    rest = [f"And {len(rows) - FOLDED_ROWS} more: the JSON has them all."] * (len(rows) > FOLDED_ROWS)
    return ["\n".join(lines), *rest] if rows else []


def _folded(summary: str, blocks: Sequence[str]) -> list[str]:
    return [f"<details><summary>{summary}</summary>", *blocks, "</details>"] if blocks else []


def markdown(comment: Comment) -> str:
    rest, notes = comment.rows[SHOWN_ROWS:], [_text(_short(note, 600)) for note in comment.notes]
    blocks = [
        f"**{_text(_short(comment.verdict, 600))}**",
        _text(comment.commits),
        *_table(comment.rows[:SHOWN_ROWS]),
        *_folded(f"{len(rest)} more", _table(rest)),
        *_folded(f"{len(comment.unchanged)} unchanged", _table(comment.unchanged)),
        *notes[:MOST_NOTES],
        *_folded("More notes", notes[MOST_NOTES:][:MOST_NOTES]),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def terminal(comment: Comment) -> str:
    rows = [Row(*map(printable, row)) for row in (*comment.rows, *comment.unchanged)]
    widths = [max((len(row[column]) for row in rows), default=0) for column in range(3)]
    table = ["  ".join([*map(str.ljust, row, widths), row.notes]).rstrip() for row in rows]
    notes = [textwrap.fill(printable(note), WIDTH) for note in comment.notes]
    blocks = [[printable(comment.verdict), printable(comment.commits)], table, notes]
    return "\n\n".join("\n".join(block) for block in blocks if block)
