"""A verdict for people: in the terminal, and as Markdown for a job's summary."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from functools import partial

from warpmeter.reports.format import counted, markdown_text, printable
from warpmeter.reports.gate.judge import NO_MATCH, VERDICTS, Finding, Outcome

COLUMNS = ("benchmark", "verdict", "change", "detectable", "likely cause and notes")
MOST_ROWS = 40
WIDTH = 80


def headline(outcome: Outcome) -> str:
    """One line of at most 80 columns."""
    failing, others = sum(f.fails for f in outcome.findings), len(outcome.findings) - outcome.judged
    word = f"Gate FAILED by {failing}" if outcome.status == 1 else "Gate passed"
    if outcome.status == 2 or not outcome.judged:
        word = "Gate UNDECIDED" if any(f.trend for f in outcome.findings) else "NOTHING WAS COMPARED"
    return f"{word}: {counted(outcome.judged, 'benchmark')} judged, {others} not judged."


def paragraphs(outcome: Outcome) -> list[str]:
    counts = Counter(finding.verdict for finding in outcome.findings)
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict])
    said = [
        headline(outcome),
        outcome.obstacle and f"The cause: {outcome.obstacle}.",
        tally and f"Verdicts: {tally}.",
    ]
    if any(finding.fails and not finding.benchmark.failed for finding in outcome.findings) or (
        outcome.obstacle == NO_MATCH
    ):
        said.append("If that is intended: warpmeter accept RUN --history DIR [--only PATTERN]")
    return [*filter(None, said), *outcome.notes]


def cells(finding: Finding) -> tuple[str, str, str, str, str]:
    """A finding under `COLUMNS`."""
    info = finding.as_json()
    verdict, change, detectable = finding.verdict, "", ""
    if verdict in ("regressed", "missing") and not finding.gates:
        verdict += " (reported only)"
    if finding.trend:
        change = f"{info['change']:+.1%} {'cycles' if info['per_cycle'] else 'time'}"
        detectable = f"{info['detectable']:.1%}"
    return (
        finding.benchmark.id,
        verdict,
        change,
        detectable,
        "; ".join(filter(None, [info["cause"], finding.note])),
    )


def notable(outcome: Outcome) -> list[Finding]:
    return [finding for finding in outcome.findings if finding.verdict not in ("unchanged", "new")]


def _rest(findings: Sequence[Finding]) -> list[str]:
    left = len(findings) - MOST_ROWS
    return [f"And {left} more: the JSON has them all."] if left > 0 else []


def terminal(outcome: Outcome) -> str:
    wrap = partial(textwrap.fill, width=WIDTH, break_long_words=False, break_on_hyphens=False)
    lines, findings = [wrap(printable(text)) for text in paragraphs(outcome)], notable(outcome)
    for finding in findings[:MOST_ROWS]:
        name, verdict, change, detectable, why = map(printable, cells(finding))
        size = f"{change}, where {detectable} is detectable; " if change else ""
        lines += [f"{verdict}: {name}", textwrap.indent(textwrap.fill(size + why, WIDTH - 4), "    ")]
    return "\n".join([*lines, *_rest(findings)])


def _table(findings: Sequence[Finding]) -> str:
    rows = [COLUMNS, ["---"] * len(COLUMNS), *(map(markdown_text, cells(finding)) for finding in findings)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def markdown(outcome: Outcome) -> str:
    first, *others = map(markdown_text, paragraphs(outcome))
    blocks = ["## Regression gate", f"**{first}**", *others]
    if findings := notable(outcome):
        blocks += [_table(findings[:MOST_ROWS]), *_rest(findings)]
    if steady := [f for f in outcome.findings if f.verdict == "unchanged" and f.gates]:
        summary = "<details><summary>Unchanged, with the smallest change that would have shown</summary>"
        blocks += [summary, _table(steady[:MOST_ROWS]), *_rest(steady), "</details>"]
    return "\n\n".join(blocks) + "\n"
