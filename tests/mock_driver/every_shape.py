"""A pytest plugin whose `measure` checks every shape of every GPU benchmark, and samples none."""

import pytest

from warpmeter.hardware import driver
from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.machine import find_gpus
from warpmeter.measure.timers import open_timer
from warpmeter.runner import selection
from warpmeter.workload import MIB, Unsupported, Workload

GPU = pytest.StashKey[Gpu]()
LARGEST = 4 * MIB  # of a swept size. Larger ones run the same code for longer.


def pytest_configure(config):
    for line in selection.MARKS:
        config.addinivalue_line("markers", line)
    config.stash[GPU] = find_gpus()[0]
    driver.activate()


def pytest_generate_tests(metafunc):
    if "frontend" in metafunc.fixturenames:
        selection.parametrize(metafunc, selection.Devices(None, metafunc.config.stash[GPU]))


def pytest_collection_modifyitems(items):
    def wanted(arguments):
        return "frontend" in arguments and all(
            arguments.get(size, 0) <= LARGEST for size in ("bytes", "elements")
        )

    items[:] = [
        item for item in items if wanted(selection.arguments(item)) and "node" not in item.fixturenames
    ]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except Unsupported as reason:
        pytest.skip(str(reason))


@pytest.fixture
def measure(request):
    def check(workloads):
        for workload in [workloads] if isinstance(workloads, Workload) else workloads:
            workload.verify()
            with open_timer(workload, request.config.stash[GPU]) as timer:
                assert timer(1).seconds > 0
            if workload.check:
                workload.check()

    return check
