"""Reads and chases run as in `bandwidth` and `latency`, and every busy SM slows a chase."""

from tests.mock_driver.mock.speeds import gbps_of, latency_ns, level_of

TILE_BYTES = 16 * 4 * 256  # four vectors of 16 bytes for each of 256 threads


def slowdown(card, busy_sms):
    return 1 + busy_sms / card.sms


def chase_under_load(launch):
    (loads,) = launch.template
    alone_s = launch.chase_s(launch.arguments.iterations * loads, launch.arguments.position)
    return alone_s * slowdown(launch.card, launch.blocks)


def link_apart(launch):
    """Each node takes two indices in, and one pointer out."""
    return launch.traffic_s(3 * 8 * launch.arguments.count)


def to_shared(launch):
    return launch.traffic_s(launch.arguments.tiles * TILE_BYTES, launch.level_at(launch.arguments.data))


SECONDS = {"chase_under_load": chase_under_load, "link_apart": link_apart, "to_shared": to_shared}
VALUES = {
    "footprint": lambda case: gbps_of(case.card, level_of(case.card, case.params["bytes"])),
    "loaded": lambda case: latency_ns(case.card, "DRAM") * slowdown(case.card, 1 + case.params["loaders"]),
    "tlb": lambda case: latency_ns(case.card, level_of(case.card, case.params["bytes"])),
    "to_shared": lambda case: gbps_of(case.card, case.params["level"]),
}
