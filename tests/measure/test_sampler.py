"""Sizing, warming and stopping, on timers with synthetic speeds."""

import itertools
import math
import random
from dataclasses import replace

import numpy as np
import pytest

from warpmeter.kernels._cuda.timestamps import TIMESTAMP, elapsed
from warpmeter.measure.sampler import HEADLINE, SWEEP, THOROUGH, Sampler, measure, sample_in_turn
from warpmeter.measure.stopping import MAX_SAMPLES, Count, DeviceTime, WallTime
from warpmeter.measure.timers import Sample, TimedWorkload
from warpmeter.record import Result
from warpmeter.record.model import UNSCHEDULED
from warpmeter.workload import Counters, WrongOutput, expect

DECLARED = Result(family="f", name="n", device="cpu", frontend="numba")


class SyntheticTimer:
    """A timer of a set speed. Its first samples are longer by `delays_s`, and have the `clocks_mhz`."""

    def __init__(self, iteration_s, delays_s=(), clocks_mhz=()):
        self.iteration_s = iteration_s
        self.delays_s = itertools.chain(delays_s, itertools.repeat(0))
        self.clocks_mhz = itertools.chain(clocks_mhz, itertools.repeat(2000))
        self.asked = []  # the iterations of each sample

    def __call__(self, meanwhile, iterations):
        self.asked.append(iterations)
        seconds = iterations * self.iteration_s + next(self.delays_s)
        return Sample(iterations, seconds, next(self.clocks_mhz))


def workload_of(timer, **changes):
    workload = TimedWorkload(unit="GFLOP/s", work_per_iteration=1000, verify=lambda: None, sample=timer)
    return replace(workload, **changes)


def iterations_after_warm_up(workload, plan):
    with Sampler(workload, device=None) as sampler:
        sampler.warm_up(plan.sample_s, plan.settle_s)
    return sampler.iterations


def samples_taken(timer, rule):
    """How many samples the rule asks for."""
    with Sampler(workload_of(timer), device=None) as sampler:
        return len(sampler.take_until(rule))


def measured(*candidates):
    return measure(DECLARED, candidates, device=None, plan=SWEEP)


@pytest.mark.parametrize("plan", [SWEEP, HEADLINE, THOROUGH])
@pytest.mark.parametrize("iteration_s", [1e-9, 3e-7, 1e-4, 4e-3])
def test_a_sample_lasts_5_to_20_ms_and_no_launch_longer(plan, iteration_s):
    timer = SyntheticTimer(iteration_s)
    assert 0.005 <= iterations_after_warm_up(workload_of(timer), plan) * iteration_s <= 0.02
    assert timer.asked[0] == 1
    assert max(timer.asked) * iteration_s <= 0.02


@pytest.mark.parametrize("when", range(4))
def test_an_interruption_does_not_leave_the_samples_short(when):
    timer = SyntheticTimer(1e-8, delays_s=[0] * when + [0.1])
    assert iterations_after_warm_up(workload_of(timer, warm_iterations=10**6), SWEEP) * 1e-8 >= 0.005
    assert len(timer.asked) < 12


def test_warming_covers_the_lap_and_respects_the_most_iterations():
    timer = SyntheticTimer(1e-6)
    workload = workload_of(timer, warm_iterations=1000, max_iterations=32)
    assert iterations_after_warm_up(workload, SWEEP) == 32
    assert sum(timer.asked) >= 1000


def test_warming_waits_for_the_clock_to_settle():
    timer = SyntheticTimer(0.01, clocks_mhz=range(1000, 2000, 100))
    iterations_after_warm_up(workload_of(timer), replace(SWEEP, settle_s=math.inf))
    assert len(timer.asked) == 12


def test_sampling_stops_when_steady_and_goes_on_when_not():
    patient = replace(SWEEP.rule, budget_s=math.inf)
    assert samples_taken(SyntheticTimer(0.01), patient) == 7
    assert samples_taken(SyntheticTimer(0.01, delays_s=[0.01]), patient) == 9
    assert samples_taken(SyntheticTimer(0.01, delays_s=itertools.cycle([0, 1])), patient) == 200


@pytest.mark.parametrize(
    ("rule", "count"),
    [
        (replace(SWEEP.rule, budget_s=0), 7),
        (Count(4), 4),
        (WallTime(0), 1),
        (DeviceTime(0), 0),
        (DeviceTime(0, min_samples=3), 3),
        (DeviceTime(2.5), 6),
        (DeviceTime(math.inf), MAX_SAMPLES),
    ],
)
def test_where_each_rule_stops_unsteady_samples(rule, count):
    assert samples_taken(SyntheticTimer(0.01, delays_s=itertools.cycle([0, 1])), rule) == count


def test_sampling_in_turn_leaves_the_users_random_numbers_alone():
    before = random.getstate()
    assert sample_in_turn([lambda: "a", lambda: "b", lambda: "c"], Count(20)) == [["a", "b", "c"]] * 20
    assert random.getstate() == before


def test_the_fastest_configuration_is_measured_for_a_fixed_amount_of_work():
    result = measured(
        workload_of(SyntheticTimer(1e-6)),
        workload_of(SyntheticTimer(2e-6), work_per_iteration=5000),
        workload_of(SyntheticTimer(1e-5)),
    )
    assert (result.value, result.clock_mhz) == (pytest.approx(2.5), 2000)
    assert result.evidence["shapes_tried"] == 3
    assert result.flags == ()


@pytest.mark.parametrize(("cycles", "flags"), [(4.03, ()), (4.6, (UNSCHEDULED,)), (3.4, (UNSCHEDULED,))])
def test_a_latency_that_the_stall_counts_do_not_predict_is_flagged(cycles, flags):
    timer = SyntheticTimer(cycles * 1000 / 2e9)
    result = measured(workload_of(timer, unit="cycles", evidence={"scheduled_cycles": 4}))
    assert (result.value, result.flags) == (pytest.approx(cycles), flags)


def test_a_wrong_output_gets_no_timing():
    timer = SyntheticTimer(1e-6)
    wrong = workload_of(timer, verify=lambda: expect("the sums", [1, 2, math.nan], [1, 2, 3]))
    with pytest.raises(WrongOutput, match="the sums: 1 of 3 wrong; element 2 is nan, not 3"):
        measured(wrong)
    assert timer.asked == []


@pytest.mark.parametrize("iteration_s", [0, -1e-6, math.inf, math.nan])
def test_an_impossible_time_is_flagged(iteration_s):
    assert "invalid" in measured(workload_of(SyntheticTimer(iteration_s), max_iterations=64)).flags


def test_a_launch_lasts_from_an_sms_first_begin_to_its_last_end():
    begin = np.array([(100, 50, 0), (300, 150, 0), (9000, 50, 1), (5, 50, 2)], TIMESTAMP)
    moved_to_another_sm = (99999, 60, 3)
    end = np.array([(900, 450, 0), (1100, 550, 0), (9900, 500, 1), moved_to_another_sm], TIMESTAMP)
    assert elapsed(begin, end) == Counters(cycles=1000, clock_mhz=2000)
