"""The memory test writes every byte and reads it back, and counts it once."""

SECONDS = {"find_wrong": lambda launch: launch.traffic_s(4 * launch.arguments.count)}
VALUES = {"patterns": lambda case: case.card.dram_gbps / 2}
