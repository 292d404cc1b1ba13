"""The search for the first slow commit along a line of commits, whichever way they are measured."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from warpmeter.errors import InputError
from warpmeter.reports.compare.change import Change
from warpmeter.reports.compare.finding import Finding
from warpmeter.reports.compare.paired.ratio import THRESHOLD_PERCENT

HALF = 1 / 2
EDGE = 1 / 10  # of a slowdown that is spread out, which may lie on each side of the range that is given
MIN_REST = 1 / 5  # of a slowdown, which must lie elsewhere before one commit no longer counts as its cause
ATTEMPTS = 2  # at a commit that explains it

SPREAD = "the slowdown is spread over several commits"
AMONG_SKIPPED = "the slowdown lies among commits that do not build or run"

Findings = Mapping[str, Finding]  # by the benchmark's key on the base
# Compares a base with a head, and raises `InputError` if it cannot. Any thresholds are ratios, by key.
Compare = Callable[[str, str, Mapping[str, float]], Findings]


@dataclass(frozen=True, kw_only=True)
class Bisection:
    """What a search found."""

    range: tuple[str, str] | None = None  # the last commit known to be fast, and the first known to be slow
    findings: Sequence[Finding] = ()  # of the first slow commit against its parent, or else of the two ends
    obstacle: str = ""  # why no one commit is the answer, if so
    skipped: Mapping[str, str] = field(default_factory=dict)  # why each commit could not be measured
    notes: Sequence[str] = ()

    @property
    def first_bad(self) -> str | None:
        return self.range[1] if self.range and not self.obstacle else None


def _change(finding: Finding) -> Change:
    assert finding.change
    return finding.change


def explains(step: Finding, total: Finding) -> bool:
    """Whether one commit's regression is the slowdown between the ends, as far as noise lets us tell."""
    if step.verdict != "regressed":
        return False
    part = _change(step).ratio
    whole = _change(total).ratio
    least_rest = max(whole.value**MIN_REST, 1 + THRESHOLD_PERCENT / 100)
    return part.value > whole.value**HALF and whole.low / part.high < least_rest


class Search:
    """Halves a line of commits, whose last is slower than its first by the `totals`."""

    def __init__(self, line: Sequence[str], totals: Findings, compare: Compare) -> None:
        self._line = line
        self._totals = totals
        self._compare = compare
        self._shares = {0: 0.0, len(line) - 1: 1.0}  # how much of the slowdown each measured commit has
        self._skipped: dict[int, str] = {}

    def _measure(self, at: int, wanted_share: float) -> None:
        """Measure a commit against the first, until it is clear whether it has more than the wanted share."""
        totals = {key: _change(total).ratio.value for key, total in self._totals.items()}
        thresholds = {key: total**wanted_share for key, total in totals.items()}
        try:
            findings = self._compare(self._line[0], self._line[at], thresholds)
        except InputError as error:
            self._skipped[at] = str(error)
            return
        changes = {key: finding.change for key, finding in findings.items() if key in totals}
        shares = [math.log(change.ratio.value, totals[key]) for key, change in changes.items() if change]
        if len(shares) == len(totals) or any(share > wanted_share for share in shares):
            self._shares[at] = max(shares)
            return
        unmeasured = (f"{each.name}: {each.note}" for each in findings.values() if not each.change)
        self._skipped[at] = next(unmeasured, "a benchmark is missing")

    def _narrow(self, share: float) -> tuple[int, int]:
        """Find the first commit with more than this share of the slowdown, and the last measured before."""
        while True:
            slow = min(at for at, own in self._shares.items() if own > share)
            fast = max(at for at in self._shares if at < slow)
            untried = [at for at in range(fast + 1, slow) if at not in self._skipped]
            if not untried:
                return fast, slow
            # That is the middle, unless commits are broken. Those come in a row, so we keep away from them.
            tried = [fast, slow, *(at for at in self._skipped if fast < at < slow)]
            self._measure(max(untried, key=lambda at: min(abs(at - other) for other in tried)), share)

    def _confirmed(self, parent: int, commit: int) -> list[Finding]:
        """Measure a commit against its parent, and give the regressions that explain a slowdown."""
        steps = self._compare(self._line[parent], self._line[commit], {})
        renamed = [total for key, total in self._totals.items() if key not in steps]
        confirmed = []
        for key, step in steps.items():
            totals = [self._totals[key]] if key in self._totals else renamed
            if any(explains(step, total) for total in totals):
                confirmed.append(step)
        return sorted(confirmed, key=lambda step: _change(step).ratio.value, reverse=True)

    def _result(
        self, fast: int, slow: int, confirmed: Sequence[Finding] = (), obstacle: str = ""
    ) -> Bisection:
        return Bisection(
            range=(self._line[fast], self._line[slow]),
            findings=confirmed or list(self._totals.values()),
            obstacle=obstacle,
            skipped={self._line[at]: reason for at, reason in sorted(self._skipped.items())},
        )

    def run(self) -> Bisection:
        for attempt in range(1, ATTEMPTS + 1):
            fast, slow = self._narrow(HALF)
            if slow - fast > 1:
                return self._result(fast, slow, obstacle=AMONG_SKIPPED)
            try:
                confirmed = self._confirmed(fast, slow)
            except InputError as error:
                return self._result(fast, slow, obstacle=f"the commit could not be confirmed: {error}")
            if confirmed:
                return self._result(fast, slow, confirmed)
            if attempt < ATTEMPTS:  # had noise misled the search, it would have been at one of these two
                for at in {fast, slow} - {0, len(self._line) - 1}:
                    del self._shares[at]
        fast, _ = self._narrow(EDGE)
        _, slow = self._narrow(1 - EDGE)
        if slow - fast == 1:
            return self._result(fast, slow, obstacle="the commit is not clearly slower than its parent")
        return self._result(fast, slow, obstacle=SPREAD)
