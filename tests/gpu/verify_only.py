"""A pytest plugin that makes the suite a check of outputs: each kernel is verified, and none timed."""

from dataclasses import replace

import pytest

from warpmeter.hardware import driver
from warpmeter.runner import replay, selection
from warpmeter.runner.precompile import builds


def verify(item, declared, candidates, device, mode):
    """Stand in for `measure_as_marked`: verify each candidate, and return a result with a dummy sample."""
    for workload in candidates:
        workload.verify()
    driver.synchronize()
    return replace(declared, samples_s=(1.0,))


def pytest_configure():
    replay.MODE = "full"
    selection.measure_as_marked = verify
    replay.Replay.into = lambda *_: None


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """Keep the first case of each benchmark that brings a kernel of its own."""
    yield
    chosen = {}
    for item in items:
        if "frontend" not in item.fixturenames:
            continue
        choices = [value for value in item.callspec.params.values() if isinstance(value, str)]
        key = item.function, item.callspec.params["frontend"], *choices, *builds(item)
        chosen.setdefault(key, item)
    items[:] = chosen.values()
