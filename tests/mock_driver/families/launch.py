"""An empty kernel takes one cycle, so each launch costs the device only its fixed gap."""

from tests.mock_driver.mock.speeds import LAUNCH_NS

SECONDS = {"touch": lambda launch: launch.cycles_s(1)}
VALUES = dict.fromkeys(["enqueue", "round_trip", "gap", "graph_enqueue", "graph_gap"], lambda case: LAUNCH_NS)
