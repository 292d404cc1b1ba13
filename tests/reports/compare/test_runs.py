"""One result against the same result of another run."""

from dataclasses import replace

import pytest

from tests.support.synthetic import make_run, result
from warpmeter.reports.compare.finding import State
from warpmeter.reports.compare.runs import judge_result


def latency(ns, device="gpu0", **fields):
    return result(f"{device}/latency/level/numba", ns, "ns", **fields)


@pytest.mark.parametrize(
    ("device", "ns", "fields", "verdict", "state"),
    [
        ("gpu0", 95, {}, "faster", State.PASSED),
        ("gpu0", 105, {}, "slower", State.FAILED),
        ("gpu0", 101, {}, "within noise", State.PASSED),
        ("cpu", 105, {}, "within noise", State.PASSED),
        ("cpu", 125, {}, "slower", State.FAILED),
        ("gpu0", 105, {"noise": 0.1}, "cannot tell", State.UNCHECKED),
        ("gpu0", 100, {"noise": 0.1}, "cannot tell", State.UNCHECKED),
        ("gpu0", 150, {"flags": ("shared",)}, "cannot tell", State.UNCHECKED),
        ("gpu0", 100, {"flags": ("shared",)}, "cannot tell", State.UNCHECKED),
        ("gpu0", 150, {"version": 99}, "defined differently", State.UNCHECKED),
        ("gpu0", 150, {"flags": ("invalid",)}, "invalid", State.UNCHECKED),
        ("gpu0", 0, {}, "invalid", State.UNCHECKED),
    ],
)
def test_a_difference_is_told_from_noise(device, ns, fields, verdict, state):
    finding = judge_result(latency(ns, device, **fields), latency(100, device))
    assert (finding.verdict, finding.state) == (verdict, state)


def test_too_few_samples_give_a_ratio_and_no_verdict():
    finding = judge_result(replace(latency(200), samples_s=(200e-9,) * 5), latency(100))
    assert finding.verdict == "cannot tell"
    assert finding.change.ratio.value == pytest.approx(2)


def test_a_lower_rate_is_slower():
    before, after = (result("gpu0/bandwidth/dram/cupy", gbps, "GB/s") for gbps in (3000, 2000))
    finding = judge_result(after, before)
    assert str(finding.change) == "50% slower"
    assert (finding.before, finding.after) == pytest.approx((3000, 2000))


@pytest.mark.parametrize(
    ("key", "within", "beyond"),
    [
        ("bandwidth/dram/cupy/op=read", 1.01, 1.04),
        ("transfer/copy/cupy/bytes=67108864/direction=to_host/memory=pinned", 1.08, 1.13),
        ("launch/gap/cupy/arguments=1", 1.18, 1.23),  # the device times it, but the driver sets its pace
        ("offload/apply/cupy/data=copied/elements=256/op=xor", 1.18, 1.23),
    ],
)
def test_each_kind_of_benchmark_has_its_allowance_for_noise(key, within, beyond):
    (baseline,) = (row for row in make_run(cpu=False).results if row.key == key)

    def verdict_at(time_factor):
        slowed = replace(baseline, samples_s=tuple(time_factor * sample for sample in baseline.samples_s))
        return judge_result(slowed, baseline).verdict

    assert verdict_at(within) == "within noise"
    assert verdict_at(beyond) == "slower"


@pytest.mark.parametrize("other", [{"method": 3}, {"timer": "host"}])
def test_a_function_is_only_compared_by_like_times(other):
    baseline = replace(latency(100), own=True, method=4, timer="device")
    assert judge_result(replace(baseline, **other), baseline).verdict == "defined differently"
