"""Judging one result against the same result of another run.

An interval covers the noise inside one run. Runs differ by far more than that, and one run of each cannot
show by how much, so a difference must also clear an allowance for it.
"""

import math

from warpmeter.record import Result
from warpmeter.reports.compare.change import Change, cost_of
from warpmeter.reports.compare.finding import Finding, State, finding_of
from warpmeter.reports.format import Estimate

FEWEST_SAMPLES = 6  # fewer give no 95% interval
INVALID = "invalid"
DEFINED_DIFFERENTLY = "defined differently"


def allowance(result: Result) -> float:
    """The share by which two runs of one machine may differ with nothing changed."""
    if result.timer == "host" or result.bound.name == "launch":
        return 0.2
    if result.device == "cpu" or result.bound.name == "host_link":
        return 0.1
    return 0.02


def not_compared(name: str, why: str) -> Finding:
    """The finding of a benchmark that has no change to show. `why` is its verdict."""
    return Finding(id=name, name=name, verdict=why, state=State.UNCHECKED)


def _is_valid(result: Result) -> bool:
    return "invalid" not in result.flags and 0 < cost_of(result).value < math.inf


def _measure_the_same(result: Result, baseline: Result) -> bool:
    """Whether the values of two results mean the same thing. A burst marks a rate at the power limit."""
    if result.unit != baseline.unit:
        return False
    if result.own and (result.method, result.timer) != (baseline.method, baseline.timer):
        return False
    if ("burst" in result.evidence) != ("burst" in baseline.evidence):
        return False
    # Two benchmarks may compete for one headline, and each counts its own versions.
    return result.name != baseline.name or result.version == baseline.version


def _has_interval(result: Result) -> bool:
    """Whether a result's interval can be trusted. Another process on the device shifts all of its samples."""
    return len(result.samples_s) >= FEWEST_SAMPLES and "shared" not in result.flags


def judge_result(result: Result, baseline: Result) -> Finding:
    """Compare a result with its counterpart in the baseline's run."""
    if not _is_valid(result) or not _is_valid(baseline):
        return not_compared(result.id, INVALID)
    if not _measure_the_same(result, baseline):
        return not_compared(result.id, DEFINED_DIFFERENTLY)
    ratio = cost_of(result) / cost_of(baseline)
    if not _has_interval(result) or not _has_interval(baseline):
        ratio = Estimate(low=0, value=ratio.value, high=math.inf)
    allowed = 1 + allowance(baseline)
    change = Change(ratio=ratio, threshold=allowed, margin=allowed, per_cycle=result.unit == "cycles")
    return finding_of(result.id, change, before=baseline.value, after=result.value, unit=result.unit)
