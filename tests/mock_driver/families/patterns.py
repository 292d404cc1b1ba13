"""Every pass moves its bytes at the speed of DRAM, in whatever order. The values count elements."""

SECONDS = {
    "to_floats": lambda launch: launch.traffic_s((16 + 16) * launch.threads),  # four floats in, and four out
    "to_mask": lambda launch: launch.traffic_s((16 + 4) * launch.threads),  # four floats in, four bytes out
    "any_set": lambda launch: launch.traffic_s(4 * 8 * launch.threads),  # four 64-bit words in
    "permute": lambda launch: launch.traffic_s(4 * 12 * launch.threads),  # four of: index, word in, word out
}

# The last pass reads a float and writes a byte. Each of the three before it reads a float and writes one.
THRESHOLD_BYTES_PER_ELEMENT = {"fused": 5, "passes": 3 * 8 + 5}
VALUES = {
    "threshold": lambda case: case.card.dram_gbps / THRESHOLD_BYTES_PER_ELEMENT[case.params["form"]],
    "any": lambda case: case.card.dram_gbps,
    "gather": lambda case: case.card.dram_gbps / 12,
    "scatter": lambda case: case.card.dram_gbps / 12,
}
