"""A missing tool must not let CI pass by skipping."""

import pytest

from tests.support.needs import needs

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
def test_a_missing_tool_skips_with_its_reason_but_fails_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    needs(True, "present")
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="no g") as raised:
        needs(False, "no g++")
    assert raised.type is outcome
