"""Copies have no kernel. `mock/driver.py` counts their bytes."""

from tests.mock_driver.mock.driver import copy_ns


def copy_gbps(case):
    link_gbps = case.card.host_gbps(pinned=case.params["memory"] == "pinned")
    return case.params["bytes"] / copy_ns(case.params["bytes"], link_gbps)


VALUES = {"copy": copy_gbps}
