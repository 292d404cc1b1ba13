"""The likely cause of a change: what else differs from the runs of the baseline."""

import math
from collections.abc import Iterator, Sequence
from statistics import median

from warpmeter.record.snapshot import TIME, Point
from warpmeter.reports.compare.history.trend import Trend

_CLOCKS = {"clock_mhz": "clock", "memory_clock_mhz": "memory clock"}
_HASHES = {"code_hash": "different machine code", "launch_hash": "a different launch configuration"}


def _known(points: Sequence[Point], field: str) -> list[float]:
    """The values of one field of the points' measurements, where they have it."""
    values = (getattr(point.measurement, field) for point in points)
    return [value for value in values if value > 0]


def _clock_changes(trend: Trend) -> Iterator[str]:
    """Name a new throttle, and each clock that moved the right way and far enough for half of the change."""
    for field, name in _CLOCKS.items():
        before = _known(trend.usual, field)
        now = _known(trend.now, field)
        if not before or not now:
            continue
        slowdown = math.log(median(before) / median(now))
        if slowdown * trend.log_ratio > trend.log_ratio**2 / 2:
            yield f"{name} {median(before):.0f} to {median(now):.0f} MHz"
    if trend.log_ratio > 0 and trend.is_newly("is_throttled"):
        yield "throttled"


def _version_changes(trend: Trend) -> Iterator[str]:
    """Name each version that differs from the baseline's last run, or after a drift from its first."""
    earlier = trend.usual[-1]
    if abs(trend.shift(earlier)) > abs(trend.log_ratio) / 2:
        earlier = trend.past[trend.baseline.runs[0]]
    for name, new in trend.now[0].run.versions.items():
        old = earlier.run.versions.get(name)
        if old and new and old != new:
            yield f"{name} {old} to {new}"


def likely_cause(trend: Trend) -> str:
    """Say what else changed with the benchmark, or "unexplained"."""
    causes = []
    clocks = list(_clock_changes(trend))
    if clocks and trend.cost == TIME:
        causes.append(f"the clock or a throttle ({', '.join(clocks)})")
    for field, words in _HASHES.items():
        before = set(_known(trend.usual, field))
        if before and not before.issuperset(_known(trend.now[:1], field)):
            causes.append(words)
    versions = list(_version_changes(trend))
    if versions:
        causes.append(f"a new driver or library ({', '.join(versions)})")
    return "; ".join(causes) or "unexplained"
