"""Copies at once do not slow each other. `test_node.py` has the benchmarks that need several GPUs."""

from tests.mock_driver.mock.driver import copy_ns


def host_gbps(case):
    size_bytes = case.evidence["footprint_bytes"]
    return case.params["ways"] * size_bytes / copy_ns(size_bytes, case.card.link_gbps)


VALUES = {"host": host_gbps}
