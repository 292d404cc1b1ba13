"""Findings in words and as a table: the one view of every judge."""

import math
import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from warpmeter.record.model import Commit
from warpmeter.reports.compare.change import Change, Direction
from warpmeter.reports.compare.finding import AT_FAULT, Finding, Outcome, State, in_verdict_order
from warpmeter.reports.format import (
    HOW_TO_BISECT,
    capitalised,
    commit_text,
    counted,
    listed,
    printable,
    quantity,
)

MOST_ROWS = 40  # of one table; the JSON has them all
MOST_KERNELS_BESIDE = 12  # a measured regression
NOTE_COLUMNS = 80
TABLE_COLUMNS = 1000  # so that no id is broken over lines, where it could not be copied or searched for
HOW_TO_WAIVE = "If that is intended, add to [tool.warpmeter.gate] in pyproject.toml:"

_CLEAR = ("regressed", "improved", Direction.SLOWER, Direction.FASTER)
_IN_DOUBT = ("unclear", "inconclusive")
_VERBS = ("regressed", "failed", "improved", "changed")  # the other verdicts need an "is"
_NOUNS = {"regressed": "regression", "failed": "failure", "removed": "removal", "redefined": "new version"}


class Table(NamedTuple):
    columns: list[str]
    rows: list[list[str]]


def _word(finding: Finding) -> str:
    """A finding's verdict as people read it."""
    return "within the threshold" if finding.is_tolerated else finding.verdict


def _tally_of_waivers(findings: Sequence[Finding]) -> str:
    """Count findings by verdict, as "2 regressions and 1 removal"."""
    counts = Counter(finding.verdict for finding in in_verdict_order(findings))
    return listed(
        [counted(count, _NOUNS.get(word, f"{word} {findings[0].noun}")) for word, count in counts.items()]
    )


def tally(findings: Sequence[Finding]) -> str:
    """Count findings by verdict, as "2 benchmarks regressed and 1 is missing"."""
    counts = Counter(_word(finding) for finding in in_verdict_order(findings))
    parts: list[str] = []
    for verdict, count in counts.items():
        subject = f"{count:,}" if parts else counted(count, findings[0].noun)
        if verdict not in _VERBS:
            subject += " is" if count == 1 else " are"
        parts.append(f"{subject} {verdict}")
    return listed(parts)


def _deciding(outcome: Outcome) -> tuple[str, list[Finding]]:
    """The words that open the verdict, and the findings that it rests on."""
    if outcome.status == 1:
        return "Failed", outcome.with_state(State.FAILED)
    if outcome.status == 2:
        return "Not decided", [] if outcome.obstacle else outcome.with_state(State.UNCHECKED)
    passed = outcome.with_state(State.PASSED)
    in_doubt = [finding for finding in outcome.findings if finding.gates and finding.verdict in _IN_DOUBT]
    if in_doubt:
        return "No clear regression", [*passed, *in_doubt]
    if passed:
        return "Passed", passed
    return "Nothing that can fail the gate was compared", []


def compared_with_base(head: Commit, base_commit: str) -> str:
    """The `Outcome.subject` of a job that sets the working tree against a revision."""
    return f"{commit_text(head.id, head.dirty)} is compared with its base {commit_text(base_commit)}."


def first_line(outcome: Outcome) -> str:
    """The verdict on the whole job, as "Failed: 2 benchmarks regressed." It counts what is waived."""
    words, deciding = _deciding(outcome)
    reason = tally(deciding) or outcome.obstacle
    line = f"{words}: {reason}." if reason else f"{words}."
    waived = outcome.with_state(State.WAIVED)
    own = [finding for finding in waived if finding.is_own_waiver]
    standing = [finding for finding in waived if not finding.is_own_waiver]
    if own:
        line += f" This pull request waives {_tally_of_waivers(own)}."
    if standing:
        line += f" Waived by the settings: {tally(standing)}."
    return line


def second_line(outcome: Outcome) -> str:
    """What was compared with what, and a count of the findings that the first line leaves out."""
    _, deciding = _deciding(outcome)
    counted_ids = {id(finding) for finding in [*deciding, *outcome.with_state(State.WAIVED)]}
    others = [finding for finding in outcome.findings if id(finding) not in counted_ids]
    sentences = [outcome.subject]
    reported = [finding for finding in others if not finding.gates]
    gating = [finding for finding in others if finding.gates]
    if gating:
        sentences.append(f"Besides, {tally(gating)}." if counted_ids else f"{tally(gating)}.")
    if reported:
        sentences.append(f"Of those that cannot fail the gate, {tally(reported)}.")
    if outcome.obstacle and outcome.status == 1:
        sentences.append(f"{capitalised(outcome.obstacle)}.")
    return " ".join(filter(None, sentences))


def tone(outcome: Outcome) -> Literal["good", "open", "bad"]:
    """The tone of a page's banner. It is good only for a pass with nothing regressed or in doubt."""
    if outcome.status == 1:
        return "bad"
    words, _ = _deciding(outcome)
    has_bad_news = any(finding.verdict in ("regressed", "missing") for finding in outcome.findings)
    return "good" if words == "Passed" and not has_bad_news else "open"


def per_cycle(change: object) -> str:
    return f"{change} per cycle"


def change_in_words(finding: Finding) -> str:
    """A clear change as "35% slower", and anything else as its verdict."""
    if not finding.change or finding.verdict not in _CLEAR:
        return _word(finding)
    if finding.change.per_cycle:
        return per_cycle(finding.change)
    return str(finding.change)


def _signed_percent(ratio: float) -> str:
    return f"{ratio - 1:+.1%}" if ratio < 10_000 else "any amount"


def _interval(change: Change) -> str:
    """The change in time as "+33.1% to +36.0%", or as one figure where it has no interval."""
    low = change.ratio.low
    high = change.ratio.high
    if low == high or math.isnan(low):
        return _signed_percent(change.ratio.value)
    if change.direction is Direction.SLOWER and change.ratio.value < 2:
        rounded = 1 + float(f"{change.ratio.value - 1:.2g}")  # as `change_in_words` shows it
        low = min(low, rounded)
        high = max(high, rounded)
    return f"{_signed_percent(low)} to {_signed_percent(high)}"


def waiver_note(finding: Finding) -> str:
    """Say why a finding that would otherwise fail does not."""
    if finding.state is State.WAIVED:
        return "waived"
    if finding.verdict in ("regressed", "missing") and not finding.gates:
        return "reported only"
    return ""


def _notes(finding: Finding) -> str:
    return "; ".join(filter(None, [finding.cause, finding.note, waiver_note(finding)]))


def _cells(finding: Finding) -> dict[str, str]:
    if finding.cells:
        notes = "; ".join(filter(None, [finding.cause, waiver_note(finding)]))
        return {finding.noun: finding.name, **finding.cells, "verdict": finding.verdict, "notes": notes}
    values = [quantity(value, finding.unit) for value in (finding.before, finding.after) if value]
    return {
        "benchmark": finding.name,
        "before -> after": " -> ".join(values),
        "change": change_in_words(finding),
        "interval": _interval(finding.change) if finding.change else "",
        "threshold": f"{finding.change.threshold - 1:.1%}" if finding.change else "",
        "notes": _notes(finding),
    }


def table(findings: Sequence[Finding]) -> Table:
    """A row for each finding, without the columns that are empty."""
    rows = [_cells(finding) for finding in findings]
    columns = [name for name in rows[0] if any(row[name] for row in rows)] if rows else []
    return Table(columns, [[row[name] for name in columns] for row in rows])


def in_one_line(finding: Finding) -> str:
    """A finding's row of the table as text, without its name."""
    if finding.cells:
        return "; ".join(filter(None, [finding.verdict, finding.note, waiver_note(finding)]))
    cells = _cells(finding)
    parts = [cells["change"], cells["before -> after"]]
    parts += [f"{name} {cells[name]}" for name in ("interval", "threshold") if cells[name]]
    return "; ".join(filter(None, [*parts, cells["notes"]]))


def is_news(finding: Finding) -> bool:
    """Whether a reader should see it without asking."""
    return finding.is_tolerated or finding.verdict not in ("unchanged", "identical", "new")


def is_listed(finding: Finding) -> bool:
    """Whether it gets a row at all. Identical kernels are only counted."""
    return finding.verdict != "identical"


def about_machine_code(kernels: Sequence[Finding]) -> str:
    """The sentence that goes before `Outcome.changed_kernels`."""
    if not kernels:
        return "The machine code of every kernel that we found is identical on both sides."
    return (
        f"In the machine code, {tally(kernels)}. That may explain the timings, but it does not "
        "affect the verdict."
    )


def left_out(findings: Sequence[Finding]) -> str:
    """Say how many findings a table of `MOST_ROWS` has no room for. Empty if it has room for all."""
    if len(findings) <= MOST_ROWS:
        return ""
    return f"And {len(findings) - MOST_ROWS:,} more: the JSON has them all."


def _wrapped(text: str) -> str:
    return textwrap.fill(printable(text), NOTE_COLUMNS, break_long_words=False, break_on_hyphens=False)


def plain_table(findings: Sequence[Finding]) -> str:
    """The table of some findings, for the terminal. It is empty if there are none."""
    from warpmeter.reports.render.tables import terminal_table  # `bench` has no need of rich
    from warpmeter.reports.render.terminal import plain

    return plain([terminal_table(*table(findings))], TABLE_COLUMNS) if findings else ""


def terminal(outcome: Outcome) -> str:
    """A gate's verdict for the terminal. Of a large job, it shows all that is at fault, and other news."""
    shown = list(filter(is_listed, outcome.findings))
    others: list[Finding] = []
    if len(shown) > MOST_ROWS:
        shown = [finding for finding in shown if finding.state in AT_FAULT]
        others = [each for each in outcome.findings if is_news(each) and each.state not in AT_FAULT]
        shown += others[:MOST_ROWS]
    blocks = [f"{printable(first_line(outcome))}\n{_wrapped(second_line(outcome))}".rstrip()]
    blocks.append(plain_table(shown))
    blocks.append(left_out(others))
    if outcome.changed_kernels is not None:
        kernels = outcome.changed_kernels
        blocks += [_wrapped(about_machine_code(kernels)), plain_table(kernels[:MOST_KERNELS_BESIDE])]
    blocks.append("\n".join(_wrapped(note) for note in outcome.notes))
    if outcome.bisect_commands:  # these and the waivers are not wrapped, so that they can be copied
        blocks.append("\n".join([HOW_TO_BISECT, *map(printable, outcome.bisect_commands)]))
    if outcome.waiver_lines:
        blocks.append("\n".join([HOW_TO_WAIVE, *map(printable, outcome.waiver_lines)]))
    return "\n\n".join(filter(None, blocks))
