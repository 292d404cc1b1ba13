"""The model of a series, on seeded series with known steps."""

import math
import random

import pytest

from warpmeter.reports.compare.history.rules import HOST, OTHER_PROJECT
from warpmeter.reports.compare.history.steps import Rule, find_levels, fit

DEVICE = Rule(math.log(1.05), deviations=3.5)
every_rule = pytest.mark.parametrize("rule", [DEVICE, HOST, OTHER_PROJECT], ids=["device", "host", "foreign"])


def series(generator, noise, *levels):
    """`levels` are pairs of a cost and a number of runs."""
    return [math.log(cost) + generator.gauss(0, noise) for cost, runs in levels for _ in range(runs)]


def caught(costs, rule, cost, accepted=()):
    baseline = fit(costs, rule, accepted)
    return cost - baseline.level > baseline.band


@every_rule
@pytest.mark.parametrize("earlier_runs", [(1, 1), (2, 2), (1, 4), (3, 60)], ids=str)
@pytest.mark.parametrize("steps", [1, 2, 4])
def test_three_runs_after_any_speed_ups_30_percent_is_caught(rule, earlier_runs, steps):
    generator, hits = random.Random(0), 0
    for _ in range(200):
        levels = [(1.0, 3)]
        for _ in range(steps):
            levels.insert(
                0, (levels[0][0] * generator.choice([1.4, 2, 200]), generator.randint(*earlier_runs))
            )
        *costs, now = series(generator, 0.01, *levels, (1.3, 1))
        hits += caught(costs, rule, now)
    assert hits >= 180


@every_rule
def test_scaling_the_early_runs_never_hides_a_later_regression(rule):
    generator = random.Random(1)
    for _ in range(1000):
        scale = math.exp(generator.choice([0.1, 1, 5]) * generator.uniform(-1, 1))
        levels = (
            (scale, generator.randint(1, 40)),
            (1, generator.randint(3, 40)),
            (1.4, generator.randint(1, 40)),
        )
        *costs, now = series(generator, 0.005, *levels)
        assert caught(costs, rule, now), levels


@every_rule
def test_a_regression_stays_one_until_it_is_mended_or_accepted(rule):
    generator = random.Random(2)
    for _ in range(40):
        good, factor = generator.randint(2, 40), generator.choice([1.3, 2, 790])
        costs = series(generator, 0.005, (1, good), (factor, 300))
        assert all(caught(costs[:at], rule, costs[at]) for at in (*range(good + 1, good + 8), 99, good + 299))
        assert not caught(costs, rule, 0)
        assert not caught(costs, rule, costs[-1], {len(costs) - 2})
        assert caught(costs, rule, math.log(1.3 * factor), {len(costs) - 2})


def test_a_regression_that_is_also_noisier_does_not_hide_in_its_noise():
    generator = random.Random(3)
    costs = series(generator, 0.005, (1, 10)) + series(generator, 0.08, (1.3, 100))
    assert caught(costs, DEVICE, math.log(1.3))


@pytest.mark.parametrize("rule", [DEVICE, HOST], ids=["device", "host"])
@pytest.mark.parametrize("runs", [1, 2, 3, 10])
def test_a_regression_that_was_mended_is_caught_again(rule, runs):
    assert caught(series(random.Random(4), 0.005, (1, 6), (1.3, runs), (1, 3)), rule, math.log(1.2))


@every_rule
def test_the_unit_does_not_matter_and_the_steps_are_where_they_were_put(rule):
    for scale in (1e-9, 1, 1e6):
        costs = series(random.Random(5), 0.01, (3 * scale, 7), (scale, 30), (2 * scale, 4))
        assert find_levels(costs, rule) == [range(7), range(7, 37), range(37, 41)]


@pytest.mark.parametrize("noise", [0.002, 0.02, 0.1])
def test_noise_alone_makes_no_step_and_sets_the_band(noise):
    costs = series(random.Random(6), noise, (1, 3000))
    assert len(find_levels(costs, DEVICE)) == 1
    bands = sorted(fit(costs[:end], DEVICE).band for end in range(100, 1000, 30))
    assert bands[len(bands) // 2] == pytest.approx(math.hypot(DEVICE.floor, 4 * noise), rel=0.15)
