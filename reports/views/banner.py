"""What a run's report opens with: the worst of its news."""

from typing import NamedTuple

from warpmeter.record.gate_section import GateSection
from warpmeter.reports.analysis import Analysis
from warpmeter.reports.format import counted
from warpmeter.reports.views import verdict

WORST_TONE_FIRST = ("bad", "open", "good")


class Banner(NamedTuple):
    tone: str  # a `Page.tone`
    sentences: list[str]  # the first is in bold


def banner(analysis: Analysis, gate: GateSection | None) -> Banner:
    """The gate's verdict, the machine's health and the run's failures, the worst first, in its tone."""
    news = []
    if gate and gate.answer:
        news.append(Banner(gate.tone, [gate.answer[0]]))
    if health := verdict.health(analysis):
        news.append(Banner(verdict.tone(analysis), health))
    run = analysis.run
    if failed := [result for result in run.results if result.fails]:
        # With --expect, only the verdict says whether a failure counts.
        tone = "open" if run.expect else "bad"
        news.append(Banner(tone, [f"{counted(len(failed), 'benchmark')} failed."]))
    if not run.complete and all(each.tone == "good" for each in news):  # a notice says so in any case
        news.append(Banner("open", ["The run ended early."]))
    if not news:
        return Banner("", [])
    news.sort(key=lambda each: WORST_TONE_FIRST.index(each.tone))
    return Banner(news[0].tone, [sentence for each in news for sentence in each.sentences])
