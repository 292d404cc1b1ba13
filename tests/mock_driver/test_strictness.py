"""Each of the mock driver's rules fires."""

import json

import pytest

from tests.mock_driver.cards import TINY
from tests.mock_driver.machine import MockMachine, needs_tools, once

needs_tools()

from tests.mock_driver.misuse import MISTAKES  # noqa: E402

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", MISTAKES)
def test_the_mock_driver_refuses(tmp_path_factory, name):
    def run(folder):
        return MockMachine(folder, TINY).python("-m", "tests.mock_driver.misuse")

    outcome = once(tmp_path_factory, "misuse", run)
    assert outcome.status == 0, outcome.output
    violations = [
        line for line in json.loads(outcome.output)[name].splitlines() if line.startswith("violation")
    ]
    assert violations
    assert MISTAKES[name][1] in violations[0]
