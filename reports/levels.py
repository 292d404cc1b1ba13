"""Memory levels, found from a curve of latency against footprint.

A level is a latency at which the curve dwells, with a steep step to each neighbouring level. TLB misses
raise the curve too, but slowly, so they make no level. All the work is in octaves of size and in the
logarithm of latency, so neither the unit nor the spacing of the points matters.
"""

import math
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

GRID = 32  # points an octave, once resampled
BAND = math.log(1.06)  # a plateau is what lies this close to its latency: three times a noise of 2%
MIN_DWELL = 0.42  # octaves. The far half of a split L2 lasts about 0.7, a ledge inside a step 0.2.
MIN_RATIO = math.log(1.2)  # between the latencies of two levels
ABRUPT_STEP, SMALL_STEP = math.log(1.24), math.log(1.16)  # the least rise within half an octave
GRADUAL_STEP = math.log(1.42)  # or within a whole one
LONG_DWELL, CLEAR_RATIO = 2.0, math.log(1.75)  # a level with neither needs an abrupt step
CREEP = math.log(1.16)  # what such a step may leave outside its steepest half octave
CLIFF = math.log(1.45)  # the rise in the last three quarters of an octave before a plateau's middle
KNEE = 0.4  # how far up the steepest part of its step a level counts as full

Floats = NDArray[np.float64]


def _points(size_bytes: ArrayLike, latency: ArrayLike) -> tuple[Floats, Floats]:
    """Octaves and log latencies, in order, one for each size, without what was not measured."""
    sizes, latencies = np.asarray(size_bytes, dtype=float), np.asarray(latency, dtype=float)
    if sizes.ndim != 1 or sizes.shape != latencies.shape:
        raise ValueError(f"need one latency for each size, not {latencies.shape} for {sizes.shape}")
    usable = np.isfinite(sizes) & np.isfinite(latencies) & (sizes > 0) & (latencies > 0)
    curve = pd.Series(np.log(latencies[usable])).groupby(np.log2(sizes[usable])).median()
    return curve.index.to_numpy(float), curve.to_numpy(float)


def _rising(values: Floats) -> Floats:
    """The nearest curve that never falls, once lone spikes are gone."""
    from scipy.optimize import isotonic_regression

    padded = np.concatenate([[values.min()], values, values[-1:]])
    despiked = np.median([padded[:-2], padded[1:-1], padded[2:]], axis=0)
    return np.asarray(isotonic_regression(despiked).x)


def _steepest(curve: Floats, start: int, end: int, span: int) -> tuple[float, float]:
    """The foot and the height of the greatest rise over `span` points between `start` and `end`."""
    feet = np.arange(start, end)
    rises = curve[np.minimum(feet + span, end)] - curve[feet]
    # On an even ramp noise would choose the place, so take the first that is nearly the steepest.
    return curve[start + np.argmax(rises >= 0.93 * rises.max())], rises.max()


def _is_step(curve: Floats, point: int, other: int, dwell: float) -> bool:
    """Whether a step parts `other` from `point`, whose plateau lasts for `dwell` octaves."""
    start, end = sorted((point, other))
    total = curve[end] - curve[start]
    if total < MIN_RATIO:
        return False
    abrupt, gradual = (_steepest(curve, start, end, span)[1] for span in (GRID // 2, GRID))
    # Noise makes short ledges in a ramp. A short level so near its neighbour must be left all at once.
    if dwell < LONG_DWELL and total < CLEAR_RATIO and total - abrupt > CREEP:
        return False
    # A ledge between a cliff and the next level is the far half of a cache. A TLB makes no such cliff.
    far_half = point < other and curve[point] - curve[max(point - GRID * 3 // 4, 0)] >= CLIFF
    least = SMALL_STEP if far_half or dwell >= LONG_DWELL else ABRUPT_STEP
    return bool(abrupt >= least or gradual >= GRADUAL_STEP)


def _plateaus(curve: Floats) -> list[int]:
    """The middle of each plateau, in order. The longest are taken first."""
    starts = np.searchsorted(curve, curve - BAND)
    ends = np.searchsorted(curve, curve + BAND, side="right")
    found: list[int] = []
    for point in np.argsort(starts - ends, kind="stable"):
        start, end = int(starts[point]), int(ends[point])
        dwell, middle = (end - start) / GRID, (start + end) // 2
        if found and dwell < MIN_DWELL:
            break
        if all(_is_step(curve, middle, other, dwell) for other in found):
            found.append(middle)
    return sorted(found)


def find_levels(size_bytes: ArrayLike, latency: ArrayLike) -> pd.DataFrame:
    """A row for each level, fastest first: `capacity_bytes` (NaN for the last) and `latency`.

    The latency is in the unit given. Points may come in any order, and those that are not positive and
    finite are left out. Four points an octave find a cache; the far half of a split L2 wants eight.
    """
    octaves, measured = _points(size_bytes, latency)
    if not len(octaves):
        return pd.DataFrame({"capacity_bytes": [], "latency": []})
    grid = np.linspace(octaves[0], octaves[-1], round((octaves[-1] - octaves[0]) * GRID) + 1)
    rising = _rising(measured)
    curve = np.interp(grid, octaves, rising)
    levels = _plateaus(curve)
    # A sweep that ends while still climbing has left its last plateau for a level that is at least so slow.
    climbed = len(rising) > 3 and rising[-3] - curve[levels[-1]] > GRADUAL_STEP
    if climbed and _steepest(curve, levels[-1], len(curve) - 1, GRID)[1] > GRADUAL_STEP:
        levels.append(len(curve) - 1)
    capacities = []
    for start, end in pairwise(levels):
        foot, rise = _steepest(curve, start, end, GRID // 2)
        capacities.append(float(round(2 ** np.interp(foot + KNEE * rise, curve, grid))))
    return pd.DataFrame({"capacity_bytes": [*capacities, math.nan], "latency": np.exp(curve[levels])})
