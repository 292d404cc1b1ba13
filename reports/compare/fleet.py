"""Judging one device against the others of its model. Both judges take valid results of one benchmark.

A fleet has enough devices to show their spread, so `judge_fleet` measures it. The few GPUs of one node do
not, so `judge_identical` goes by how far healthy chips are known to differ.
"""

import math
import statistics
from collections.abc import Sequence

from warpmeter.record import TIMES, Result
from warpmeter.reports.compare.change import Change, cost_of
from warpmeter.reports.compare.finding import Finding, finding_of
from warpmeter.reports.compare.runs import allowance
from warpmeter.reports.format import Estimate, exactly

OUTLIER_DEVIATIONS = 4.5  # among 200 cards of 15 results each, chance then names one in a hundred fleets
MIN_OUTLIER_GAP = 0.05
MAD_TO_DEVIATION = 1.4826  # from the median absolute deviation to a normal distribution's standard one

# What a GPU must reach of the median speed of identical ones.
MIN_SHARE_AT_STEADY_CLOCK = 0.94
MIN_SHARE_AT_POWER_LIMIT = 0.88
MIN_SHARE_OVER_PCIE = 0.75
MIN_SHARE_IN_LATENCY = 0.75  # which depends on where the SM lies, and so on which ones a chip has


def judge_fleet(results: Sequence[Result]) -> list[Finding]:
    """Compare each device's result with the median of them all. The findings are in the results' order."""
    log_costs = [math.log(cost_of(result).value) for result in results]
    log_median = statistics.median(log_costs)
    deviation = MAD_TO_DEVIATION * statistics.median(abs(log_cost - log_median) for log_cost in log_costs)
    allowed = max(1 + MIN_OUTLIER_GAP, 1 + allowance(results[0]), math.exp(OUTLIER_DEVIATIONS * deviation))
    median_value = statistics.median(result.value for result in results)

    findings = []
    for result in results:
        ratio = cost_of(result) / math.exp(log_median)
        change = Change(ratio=ratio, threshold=allowed, margin=allowed, per_cycle=result.unit == "cycles")
        findings.append(
            finding_of(result.id, change, before=median_value, after=result.value, unit=result.unit)
        )
    return findings


def _min_share(result: Result, others: Sequence[Result], meets_power_limit: bool) -> float:
    """What a result must reach of the others' median speed."""
    if result.bound.name == "host_link":
        return MIN_SHARE_OVER_PCIE
    if result.unit in TIMES:
        return MIN_SHARE_IN_LATENCY
    others_were_capped = all("power_cap" in other.throttle_reasons for other in others)
    if meets_power_limit or result.library or others_were_capped:
        return MIN_SHARE_AT_POWER_LIMIT
    return MIN_SHARE_AT_STEADY_CLOCK


def _median_speed(results: Sequence[Result]) -> Estimate:
    """The median of the results' speeds, between the medians of their intervals' ends."""
    speeds = [exactly(1) / cost_of(result) for result in results]
    return Estimate(
        low=statistics.median(speed.low for speed in speeds),
        value=statistics.median(speed.value for speed in speeds),
        high=statistics.median(speed.high for speed in speeds),
    )


def judge_identical(result: Result, others: Sequence[Result], *, meets_power_limit: bool = False) -> Finding:
    """Compare a GPU's result with those of the identical GPUs in its node.

    It is slower if it is further below their median than chips differ, and the intervals are apart. Chips
    differ more in a benchmark that `meets_power_limit`, since there each one's leakage sets its clock.
    """
    change = Change(
        ratio=cost_of(result) * _median_speed(others),
        threshold=1 / _min_share(result, others, meets_power_limit),
        margin=1,
        per_cycle=result.unit == "cycles",
    )
    median_value = statistics.median(other.value for other in others)
    return finding_of(result.id, change, before=median_value, after=result.value, unit=result.unit)
