"""Burst, sustained rate and power, on synthetic timers and runs. Nothing here was measured."""

import itertools
import math
from dataclasses import replace
from types import SimpleNamespace

import pytest

import warpmeter
from tests.support.cards import H100
from tests.support.stored_runs import REFERENCE
from tests.support.synthetic import make_run, metered, numbers, result, saved, sustained
from warpmeter.measure import power, watch
from warpmeter.measure.sampler import HEADLINE, measure
from warpmeter.measure.timers import Sample, TimedWorkload
from warpmeter.record import Result
from warpmeter.reports.analysis import analyse
from warpmeter.reports.analysis.dataframe import tidy
from warpmeter.reports.views import energy
from warpmeter.reports.views.families import questions

POWER = ["power_w", "idle_power_w", "work_per_joule"]
DECLARED = Result(family="f", name="n", device="gpu0", frontend="cupy")


class Card:
    """A GPU that does 1,000 FLOP a cycle. `mhz` and `watts` take the seconds since its last rest."""

    def __init__(self, monkeypatch, mhz, watts=lambda busy_s: 500, reasons=()):
        self.mhz = mhz
        self.busy_s = 0
        self.total_s = 0
        sensors = SimpleNamespace(
            power_w=lambda: watts(self.busy_s), throttles=lambda: list(reasons), under_load=dict
        )
        monkeypatch.setattr(watch, "Sensors", lambda _: sensors)
        monkeypatch.setattr(power, "sleep", self.rest)

    def rest(self, seconds):
        self.busy_s = 0
        self.total_s += seconds

    def sample(self, meanwhile, iterations):
        meanwhile()
        mhz = self.mhz(self.busy_s)
        seconds = iterations / mhz / 1e3
        self.busy_s += seconds
        self.total_s += seconds
        return Sample(iterations, seconds, mhz)

    @property
    def workload(self):
        return TimedWorkload(unit="GFLOP/s", work_per_iteration=1e6, verify=lambda: None, sample=self.sample)


def at_power_limit(card):
    return power.measure_at_power_limit(DECLARED, [card.workload], H100, power.WINDOW_S)


def with_power(card):
    return power.measure_with_power(DECLARED, [card.workload], H100, HEADLINE)


def overshooting_mhz(busy_s):
    """The clock under a power controller that first lowers it too far."""
    if busy_s < 0.06:
        return 1800
    return 1300 if busy_s < 0.42 else 1450


def test_the_sustained_rate_comes_after_the_controllers_overshoot(monkeypatch):
    card = Card(monkeypatch, overshooting_mhz)
    row = at_power_limit(card)
    assert (row.value, row.clock_mhz, row.flags) == (pytest.approx(1450), 1450, ())
    assert set(row.evidence["burst"]["clocks_mhz"]) == {1800}
    assert card.total_s < 1.3


def test_a_clock_that_keeps_falling_is_flagged_in_bounded_time(monkeypatch):
    card = Card(monkeypatch, lambda busy_s: 1800 - 400 * busy_s)
    assert "unsettled" in at_power_limit(card).flags
    assert card.total_s < 1.7


@pytest.mark.parametrize("seconds", [0, math.nan, math.inf])
def test_an_impossible_time_does_not_hold_the_gpu_for_ever(monkeypatch, seconds):
    card = Card(monkeypatch, mhz=None)
    card.sample = lambda meanwhile, iterations: Sample(iterations, seconds)
    row = at_power_limit(card)
    assert "invalid" in row.flags
    assert "energy" not in row.evidence


@pytest.mark.parametrize("measured", [at_power_limit, with_power])
def test_the_power_of_earlier_work_is_left_out(monkeypatch, measured):
    row = measured(Card(monkeypatch, mhz=lambda _: 1980, watts=lambda busy_s: 700 if busy_s < 0.2 else 350))
    assert row.evidence["energy"] == pytest.approx({"power_w": 350, "rate": 1980})
    assert "power_w" not in row.sensors


@pytest.mark.parametrize("readings", [[None], [400, None], [0]])
def test_a_sensor_that_does_not_answer_gives_no_power(monkeypatch, readings):
    answers = itertools.cycle(readings)
    card = Card(monkeypatch, mhz=lambda _: 1980, watts=lambda _: next(answers))
    assert "energy" not in with_power(card).evidence


@pytest.mark.parametrize(
    ("mhz", "reasons", "kept"),
    [(1980, ["power_cap"], []), (1700, ["power_cap"], ["power_cap"]), (1980, ["thermal"], ["thermal"])],
)
def test_the_power_cap_counts_only_beside_a_lowered_clock(monkeypatch, mhz, reasons, kept):
    card = Card(monkeypatch, lambda _: mhz, reasons=reasons)
    row = measure(DECLARED, [card.workload], H100, HEADLINE)
    assert (row.sensors["throttle"], "throttled" in row.flags) == (kept, bool(kept))


def test_a_copy_has_no_clock_and_so_no_power_cap():
    copying = watch.Watch(H100)
    copying.throttles = [["power_cap"]] * 7
    assert copying.evidence([math.nan] * 7) == {"sensors": {"throttle": [], "throttled_samples": 0}}


def run_with(watts=400, flags=(), **board):
    """A run of one result that drew `watts`, on a GPU with these changes to its board."""
    peak = result("gpu0/fma/peak/cupy", 60000, "GFLOP/s", {"dtype": "fp32"}, flags=flags)
    run = replace(make_run(cpu=False), results=(metered(peak, watts),))
    (gpu,) = run.gpus
    gpu = replace(gpu, board=replace(gpu.board, idle_power_w=70, **board))
    return replace(run, gpus=(gpu,))


def test_watts_and_work_per_joule_reach_the_table_and_the_page(tmp_path):
    assert list(warpmeter.load(saved(run_with(), tmp_path / "run")).loc[0, POWER]) == [400, 70, 150]
    (section,) = energy.energy_section(analyse(run_with()))
    assert list(section.table.loc[0, ["Power", "Work per joule", "Idle"]]) == ["400 W", "150 GFLOP/J", "70 W"]


@pytest.mark.parametrize(
    "run", [run_with(70), run_with(5000), run_with(mig=True), run_with(flags=("shared",))]
)
def test_a_reading_that_is_not_this_works_gives_no_figure(run):
    assert tidy(analyse(run))[POWER].isna().all(axis=None)
    assert not energy.energy_section(analyse(run))


def test_a_gpu_that_was_busy_has_no_idle_power():
    assert tidy(analyse(run_with(utilisation_percent=60)))["idle_power_w"].isna().all()


def test_a_stored_runs_power_gives_no_figure_per_watt():
    assert warpmeter.load(REFERENCE / "nvidia-h100-80gb-hbm3")[POWER].isna().all(axis=None)
    for row, per_watt in ((sustained(), False), (metered(sustained(), 700), True)):
        (said,) = questions("sustain")[0].paragraphs(analyse(replace(make_run(), results=(row,))).rows)
        assert ("per watt" in said) == per_watt
        assert 700 in numbers(said)


def test_a_users_parameter_does_not_pass_for_a_burst_rate():
    own = result("cpu/bench_a.py/a/python", 5, "ns", {"burst": 32}, own=True)
    table = tidy(analyse(replace(make_run(), results=(own,))))
    assert list(table["param_burst"]) == [32]
    assert table["burst"].isna().all()
