"""One device against the others of its model."""

import pytest

from tests.support.synthetic import result
from warpmeter.record import Bound
from warpmeter.reports.compare.fleet import judge_fleet, judge_identical

CAPPED = {"evidence": {"sensors": {"throttle": ["power_cap"]}}}


def dram(gbps, **fields):
    return result("gpu0/bandwidth/dram/cupy", gbps, "GB/s", **fields)


@pytest.mark.parametrize(
    ("others", "gbps", "verdict"),
    [
        ([1000, 1001, 999, 1000], 960, "within noise"),
        ([1000, 1001, 999, 1000], 940, "slower"),
        ([1000, 1001, 999, 1000], 1060, "faster"),
        ([1000, 1030, 970, 1040], 900, "within noise"),
        ([1000, 1030, 970, 1040], 700, "slower"),
    ],
)
def test_an_outlier_lies_beyond_the_fleets_own_spread(others, gbps, verdict):
    *of_others, finding = judge_fleet([dram(each) for each in (*others, gbps)])
    assert finding.verdict == verdict
    assert finding.change.speedup.value == pytest.approx(gbps / 1000)
    assert {other.verdict for other in of_others} == {"within noise"}


def test_a_wide_interval_makes_no_outlier():
    findings = judge_fleet([dram(900, noise=0.2), *(dram(1000) for _ in range(4))])
    assert findings[0].verdict == "cannot tell"


@pytest.mark.parametrize(
    ("fields", "meets_power_limit", "min_share"),
    [
        ({}, False, 0.94),
        ({}, True, 0.88),
        ({"library": True}, False, 0.88),
        (CAPPED, False, 0.88),
        ({"bound": Bound("host_link")}, False, 0.75),
    ],
)
def test_identical_gpus_may_differ_by_what_their_chips_do(fields, meets_power_limit, min_share):
    others = [dram(gbps, **fields) for gbps in (990, 1000, 1010)]

    def fails_at(share):
        return judge_identical(
            dram(1000 * share, **fields), others, meets_power_limit=meets_power_limit
        ).fails

    assert fails_at(min_share - 0.005)
    assert not fails_at(min_share + 0.005)


def test_a_gpu_whose_interval_reaches_the_others_does_not_lag():
    assert judge_identical(dram(900, noise=0.2), [dram(1000)]).verdict == "cannot tell"
