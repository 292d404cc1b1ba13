"""Global memory runs at the speed of the level that holds the buffer, and shared memory at its banks'."""

import math

from tests.mock_driver.mock.speeds import gbps_of, whole_card_rate

FETCHED_FLOATS = 16  # a load of one float brings in this many
BANKS = 32  # each gives 4 bytes a cycle
STREAMED_ARRAYS = {"write_only": 1, "copy": 2, "triad": 3}


def read_tiles(launch):
    """A tile gives each thread of a block `loads` vectors, and each of their floats takes `steps` FMAs."""
    width, _, loads, steps = launch.template
    vectors = launch.arguments.tiles * loads * launch.block_threads
    floats_per_vector = max(width, min(launch.arguments.pitch, FETCHED_FLOATS))
    memory_s = launch.traffic_s(4 * floats_per_vector * vectors, launch.level_at(launch.arguments.data))
    return max(memory_s, launch.fmas_s(vectors * width * steps / launch.threads))


def stream(launch):
    """A tile gives each thread of a block `loads` vectors of 16 bytes, in each array."""
    op, loads, _ = launch.template
    return launch.traffic_s(STREAMED_ARRAYS[op] * 16 * launch.arguments.tiles * loads * launch.block_threads)


def read_shared(launch):
    """Lanes that lie `pitch` words apart use only some of the banks."""
    width, loads = launch.template
    banks_used = width * BANKS / math.gcd(launch.arguments.pitch, BANKS)
    return launch.work_s(launch.arguments.iterations * loads * width, per_sm_cycle=banks_used)


def cache_gbps(case):
    if case.params["level"] == "shared":
        return whole_card_rate(case.card, 4 * BANKS)
    return gbps_of(case.card, case.params["level"])


def roofline_gflops(case):
    return min(case.card.dram_gbps * case.params["flop_per_byte"], case.card.gflops("fp32"))


SECONDS = {"read_tiles": read_tiles, "stream": stream, "read_shared": read_shared}
VALUES = {
    "dram": lambda case: case.card.dram_gbps,
    "tuned": lambda case: case.card.dram_gbps,
    "cache": cache_gbps,
    "stride": lambda case: case.card.dram_gbps / min(case.params["stride"], FETCHED_FLOATS),
    "banks": lambda case: whole_card_rate(case.card, 4 * BANKS / case.params["ways"]),
    "roofline": roofline_gflops,
}
