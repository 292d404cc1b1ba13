"""Burst, sustained rate and power, on synthetic timers and runs. Nothing here was measured."""

import itertools
import math
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest

import warpmeter
from tests.support.cards import H100
from tests.support.synthetic import REFERENCE, make_run, metered, numbers, result, saved, sustained
from warpmeter.measure import measurement, sampling, settling, watch
from warpmeter.measure.timers import Sample
from warpmeter.record import Result
from warpmeter.reports.analysis import analyse
from warpmeter.reports.analysis.dataframe import tidy
from warpmeter.reports.views import energy
from warpmeter.reports.views.families import questions
from warpmeter.workload import Workload

POWER = ["power_w", "idle_power_w", "work_per_joule"]


class Card:
    """Does 1,000 FLOP a cycle, at a clock that depends on the time since its last rest."""

    def __init__(self, monkeypatch, mhz, watts=lambda busy_s: 500, reasons=()):
        self.mhz, self.busy_s, self.total_s = mhz, 0, 0
        sensors = SimpleNamespace(
            power_w=lambda: watts(self.busy_s), throttles=lambda: list(reasons), under_load=dict
        )
        monkeypatch.setattr(watch, "Sensors", lambda _: sensors)
        monkeypatch.setattr(settling, "sleep", self.rest)
        monkeypatch.setattr(measurement, "open_timer", lambda _, __, poll: nullcontext(self.timer(poll)))

    def rest(self, seconds):
        self.busy_s, self.total_s = 0, self.total_s + seconds

    def timer(self, poll):
        def sample(iterations):
            poll()
            seconds = iterations / (mhz := self.mhz(self.busy_s)) / 1e3
            self.busy_s, self.total_s = self.busy_s + seconds, self.total_s + seconds
            return Sample(iterations, seconds, mhz)

        return sample

    def measure(self, **how):
        workload = Workload(unit="GFLOP/s", work_per_iteration=1e6, verify=lambda: None)
        declared = Result(family="f", name="n", device="gpu0", frontend="cupy")
        return measurement.measure(declared, [workload], H100, sampling.stopping_rule("quick", True, **how))


def test_the_sustained_rate_comes_after_the_controllers_overshoot(monkeypatch):
    card = Card(monkeypatch, lambda at: 1800 if at < 0.06 else 1300 if at < 0.42 else 1450)
    row = card.measure(sustained=True)
    assert (row.value, row.clock_mhz, row.flags) == (pytest.approx(1450), 1450, ())
    assert set(row.evidence["burst"]["clocks_mhz"]) == {1800} and card.total_s < 1.3


def test_a_clock_that_keeps_falling_is_flagged_in_bounded_time(monkeypatch):
    card = Card(monkeypatch, lambda at: 1800 - 400 * at)
    assert "unsettled" in card.measure(sustained=True).flags and card.total_s < 1.7


@pytest.mark.parametrize("seconds", [0, math.nan, math.inf])
def test_an_impossible_time_does_not_hold_the_gpu_for_ever(monkeypatch, seconds):
    card = Card(monkeypatch, None)
    card.timer = lambda poll: lambda iterations: Sample(iterations, seconds)
    row = card.measure(sustained=True)
    assert "invalid" in row.flags and "energy" not in row.evidence


@pytest.mark.parametrize("how", ["sustained", "energy"])
def test_the_power_of_earlier_work_is_left_out(monkeypatch, how):
    card = Card(monkeypatch, lambda at: 1980, lambda at: 700 if at < 0.2 else 350)
    row = card.measure(**{how: True})
    assert row.evidence["energy"] == pytest.approx({"power_w": 350, "rate": 1980})
    assert "power_w" not in row.sensors


@pytest.mark.parametrize("readings", [[None], [400, None], [0]])
def test_a_sensor_that_does_not_answer_gives_no_power(monkeypatch, readings):
    answers = itertools.cycle(readings)
    assert (
        "energy"
        not in Card(monkeypatch, lambda at: 1980, lambda at: next(answers)).measure(energy=True).evidence
    )


@pytest.mark.parametrize(
    ("mhz", "reasons", "kept"),
    [(1980, ["power_cap"], []), (1700, ["power_cap"], ["power_cap"]), (1980, ["thermal"], ["thermal"])],
)
def test_the_power_cap_counts_only_beside_a_lowered_clock(monkeypatch, mhz, reasons, kept):
    row = Card(monkeypatch, lambda at: mhz, reasons=reasons).measure()
    assert (row.sensors["throttle"], "throttled" in row.flags) == (kept, bool(kept))


def test_a_copy_has_no_clock_and_so_no_power_cap():
    copying = watch.Watch(H100)
    copying.throttles = [["power_cap"]] * 7
    assert copying.evidence([math.nan] * 7) == {"sensors": {"throttle": [], "throttled_samples": 0}}


def run_with(watts=400, flags=(), **board):
    peak = result("gpu0/fma/peak/cupy", 60000, "GFLOP/s", {"dtype": "fp32"}, flags=flags)
    run = replace(make_run(cpu=False), results=(metered(peak, watts),))
    return replace(
        run, gpus=(replace(run.gpus[0], board=replace(run.gpus[0].board, idle_power_w=70, **board)),)
    )


def test_watts_and_work_per_joule_reach_the_table_and_the_page(tmp_path):
    assert list(warpmeter.load(saved(run_with(), tmp_path / "run")).loc[0, POWER]) == [400, 70, 150]
    (section,) = energy.energy_section(analyse(run_with()))
    assert list(section.table.loc[0, ["Power", "Work per joule", "Idle"]]) == ["400 W", "150 GFLOP/J", "70 W"]


@pytest.mark.parametrize(
    "run", [run_with(70), run_with(5000), run_with(mig=True), run_with(flags=("shared",))]
)
def test_a_reading_that_is_not_this_works_gives_no_figure(run):
    assert tidy(analyse(run))[POWER].isna().all(axis=None) and not energy.energy_section(analyse(run))


def test_a_gpu_that_was_busy_has_no_idle_power():
    assert tidy(analyse(run_with(utilisation_percent=60)))["idle_power_w"].isna().all()


def test_a_stored_runs_power_gives_no_figure_per_watt():
    assert warpmeter.load(REFERENCE / "nvidia-h100-80gb-hbm3")[POWER].isna().all(axis=None)
    for row, per_watt in ((sustained(), False), (metered(sustained(), 700), True)):
        (said,) = questions("sustain")[0].paragraphs(analyse(replace(make_run(), results=(row,))).rows)
        assert ("per watt" in said) == per_watt and 700 in numbers(said)


def test_a_users_parameter_keeps_its_column():
    own = result("cpu/bench_a.py/a/python", 5, "ns", {"burst": 32}, own=True)
    assert list(tidy(analyse(replace(make_run(), results=(own,))))["burst"]) == [32]
