"""The likely cause of a step: what else changed between its two sides."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from warpmeter.record.snapshot import TIME, Point
from warpmeter.reports.compare.history.steps import STEP_RUNS
from warpmeter.reports.compare.history.timeline import Step

NEW_CARD = "another card"
NEW_CODE = "different machine code"
_CLOCKS = {"clock_mhz": "clock", "memory_clock_mhz": "memory clock"}
_HASHES = {"code_hash": NEW_CODE, "launch_hash": "a different launch configuration"}


def _known(points: Sequence[Point], field: str) -> list[float]:
    """The values of one field of the points' measurements, where they have it."""
    values = (getattr(point.measurement, field) for point in points)
    return [value for value in values if value > 0]


def _clock_changes(step: Step) -> Iterator[str]:
    """Name a new throttle, and each clock that moved the right way and far enough for half of the change."""
    for field, name in _CLOCKS.items():
        before = _known(step.before, field)
        after = _known(step.after, field)
        if not before or not after:
            continue
        slowdown = math.log(median(before) / median(after))
        if slowdown * step.log_ratio > step.log_ratio**2 / 2:
            yield f"{name} {median(before):.0f} to {median(after):.0f} MHz"
    was_throttled = len(_known(step.before, "is_throttled")) >= len(step.before) / 2
    is_throttled = len(_known(step.after, "is_throttled")) == len(step.after)
    if step.log_ratio > 0 and is_throttled and not was_throttled:
        yield "throttled"


def version_changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """Name each version that two runs both know, and that differs, as "driver 570 to 580"."""
    known = [name for name in new if new[name] and old.get(name)]
    return [f"{name} {old[name]} to {new[name]}" for name in known if old[name] != new[name]]


def _is_on_another_card(step: Step) -> bool:
    """Whether the card changed. Where each run gets another one, that explains nothing."""
    cards = {point.card for point in step.before[-STEP_RUNS:]}
    return len(cards) == 1 and all(cards) and step.first_bad.card not in {"", *cards}


def other_changes(step: Step) -> list[str]:
    """Say what else changed at a step, besides the commit."""
    causes = []
    clocks = list(_clock_changes(step))
    if clocks and step.cost == TIME:
        causes.append(f"the clock or a throttle ({', '.join(clocks)})")
    for field, words in _HASHES.items():
        before = set(_known(step.before, field))
        if before and not before.issuperset(_known([step.first_bad], field)):
            causes.append(words)
    versions = version_changes(step.last_good.run.versions, step.first_bad.run.versions)
    if versions:
        causes.append(f"a new driver or library ({', '.join(versions)})")
    if _is_on_another_card(step):
        causes.append(NEW_CARD)
    return causes


def likely_cause(steps: Sequence[Step]) -> str:
    """Say what else changed at the first of a change's steps, or "unexplained"."""
    causes = other_changes(steps[0]) if steps else []
    return "; ".join(causes) or "unexplained"
