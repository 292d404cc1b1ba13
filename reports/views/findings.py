"""Findings in words: the one view of every judge."""

from warpmeter.reports.compare.change import Direction
from warpmeter.reports.compare.finding import Finding


def change_in_words(finding: Finding) -> str:
    """A clear change as "35% slower", and anything else as its verdict."""
    if finding.change and finding.change.direction in (Direction.SLOWER, Direction.FASTER):
        return str(finding.change)
    return finding.verdict
