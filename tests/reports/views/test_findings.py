"""What the gates print of a large job."""

from warpmeter.reports.compare.finding import Finding, Outcome, State
from warpmeter.reports.views import comment, findings


def many(count, verdict, state):
    names = [f"{verdict}-{number}." for number in range(count)]
    return [Finding(id=name, name=name, verdict=verdict, state=state) for name in names]


def test_the_terminal_has_all_that_is_at_fault_and_counts_the_other_news_that_it_leaves_out():
    at_fault = [*many(50, "missing", State.FAILED), *many(50, "unjudged", State.UNCHECKED)]
    others = [*many(findings.MOST_ROWS + 7, "improved", State.PASSED), *many(50, "unchanged", State.PASSED)]
    text = findings.terminal(Outcome(findings=[*at_fault, *others]))
    assert all(finding.name in text for finding in at_fault)
    assert "And 7 more" in text
    assert "unchanged-" not in text


def test_the_comment_counts_the_notes_that_it_leaves_out():
    notes = [f"Note {number}." for number in range(comment.MOST_NOTES + 3)]
    assert "And 3 more" in comment.markdown(Outcome(findings=[], notes=notes))
