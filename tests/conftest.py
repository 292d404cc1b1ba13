"""Tests marked `gpu` are skipped, with the reason, where no GPU can be used."""

from functools import cache

import pytest

from warpmeter.hardware.machine import usable_driver
from warpmeter.hardware.probe import NoGpu


@cache
def _why_no_gpu():
    try:
        usable_driver()
    except NoGpu as reason:
        return str(reason)
    return ""


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := _why_no_gpu()):
        pytest.skip(f"No GPU: {reason}")
