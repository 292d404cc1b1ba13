"""Which families a run's summaries answer in words. The terminal and `report.md` make the same choice."""

from warpmeter.reports.analysis import Analysis
from warpmeter.reports.views.families import in_order


def has_headline_table(analysis: Analysis) -> bool:
    """Whether any result has a label, which gives it a row in the headline table."""
    return any(row.result.label for row in analysis.judged)


def families_in_words(analysis: Analysis) -> list[str]:
    """The names of the families that a summary answers in words, the most important first.

    Beside a headline table, that is only a sustained load, which no table shows. Without one, as after
    `--only sync`, it is every family. A user's own benchmarks have a table of their own.
    """
    rows = analysis.rows.where(own=False)
    if has_headline_table(analysis):
        rows = rows.keep(lambda row: "trace" in row.result.evidence)
    return in_order({row.result.family for row in rows})
