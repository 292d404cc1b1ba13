"""Chains of FMAs run at the card's peak, or at the latency of one FMA where they are too few."""


def chains(launch):
    dtype, count, steps = launch.template
    chain_length = launch.arguments.iterations * steps
    values_per_register = 2 if dtype in ("fp16", "bf16") else 1
    issue_s = launch.fmas_s(chain_length * count * values_per_register, dtype)
    return max(issue_s, launch.cycles_s(chain_length * launch.card.latency_cycles["fma"]))


SECONDS = {"chains": chains}
VALUES = {
    "peak": lambda case: case.card.gflops(case.params["dtype"]),
    "latency": lambda case: case.card.latency_cycles["fma"],
}
