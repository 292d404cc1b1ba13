"""Sizing, warming and stopping, on timers with synthetic speeds."""

import itertools
import math
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

from warpmeter.kernels._cuda.timestamps import TIMESTAMP, elapsed
from warpmeter.measure import measurement, sampling
from warpmeter.measure.timers import Sample
from warpmeter.record import Result
from warpmeter.record.model import UNSCHEDULED
from warpmeter.workload import Counters, Workload, WrongOutput, expect

WORKLOAD = Workload(unit="GFLOP/s", work_per_iteration=1000, verify=lambda: None)
BLANK = Result(family="f", name="n", device="cpu", frontend="numba")


class Planted:
    def __init__(self, iteration_s, delays=(), clocks=()):
        self.iteration_s, self.asked = iteration_s, []
        self.delays = itertools.chain(delays, itertools.repeat(0))
        self.clocks = itertools.chain(clocks, itertools.repeat(2000))

    def __call__(self, iterations):
        self.asked.append(iterations)
        return Sample(iterations, iterations * self.iteration_s + next(self.delays), next(self.clocks))


@pytest.mark.parametrize("effort", [sampling.SWEEP, sampling.HEADLINE, sampling.THOROUGH])
@pytest.mark.parametrize("iteration_s", [1e-9, 3e-7, 1e-4, 4e-3])
def test_a_sample_lasts_5_to_20_ms_and_no_launch_longer(effort, iteration_s):
    timer = Planted(iteration_s)
    assert 0.005 <= sampling.warm_up(timer, WORKLOAD, effort) * iteration_s <= 0.02
    assert timer.asked[0] == 1 and max(timer.asked) * iteration_s <= 0.02


@pytest.mark.parametrize("when", range(4))
def test_an_interruption_does_not_leave_the_samples_short(when):
    timer = Planted(1e-8, delays=[0] * when + [0.1])
    assert sampling.warm_up(timer, replace(WORKLOAD, warm_iterations=10**6), sampling.SWEEP) * 1e-8 >= 0.005
    assert len(timer.asked) < 12


def test_warming_covers_the_lap_and_respects_the_most_iterations():
    timer = Planted(1e-6)
    assert (
        sampling.warm_up(timer, replace(WORKLOAD, warm_iterations=1000, max_iterations=32), sampling.SWEEP)
        == 32
    )
    assert sum(timer.asked) >= 1000


def test_warming_waits_for_the_clock_to_settle():
    timer = Planted(0.01, clocks=range(1000, 2000, 100))
    sampling.warm_up(timer, WORKLOAD, replace(sampling.SWEEP, settle_s=math.inf))
    assert len(timer.asked) == 12


def test_sampling_stops_when_steady_and_goes_on_when_not():
    patient = replace(sampling.SWEEP, budget_s=math.inf)
    assert len(sampling.collect(Planted(0.01), 1, patient)) == 7
    assert len(sampling.collect(Planted(0.01, delays=[0.01]), 1, patient)) == 9
    assert len(sampling.collect(Planted(0.01, delays=itertools.cycle([0, 1])), 1, patient)) == 200


@pytest.fixture
def planted(monkeypatch):
    """Workloads that bring their own timers."""
    monkeypatch.setattr(measurement, "open_timer", lambda w, *_: nullcontext(w.evidence["timer"]))
    return lambda timer, **changes: replace(WORKLOAD, evidence={"timer": timer}, **changes)


def test_the_fastest_shape_is_measured_for_a_fixed_amount_of_work(planted):
    shapes = [planted(Planted(1e-6)), planted(Planted(2e-6), work_per_iteration=5000), planted(Planted(1e-5))]
    result = measurement.measure(BLANK, shapes, None, sampling.SWEEP)
    assert (result.value, result.clock_mhz) == (pytest.approx(2.5), 2000)
    assert result.evidence["shapes_tried"] == 3 and result.flags == ()


@pytest.mark.parametrize(("cycles", "flags"), [(4.03, ()), (4.6, (UNSCHEDULED,)), (3.4, (UNSCHEDULED,))])
def test_a_latency_that_the_stall_counts_do_not_predict_is_flagged(planted, cycles, flags):
    chain = planted(Planted(cycles * 1000 / 2e9), unit="cycles")
    chain.evidence["scheduled_cycles"] = 4
    result = measurement.measure(BLANK, [chain], None, sampling.SWEEP)
    assert (result.value, result.flags) == (pytest.approx(cycles), flags)


def test_a_wrong_output_gets_no_timing(planted):
    timer = Planted(1e-6)
    wrong = planted(timer, verify=lambda: expect("the sums", [1, 2, math.nan], [1, 2, 3]))
    with pytest.raises(WrongOutput, match="the sums: 1 of 3 wrong; element 2 is nan, not 3"):
        measurement.measure(BLANK, [wrong], None, sampling.SWEEP)
    assert timer.asked == []


@pytest.mark.parametrize("iteration_s", [0, -1e-6, math.inf, math.nan])
def test_an_impossible_time_is_flagged(planted, iteration_s):
    result = measurement.measure(
        BLANK, [planted(Planted(iteration_s), max_iterations=64)], None, sampling.SWEEP
    )
    assert "invalid" in result.flags


def test_a_launch_lasts_from_an_sms_first_begin_to_its_last_end():
    begin = np.array([(100, 50, 0), (300, 150, 0), (9000, 50, 1), (5, 50, 2)], TIMESTAMP)
    end = np.array(
        [(900, 450, 0), (1100, 550, 0), (9900, 500, 1), (99999, 60, 3)], TIMESTAMP
    )  # the last one moved
    assert elapsed(begin, end) == Counters(cycles=1000, clock_mhz=2000)
