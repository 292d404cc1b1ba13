"""A pytest plugin whose `measure` checks the output and the value of every GPU benchmark on the mock driver.

It takes every launch configuration that a benchmark offers, and needs no sampling: the mock has no noise.
"""

import math

import pytest

from tests.mock_driver.mock import driver as mock_driver
from tests.mock_driver.mock import speeds
from warpmeter.hardware import driver
from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.machine import find_gpus
from warpmeter.measure.timers import open_timer
from warpmeter.runner import selection
from warpmeter.workload import MIB, HostWorkload, Unsupported, Workload

GPU = pytest.StashKey[Gpu]()
LARGEST_SIZE = 4 * MIB  # of a swept size. Larger ones run the same code for longer.
SAMPLE_S = 5e-3  # beside which a launch's fixed cost and the timer's tick are small
HOST_CALLS = 2  # more than one, or a workload that ignored its iterations would pass
TOLERANCE = 0.005


def pytest_configure(config):
    for line in selection.MARKS:
        config.addinivalue_line("markers", line)
    config.stash[GPU] = find_gpus()[0]
    driver.activate()


def pytest_generate_tests(metafunc):
    if "frontend" in metafunc.fixturenames:
        selection.parametrize(metafunc, selection.Devices(None, metafunc.config.stash[GPU]))


def is_wanted(item):
    """Whether it is a benchmark of one GPU, at a size that the host runs quickly."""
    arguments = selection.arguments(item)
    if "frontend" not in arguments or "node" in item.fixturenames:
        return False
    return all(arguments.get(name, 0) <= LARGEST_SIZE for name in ("bytes", "elements"))


def pytest_collection_modifyitems(items):
    items[:] = filter(is_wanted, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except Unsupported as reason:
        pytest.skip(str(reason))


def device_now_s():
    driver.synchronize()
    return mock_driver.instance().clocks.host_ns / 1e9


def seconds_per_host_call(workload):
    """Time a host's workload on the mock's clock, since the real one knows nothing of synthetic speeds."""
    calls = min(HOST_CALLS, workload.max_iterations)
    began_s = device_now_s()
    workload.call(calls)
    return (device_now_s() - began_s) / calls


def seconds_per_iteration(workload, timer, first_s):
    """Time one long sample with the product's timer. `first_s` is the time of a single iteration."""
    if workload.timer == "events":
        first_s = max(first_s - speeds.LAUNCH_NS / 1e9, 1e-9)
    iterations = min(math.ceil(SAMPLE_S / first_s), workload.max_iterations)
    return timer(iterations).seconds / iterations


def value_in(unit, seconds_per_work, card):
    if unit == "ns":
        return seconds_per_work * 1e9
    if unit == "cycles":
        return seconds_per_work * card.held_mhz * 1e6
    return 1e-9 / seconds_per_work


def check_workload(item, workload):
    """Verify a workload's output, and hold its declared work over its time to the mock's synthetic speed."""
    workload.verify()
    with open_timer(workload, item.config.stash[GPU]) as timer:
        first_s = timer(1).seconds
        assert first_s > 0
        if workload.check:
            workload.check()
        if isinstance(workload, HostWorkload):
            seconds = seconds_per_host_call(workload)
        else:
            seconds = seconds_per_iteration(workload, timer, first_s)
    card = mock_driver.instance().card()
    value = value_in(workload.unit, seconds / workload.work_per_iteration, card)
    expected = speeds.expected_value(
        family=item.path.stem.removeprefix("bench_"),
        benchmark=item.originalname.removeprefix("bench_"),
        case=speeds.Case(card, selection.arguments(item), workload.evidence),
    )
    message = f"wrong value: {item.name} gives {value:g} {workload.unit}, and the mock runs at {expected:g}"
    assert value == pytest.approx(expected, TOLERANCE), message


@pytest.fixture
def measure(request):
    def check(workloads):
        if isinstance(workloads, Workload):
            workloads = [workloads]
        for workload in workloads:
            check_workload(request.node, workload)

    return check
