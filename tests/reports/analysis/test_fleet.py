"""Ranking the devices of one model."""

from dataclasses import replace

import pytest

from tests.support.fleets import fleet_of, fully_checked, without_family
from tests.support.synthetic import make_run, scaled
from warpmeter.reports.analysis import analyse
from warpmeter.reports.analysis.fleet import outliers, rankings


def ranking(runs):
    (standings,) = rankings({run.label: analyse(run) for run in runs}).values()
    return standings


@pytest.mark.parametrize("count", [5, 40])
def test_a_healthy_fleet_has_no_outlier(count):
    assert outliers(ranking(fleet_of(count))) == []


def test_four_runs_are_too_few_to_rank():
    assert rankings({run.label: analyse(run) for run in fleet_of(4)}) == {}


def test_a_noisy_fleet_needs_a_larger_gap():
    runs = [scaled(run, 0.8) for run in fleet_of(40, spread=0.03)]
    runs[3] = scaled(runs[3], 0.97)
    runs[4] = scaled(runs[4], 0.7)
    assert [standing.device.label for standing in outliers(ranking(runs))] == ["node4"]


def test_an_outlier_is_slow_or_lacks_a_result_and_a_default_run_ranks_among_quick_ones():
    runs = fleet_of(12)
    runs[3] = scaled(runs[3], 0.85, lambda row: row.family == "bandwidth")
    runs[5] = without_family(runs[5], "tensor")
    runs[10] = fully_checked(replace(make_run(), label="node10"))
    found = {each.device.label: (set(each.outlying), set(each.lacking)) for each in outliers(ranking(runs))}
    assert found == {
        "node3": ({"DRAM read", "DRAM triad"}, set()),
        "node5": (set(), {"tensor fp16", "tensor fp8"}),
    }
