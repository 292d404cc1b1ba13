"""Judging functions that one process sampled in turn, as `warpmeter.compare` does.

The samples of one round met the same noise, so the evidence is the ratio within each round.
"""

import math
import statistics
from collections.abc import Sequence

from warpmeter.reports.compare.change import Change
from warpmeter.reports.compare.finding import Finding, finding_of
from warpmeter.reports.format import Estimate
from warpmeter.stats import median_interval

THRESHOLD = 1.01  # the interval at which sampling stops is as wide


def speedups(baseline_s: Sequence[float], times_s: Sequence[float]) -> list[float]:
    """How many times as fast as the baseline a function was in each round."""
    pairs = zip(baseline_s, times_s, strict=True)
    return [before_s / now_s if now_s else math.inf for before_s, now_s in pairs]


def judge_function(name: str, baseline_s: Sequence[float], times_s: Sequence[float]) -> Finding:
    """Compare a function with the baseline, from the seconds of a call of each in every round."""
    speedup = Estimate(*median_interval(speedups(baseline_s, times_s)))
    change = Change(ratio=Estimate(1, 1, 1) / speedup, threshold=THRESHOLD, margin=1)
    before_ns = statistics.median(baseline_s) * 1e9
    return finding_of(name, change, before=before_ns, after=statistics.median(times_s) * 1e9, unit="ns")
