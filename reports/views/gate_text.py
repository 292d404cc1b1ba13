"""A verdict for people: in the terminal, and as Markdown for a job's summary."""

import math
import textwrap
from collections import Counter
from collections.abc import Sequence
from functools import partial

from warpmeter.record import RATES
from warpmeter.reports.format import counted, printable, quantity
from warpmeter.reports.gate.judge import NO_MATCH, VERDICTS, Finding, Outcome
from warpmeter.reports.gate.snapshot import Benchmark
from warpmeter.reports.gate.trend import CYCLES
from warpmeter.reports.views import gate_comment as comment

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


def _row(finding: Finding) -> comment.Row:
    benchmark, trend = finding.benchmark, finding.trend
    _, verdict, _, detectable, why = cells(finding)
    if not trend:
        return comment.Row(benchmark.id, "", verdict, why)
    before, now = (_value(benchmark, trend.cost, trend.baseline.level + shift) for shift in (0, trend.change))
    notes = [verdict * (verdict not in ("regressed", "improved", "unchanged")), why]
    notes.append(f"{detectable} is detectable" * (finding.verdict != "regressed"))
    change = comment.change_in_words(trend.change) + " per cycle" * (trend.cost == CYCLES)
    return comment.Row(benchmark.id, f"{before} -> {now}", change, "; ".join(filter(None, notes)))


def _value(benchmark: Benchmark, cost: int, log_cost: float) -> str:
    """A call's time for a user's function, and otherwise the result in its own unit."""
    each, unit = math.exp(min(log_cost, 700)), benchmark.unit
    if cost == CYCLES:
        return quantity(1e9 / each, f"{unit[1:-2]}/cycle") if unit in RATES else quantity(each, "cycles")
    if unit not in RATES:
        return comment.duration(each)
    return (
        comment.duration(each * work / 1e9) if (work := benchmark.work_per_call) else quantity(1 / each, unit)
    )


def _commits(outcome: Outcome) -> str:
    trends = [finding.trend for finding in outcome.findings if finding.trend]
    if not trends or not trends[0].now[0].run.commit:
        return ""
    last = trends[0].usual[-1].run.commit
    return (
        f"{trends[0].now[0].run.commit} against its history"
        + f", whose baseline ends at {last}" * bool(last)
        + "."
    )


def markdown(outcome: Outcome) -> str:
    verdict, *others = paragraphs(outcome)
    shown = [f for f in outcome.findings if f.verdict != "unchanged" and (f.verdict != "new" or f.gates)]
    steady = [f for f in outcome.findings if f.verdict == "unchanged" and f.gates]
    rows, folded = ([*map(_row, findings)] for findings in (shown, steady))
    return comment.markdown(comment.Comment(verdict, _commits(outcome), rows, folded, others))
