"""Memory levels, recovered from synthetic curves."""

import numpy as np
import pytest

from warpmeter.reports.levels import find_levels

KIB = 1 << 10
MIB = 1 << 20
# Capacities, latencies, how far past its capacity a level is all misses, and the points an octave
# (every second one is as dense as the default ladder).
MACHINES = {
    "split L2": ([220 * KIB, 29 * MIB, 58 * MIB], [32, 280, 500, 680], 1.2, 16),
    "large L2": ([96 * KIB, 96 * MIB], [34, 270, 620], 1.5, 8),
    "small L2": ([24 * KIB, 2 * MIB], [80, 210, 350], 1.05, 8),
    "CPU": ([48 * KIB, 2 * MIB, 32 * MIB], [1.1, 3.5, 12, 95], 1.6, 8),
}


def curve(capacities, latencies, width, per_octave):
    """Make the sizes and latencies of a sweep over 18 octaves, with a straight ramp between levels."""
    sizes = 4 * KIB * 2 ** (np.arange(18 * per_octave) / per_octave)
    knees = np.outer(capacities, [1, width]).ravel()
    return sizes, np.interp(sizes, knees, np.repeat(latencies, 2)[1:-1])


def assert_found(levels, capacities, latencies):
    assert list(levels) == ["capacity_bytes", "latency"]
    assert list(levels.latency) == pytest.approx(latencies, rel=0.05)
    assert list(levels.capacity_bytes) == pytest.approx([*capacities, np.nan], rel=0.25, nan_ok=True)


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("points", [slice(None), slice(0, None, 2), slice(1, None, 2)])
def test_levels_survive_noise_and_thinning(machine, points):
    capacities, latencies, width, per_octave = MACHINES[machine]
    sizes, latency = curve(capacities, latencies, width, per_octave)
    for seed in range(8):
        noisy = latency * np.random.default_rng(seed).normal(1, 0.02, len(latency))
        assert_found(find_levels(sizes[points], noisy[points]), capacities, latencies)


def test_a_tlb_ramp_is_no_level():
    sizes, latency = curve(*MACHINES["CPU"])
    first_tlb_misses = 1.5 * np.clip(1 - 256 * KIB / sizes, 0, 1)
    page_walks = 12 * np.clip(np.log2(sizes / (128 * MIB)), 0, None)
    latency += first_tlb_misses + page_walks
    for seed in range(8):
        levels = find_levels(sizes, latency * np.random.default_rng(seed).normal(1, 0.02, len(latency)))
        assert list(levels.capacity_bytes[:-1]) == pytest.approx(MACHINES["CPU"][0], rel=0.25)


def test_order_repeats_gaps_and_spikes_do_not_matter():
    sizes, latency = curve(*MACHINES["large L2"])
    latency[[0, 7, 60, -1]] *= 3
    latency[[12, 40]] = np.nan, 0
    order = np.random.default_rng(0).permutation(np.tile(np.arange(len(sizes)), 2))
    assert_found(find_levels(list(sizes[order]), list(latency[order])), *MACHINES["large L2"][:2])


def test_a_ladder_that_ends_while_climbing_still_gives_the_last_capacity():
    sizes, latency = curve(capacities=[32 * KIB], latencies=[4, 100], width=6, per_octave=4)
    levels = find_levels(sizes[:20], latency[:20])
    assert list(levels.capacity_bytes) == pytest.approx([32 * KIB, np.nan], rel=0.25, nan_ok=True)


def test_a_curve_too_short_for_a_step():
    assert find_levels([], []).empty
    assert_found(find_levels([4096], [30]), [], [30])
    with pytest.raises(ValueError, match="one latency for each size"):
        find_levels([1, 2], [1])
