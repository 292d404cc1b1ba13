"""The model of one series: levels, with steps between them and noise around them.

Costs are logarithms, so that a difference is a ratio.

- A level is the median of its first runs, so that slow drift adds up to a step.
- A step is three runs in a row beyond the level's band, on one side. An acceptance may be one too.
- Noise is the scatter of runs about their own level, so a step of any size adds nothing to it.
- The baseline is the fastest level since the last acceptance. A slower one is a regression, however old.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist, median

import numpy as np
from numpy.typing import NDArray

STEP_RUNS = 3  # in a row
LEVEL_RUNS = 20  # a level's first runs, whose median it is
NOISE_RUNS = 30  # the latest
SEARCH_RUNS = 512  # looked through at a time, so that the work stays linear in a history's length
GROSS_STEP = math.log(1.35)  # a step, while nothing is known of the noise
CLIP = 3 / NormalDist().inv_cdf(0.75)  # a run adds no more to the noise than 3 robust standard deviations


@dataclass(frozen=True)
class Rule:
    """How large a change must be. The sizes are logarithms."""

    floor: float  # the least change that matters
    deviations: float  # of the noise, in the band
    tolerated: float = 0  # a level this near the baseline takes its place for as long as it lasts
    outlier: float = 0  # an odd run counts as noise up to this far, however quiet the others are


@dataclass(frozen=True)
class Baseline:
    """What the next run is held to."""

    level: float
    band: float  # how far from the level a run must be to count
    runs: range  # those of that level, as indices


def _band(costs: Sequence[float], levels: Sequence[range], rule: Rule, variance: float) -> float:
    """Find how large a difference with this variance must be: the floor and the noise, in quadrature.

    It is 0 if no level has two runs to show the noise.
    """
    residuals: list[float] = []
    moves: list[float] = []
    for level in reversed(levels):
        room = NOISE_RUNS - len(residuals)
        if room < 2:
            break
        runs = costs[max(level.start, level.stop - room) : level.stop]
        middle = median(runs)
        residuals += sorted(abs(cost - middle) for cost in runs)[1:]  # the median takes one degree of freedom
        moves += (after - before for before, after in pairwise(runs))
    if not residuals:
        return 0
    most = max(CLIP * median(residuals), rule.outlier)
    scatter = math.hypot(*(min(residual, most) for residual in residuals))
    # Scatter that is far larger than the moves from one run to the next is drift.
    noise = min(scatter, 2 * math.hypot(*moves)) / math.sqrt(len(residuals))
    student = rule.deviations * (1 + (rule.deviations**2 + 1) / (4 * len(residuals)))  # its t, to first order
    return math.hypot(rule.floor, student * noise * math.sqrt(variance))


def _variance(runs: range) -> float:
    """The variance of a level, as a share of one run's. A median's is pi / 2 times a mean's."""
    return math.pi / 2 / min(len(runs), LEVEL_RUNS)


def level_of(costs: Sequence[float], runs: range) -> float:
    """The cost of a level: the median of its first runs."""
    return median(costs[runs.start : min(runs.stop, runs.start + LEVEL_RUNS)])


def _is_step(
    costs: Sequence[float], known: Sequence[range], ahead: range, distance: float, rule: Rule
) -> bool:
    """Whether the runs `ahead`, at this distance from the last of the `known` levels, begin a new one.

    They tell more of the noise than the known levels alone, unless they hold a second step. Both are tried.
    """
    if distance <= rule.floor:
        return False
    variance = 1 + _variance(known[-1])
    bands = (_band(costs, levels, rule, variance) for levels in (known, [*known, ahead]))
    return any(distance > (band or GROSS_STEP) for band in bands)


def _next_candidate(costs: NDArray[np.float64], level: float, rule: Rule, at: int, stop: int) -> int:
    """Skip to where `STEP_RUNS` runs in a row are beyond the floor, or to the last runs before `stop`."""
    for start in range(at, stop, SEARCH_RUNS):
        window = costs[start : min(start + SEARCH_RUNS + STEP_RUNS, stop)]
        is_beyond = np.abs(window - level) > rule.floor
        found = is_beyond.tobytes().find(b"\1" * STEP_RUNS)
        if found >= 0:
            return start + found
    return stop - STEP_RUNS


def find_levels(costs: Sequence[float], rule: Rule, accepted: Collection[int] = ()) -> list[range]:
    """Split a series into levels. Only earlier runs and the next two decide a step, so it is never undone."""
    levels: list[range] = []
    array = np.array(costs)
    start = 0  # of the level so far
    level = costs[0]
    at = 1
    for stop in (*sorted(accepted), len(costs)):
        while at <= stop and at < len(costs):
            if at <= start + LEVEL_RUNS:
                level = median(costs[start:at])
            elif at + STEP_RUNS < stop:
                at = _next_candidate(array, level, rule, at, stop)
            if at == stop:  # an acceptance keeps a level that it is near, since many runs are surer than one
                ahead = range(at, at + 1)
                distance = 2 * abs(costs[at] - level)
            else:
                ahead = range(at, min(at + STEP_RUNS, len(costs)))
                shifts = [cost - level for cost in costs[at : ahead.stop]]
                distance = min(shifts) if shifts[0] >= 0 else -max(shifts)
            if _is_step(costs, [*levels[-NOISE_RUNS:], range(start, at)], ahead, distance, rule):
                levels.append(range(start, at))
                start = at
            at += 1
    levels.append(range(start, len(costs)))
    if len(levels) == len(costs) and not accepted:
        # Until two runs agree, their differences are all that is known of the noise.
        return [range(len(costs))]
    return levels


def fit(costs: Sequence[float], rule: Rule, accepted: Collection[int] = ()) -> Baseline:
    """Find the baseline that the next run is held to.

    The `costs` are oldest first, and `accepted` indexes them.
    """
    levels = find_levels(costs, rule, accepted)
    best = levels[0]
    is_sure = False  # a lone first run may be luck
    held = math.inf
    for runs in levels:
        level = level_of(costs, runs)
        is_accepted = any(index in runs for index in accepted)
        is_lastingly_faster = len(runs) >= STEP_RUNS and level < level_of(costs, best) - rule.floor
        if is_accepted or is_lastingly_faster or not is_sure:
            best = runs
            is_sure = is_accepted or len(runs) > 1
        gap = level - level_of(costs, best)
        if gap <= rule.tolerated:
            held = level - min(gap, 0)
    band = _band(costs, levels, rule, 1 + _variance(best)) or rule.floor
    # A regression that is beyond doubt ends only by coming half-way back, however noisy it is itself.
    step_up = level_of(costs, levels[-1]) - held
    if step_up > rule.floor:
        beyond_doubt = _band(costs, levels, rule, _variance(best) + _variance(levels[-1])) or math.inf
        if step_up > beyond_doubt:
            band = min(band, max(step_up / 2, rule.floor))
    return Baseline(level=held, band=band, runs=best)
