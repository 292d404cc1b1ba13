"""How strictly the history gate judges each kind of benchmark."""

import math
from statistics import NormalDist

from warpmeter.record.snapshot import FOREIGN, Benchmark
from warpmeter.reports.compare.history.steps import Rule
from warpmeter.reports.compare.settings import Setting

DEVICE_FLOOR_PERCENT = 5
PER_CYCLE_FLOOR_PERCENT = 2
LEAST_DEVIATIONS = 3
SUSPECT_JOBS = 0.01  # with normal noise, this share of jobs measures something on the GPU again
# A host is often shared, and its neighbours stay for longer than a job. So the floor does more of the work.
HOST = Rule(floor=math.log(1.10), deviations=2.5)
OTHER_PROJECT = Rule(floor=math.log(1.08), deviations=1.7, tolerated=math.log(1.15), outlier=math.log(1.25))


def _default_rule(benchmark: Benchmark, per_cycle: bool, job_size: int) -> Rule:
    if benchmark.timer == FOREIGN:
        return OTHER_PROJECT
    if benchmark.timer != "device":
        return HOST
    floor_percent = PER_CYCLE_FLOOR_PERCENT if per_cycle else DEVICE_FLOOR_PERCENT
    deviations = -NormalDist().inv_cdf(SUSPECT_JOBS / max(job_size, 1))
    return Rule(floor=math.log1p(floor_percent / 100), deviations=max(deviations, LEAST_DEVIATIONS))


def rule_for(benchmark: Benchmark, setting: Setting, *, per_cycle: bool, job_size: int) -> Rule:
    """The rule for a benchmark's time or cycles, where `job_size` benchmarks can fail the job.

    The user's own threshold replaces the floor, and leaves no allowance for drift.
    """
    rule = _default_rule(benchmark, per_cycle, job_size)
    if setting.threshold_percent:
        return Rule(floor=math.log1p(setting.threshold_percent / 100), deviations=rule.deviations)
    return rule
