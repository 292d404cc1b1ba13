"""A missing tool skips a test on a contributor's machine, and fails it in CI."""

import os

import pytest


def needs(condition, reason):
    """Go on only if `condition` holds. It works in a test, in a fixture and at the top of a module."""
    if condition:
        return
    if os.environ.get("CI"):
        pytest.fail(f"CI must not skip this: {reason}", pytrace=False)
    pytest.skip(reason, allow_module_level=True)
