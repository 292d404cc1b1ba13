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

LASTING = 3  # runs in a row
PINNED = 20  # a level's first runs, whose median it is
NOISE_RUNS = 30  # the latest
GROSS = math.log(1.35)  # a step, while nothing is known of the noise
CLIP = 3 / NormalDist().inv_cdf(0.75)  # a run adds no more to the noise than 3 robust standard deviations


@dataclass(frozen=True)
class Rule:
    floor: float  # the least change that matters
    deviations: float  # of the noise, in the band
    tolerated: float = 0  # a level this near the baseline takes its place for as long as it lasts
    outlier: float = 0  # a stray run counts as noise up to this far, however quiet the others are


@dataclass(frozen=True)
class Baseline:
    level: float
    band: float  # how far from the level a run must be to count
    runs: range  # those of that level, as indices
    trace: tuple[tuple[int, float], ...]  # where each level begins, and the baseline from there on


def _band(costs: Sequence[float], levels: Sequence[range], rule: Rule, variance: float) -> float:
    """The floor and the noise of the latest runs, in quadrature, for a difference with this variance.

    0 if no level has two runs to show the noise.
    """
    residuals: list[float] = []
    moves: list[float] = []
    for level in reversed(levels):
        if (room := NOISE_RUNS - len(residuals)) < 2:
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
    """Of a level, as a share of one run's."""
    return math.pi / 2 / min(len(runs), PINNED)


def _level(costs: Sequence[float], runs: range) -> float:
    return median(costs[runs.start : min(runs.stop, runs.start + PINNED)])


def _is_step(
    costs: Sequence[float], known: Sequence[range], ahead: range, distance: float, rule: Rule
) -> bool:
    """The runs `ahead` tell more of the noise than the `known` levels do, unless they hold a second step."""
    bands = (_band(costs, levels, rule, 1 + _variance(known[-1])) for levels in (known, [*known, ahead]))
    return distance > rule.floor and any(distance > (band or GROSS) for band in bands)


def find_levels(costs: Sequence[float], rule: Rule, accepted: Collection[int] = ()) -> list[range]:
    """The runs of each level. Only earlier runs and the next two decide a step, so it is never undone."""
    levels: list[range] = []
    start, at, level = 0, 1, costs[0]
    array, beyond = np.fromiter(costs, float), (math.nan, b"")  # for a level, which runs are past its floor
    for stop in (*sorted(accepted), len(costs)):
        while at <= stop and at < len(costs):
            if at <= start + PINNED:
                level = median(costs[start:at])
            elif at + LASTING < stop:  # a run within the floor is part of no step
                if beyond[0] != level:
                    beyond = level, (abs(array - level) > rule.floor).tobytes()
                found = beyond[1].find(b"\1" * LASTING, at, stop)
                at = stop - LASTING if found < 0 else found
            side, ahead = math.copysign(1, costs[at] - level), range(at, min(at + LASTING, len(costs)))
            distance = min(side * (costs[index] - level) for index in ahead)
            if at == stop:  # an acceptance keeps a level that it is near, since many runs are surer than one
                ahead, distance = ahead[:1], 2 * abs(costs[at] - level)
            if _is_step(costs, [*levels[-NOISE_RUNS:], range(start, at)], ahead, distance, rule):
                levels.append(range(start, at))
                start = at
            at += 1
    levels.append(range(start, len(costs)))
    # Until two runs agree, their differences are all that is known of the noise.
    return levels if len(levels) < len(costs) or accepted else [range(len(costs))]


def fit(costs: Sequence[float], rule: Rule, accepted: Collection[int] = ()) -> Baseline:
    """The baseline that the next run is held to. `costs` are oldest first, and `accepted` indexes them."""
    levels = find_levels(costs, rule, accepted)
    baseline, sure, held, trace = levels[0], False, math.inf, []
    for runs in levels:
        level = _level(costs, runs)
        # A lone first run may be luck, and the last one or two may not last.
        faster = len(runs) >= LASTING and level < _level(costs, baseline) - rule.floor
        if (taken := any(index in runs for index in accepted)) or faster or not sure:
            baseline, sure = runs, taken or len(runs) > 1
        if (gap := level - _level(costs, baseline)) <= rule.tolerated:
            held = level - min(gap, 0)
        trace.append((runs.start, held))
    band = _band(costs, levels, rule, 1 + _variance(baseline)) or rule.floor
    # A regression that is beyond doubt ends only by coming half-way back, however noisy it is itself.
    if level - held > (_band(costs, levels, rule, _variance(baseline) + _variance(levels[-1])) or math.inf):
        band = min(band, max((level - held) / 2, rule.floor))
    return Baseline(held, band, baseline, tuple(trace))
