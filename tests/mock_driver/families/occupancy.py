"""Work is bound by latency until enough of it is in flight."""

from tests.mock_driver.mock.speeds import latency_ns, whole_card_rate

WARP = 32


def steady(launch):
    """A block's threads share its tickets, and each ticket is worth `iterations`."""
    chains, steps = launch.template
    chain_length = launch.arguments.tickets / launch.block_threads * launch.arguments.iterations * steps
    latency_s = launch.cycles_s(chain_length * launch.card.latency_cycles["fma"])
    return max(launch.fmas_s(chain_length * chains), latency_s)


def walk(launch):
    """All warps chase at once, with one load in each iteration."""
    return launch.chase_s(launch.arguments.iterations, launch.arguments.positions)


def warps_gflops(case):
    fmas_in_flight = WARP * case.params["warps"] * case.params["chains"]
    latency_bound = whole_card_rate(case.card, 2 * fmas_in_flight / case.card.latency_cycles["fma"])
    return min(latency_bound, case.card.gflops("fp32"))


def loads_per_ns(card, warps_per_sm):
    return card.sms * warps_per_sm / latency_ns(card, "DRAM")


SECONDS = {"steady": steady, "walk": walk}
VALUES = {
    "warps": warps_gflops,
    "registers": lambda case: loads_per_ns(case.card, case.evidence["resident_warps"]),
    "in_flight": lambda case: loads_per_ns(case.card, case.params["warps"]),
}
