"""Memory levels, found from a curve of latency against footprint.

A level is a latency at which the curve dwells, with a steep step to each neighbouring level. TLB misses
raise the curve too, but slowly, so they make no level. All the work is in octaves of size and in the
logarithm of latency, so neither the unit nor the spacing of the points matters.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

POINTS_PER_OCTAVE = 32  # of the resampled curve
HALF_OCTAVE = POINTS_PER_OCTAVE // 2
PLATEAU_BAND = math.log(1.06)  # a plateau is what lies this close to its latency: three times a noise of 2%
MIN_DWELL_OCTAVES = 0.42  # the far half of a split L2 lasts about 0.7, and a ledge inside a step 0.2
MIN_RATIO = math.log(1.2)  # between the latencies of two levels
ABRUPT_STEP = math.log(1.24)  # the least rise within half an octave that makes a step
SMALL_STEP = math.log(1.16)  # replaces ABRUPT_STEP beside a long plateau, or the far half of a cache
GRADUAL_STEP = math.log(1.42)  # the least rise within a whole octave that makes a step
LONG_DWELL_OCTAVES = 2.0
CLEAR_RATIO = math.log(1.75)  # a level with neither this ratio nor a long dwell needs an abrupt step
MAX_CREEP = math.log(1.16)  # what such a step may leave outside its steepest half octave
CLIFF = math.log(1.45)  # the rise in the last three quarters of an octave before a plateau's middle
KNEE = 0.4  # how far up the steepest part of its step a level counts as full
NEARLY_STEEPEST = 0.93  # of the greatest rise

Floats = NDArray[np.float64]


class Rise(NamedTuple):
    """A climbing part of the curve, in the logarithm of latency."""

    foot: float
    height: float


def _log_points(size_bytes: ArrayLike, latency: ArrayLike) -> tuple[Floats, Floats]:
    """Turn the points into octaves and log latencies: in order, one for each size, and none unmeasured."""
    sizes = np.asarray(size_bytes, dtype=float)
    latencies = np.asarray(latency, dtype=float)
    if sizes.ndim != 1 or sizes.shape != latencies.shape:
        raise ValueError(f"need one latency for each size, not {latencies.shape} for {sizes.shape}")
    usable = np.isfinite(sizes) & np.isfinite(latencies) & (sizes > 0) & (latencies > 0)
    curve = pd.Series(np.log(latencies[usable])).groupby(np.log2(sizes[usable])).median()
    return curve.index.to_numpy(float), curve.to_numpy(float)


def _fit_rising(values: Floats) -> Floats:
    """Remove lone spikes, and fit the nearest curve that never falls."""
    from scipy.optimize import isotonic_regression

    padded = np.concatenate([[values.min()], values, values[-1:]])
    despiked = np.median([padded[:-2], padded[1:-1], padded[2:]], axis=0)
    return np.asarray(isotonic_regression(despiked).x)


def _steepest_rise(curve: Floats, start: int, end: int, span: int) -> Rise:
    """Find the greatest rise over `span` points between `start` and `end`."""
    feet = np.arange(start, end)
    heights = curve[np.minimum(feet + span, end)] - curve[feet]
    # On an even ramp noise would choose the place, so take the first that is nearly the steepest.
    first = np.argmax(heights >= NEARLY_STEEPEST * heights.max())
    return Rise(foot=curve[start + first], height=heights.max())


def _is_step(curve: Floats, point: int, other: int, dwell_octaves: float) -> bool:
    """Whether a step parts `other` from `point`, whose plateau lasts for `dwell_octaves`."""
    start, end = sorted((point, other))
    total = curve[end] - curve[start]
    if total < MIN_RATIO:
        return False
    abrupt = _steepest_rise(curve, start, end, span=HALF_OCTAVE).height
    gradual = _steepest_rise(curve, start, end, span=POINTS_PER_OCTAVE).height
    is_long = dwell_octaves >= LONG_DWELL_OCTAVES
    # Noise makes short ledges in a ramp. A short level so near its neighbour must be left all at once.
    if not is_long and total < CLEAR_RATIO and total - abrupt > MAX_CREEP:
        return False
    # A ledge between a cliff and the next level is the far half of a cache. A TLB makes no such cliff.
    before_cliff = max(point - POINTS_PER_OCTAVE * 3 // 4, 0)
    is_far_half = point < other and curve[point] - curve[before_cliff] >= CLIFF
    least_abrupt = SMALL_STEP if is_far_half or is_long else ABRUPT_STEP
    return bool(abrupt >= least_abrupt or gradual >= GRADUAL_STEP)


def _plateau_middles(curve: Floats) -> list[int]:
    """Find the middle point of each plateau, in order. The longest plateaus are taken first."""
    starts = np.searchsorted(curve, curve - PLATEAU_BAND)
    ends = np.searchsorted(curve, curve + PLATEAU_BAND, side="right")
    middles: list[int] = []
    for point in np.argsort(starts - ends, kind="stable"):
        dwell_octaves = int(ends[point] - starts[point]) / POINTS_PER_OCTAVE
        middle = int(starts[point] + ends[point]) // 2
        if middles and dwell_octaves < MIN_DWELL_OCTAVES:
            break
        if all(_is_step(curve, middle, other, dwell_octaves) for other in middles):
            middles.append(middle)
    return sorted(middles)


def find_levels(size_bytes: ArrayLike, latency: ArrayLike) -> pd.DataFrame:
    """Find the levels, with a row for each, fastest first: `capacity_bytes` (NaN for the last) and `latency`.

    The latency is in the unit given. Points may come in any order, and those that are not positive and
    finite are left out. Four points an octave find a cache; the far half of a split L2 wants eight.
    """
    octaves, measured = _log_points(size_bytes, latency)
    if not len(octaves):
        return pd.DataFrame({"capacity_bytes": [], "latency": []})
    grid = np.linspace(octaves[0], octaves[-1], round((octaves[-1] - octaves[0]) * POINTS_PER_OCTAVE) + 1)
    rising = _fit_rising(measured)
    curve = np.interp(grid, octaves, rising)
    levels = _plateau_middles(curve)
    # A sweep that ends while still climbing has left its last plateau for a level that is at least so slow.
    last_point = len(curve) - 1
    climbed = len(rising) > 3 and rising[-3] - curve[levels[-1]] > GRADUAL_STEP
    if climbed and _steepest_rise(curve, levels[-1], last_point, POINTS_PER_OCTAVE).height > GRADUAL_STEP:
        levels.append(last_point)
    capacities_bytes = []
    for start, end in pairwise(levels):
        rise = _steepest_rise(curve, start, end, span=HALF_OCTAVE)
        knee_octaves = np.interp(rise.foot + KNEE * rise.height, curve, grid)
        capacities_bytes.append(float(round(2**knee_octaves)))
    return pd.DataFrame({"capacity_bytes": [*capacities_bytes, math.nan], "latency": np.exp(curve[levels])})
