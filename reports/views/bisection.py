"""What `warpmeter bisect` prints."""

import json

from warpmeter.reports.compare.bisection import Bisection
from warpmeter.reports.compare.finding import as_share
from warpmeter.reports.format import capitalised, commit_text, printable
from warpmeter.reports.views import findings as view

MOST_SKIPPED = 5  # whose reason is printed


def as_json(found: Bisection) -> str:
    change = found.findings[0].change if found.findings else None
    answer = {
        "first_bad": found.first_bad,
        "last_good": found.range[0] if found.range else None,
        "range": found.range,
        "change": as_share(change.ratio.value) if change else None,
        "reason": found.obstacle or None,
        "skipped": list(found.skipped),
        "benchmarks": [finding.as_json() for finding in found.findings],
    }
    return json.dumps(answer, indent=1)


def _opening(found: Bisection, subject: str) -> list[str]:
    if not found.range:
        return [f"No answer: {found.obstacle}."]
    good, bad = found.range
    if found.obstacle:
        return [
            f"No single commit was found: {found.obstacle}.",
            f"The range is {good}..{bad}",
            "The table has the change between --good and --bad.",
        ]
    worst = found.findings[0]
    return [
        f"The first slow commit is {bad}: {subject}",
        f"It makes {worst.name} {view.change_in_words(worst)} than its parent {commit_text(good)}.",
    ]


def terminal(found: Bisection, subject: str) -> str:
    """The answer, its table and the notes. `subject` is the first line of the commit's message."""
    skipped = [f"Passed over {commit_text(commit)}: {why}" for commit, why in found.skipped.items()]
    if len(skipped) > MOST_SKIPPED:
        skipped[MOST_SKIPPED:] = [f"Passed over {len(skipped) - MOST_SKIPPED} more."]
    blocks = [
        "\n".join(map(printable, _opening(found, subject))),
        view.plain_table(found.findings[: view.MOST_ROWS]),
        "\n".join(printable(capitalised(note)) for note in (*found.notes, *skipped)),
    ]
    return "\n\n".join(filter(None, blocks))
