"""A pytest plugin that makes the suite a check of outputs: each kernel is verified, and none timed."""

from dataclasses import replace

import pytest

from warpmeter.hardware import driver
from warpmeter.measure import measurement
from warpmeter.runner import plugin
from warpmeter.runner.precompile import builds


def verify(declared, candidates, device, rule):
    for workload in candidates:
        workload.verify()
    driver.synchronize()
    return replace(declared, samples_s=(1.0,))


@pytest.hookimpl(trylast=True)
def pytest_configure(config):
    config.stash[plugin.INSTRUMENT].mode = "full"
    measurement.measure = verify
    plugin.Replay.into = lambda *_: None


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """Keep the first case of each benchmark that brings a kernel of its own."""
    yield
    chosen = {}
    for item in (item for item in items if "frontend" in item.fixturenames):
        choices = [value for value in item.callspec.params.values() if isinstance(value, str)]
        chosen.setdefault((item.function, item.callspec.params["frontend"], *choices, *builds(item)), item)
    items[:] = chosen.values()
