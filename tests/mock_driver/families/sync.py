"""Lanes that add to the same word take turns. Barriers and fences are `instructions.repeat`."""

from tests.mock_driver.families.instructions import STEP_CYCLES
from tests.mock_driver.mock.speeds import whole_card_rate

WARP = 32
UNCONTENDED_ADDS_PER_SM_CYCLE = {"in_shared": 32, "in_global": 8}


def adds_per_sm_cycle(space, sharers):
    return UNCONTENDED_ADDS_PER_SM_CYCLE[space] / min(sharers, WARP)


def atomics(launch):
    space, adds, _ = launch.template
    rate = adds_per_sm_cycle(space, launch.arguments.sharers)
    return launch.work_s(launch.arguments.iterations * adds, per_sm_cycle=rate)


def atomic_gops(case, space):
    return whole_card_rate(case.card, adds_per_sm_cycle(space, case.params["sharers"]))


SECONDS = {"atomics": atomics}
VALUES = {
    "barrier": lambda case: STEP_CYCLES,
    "fence": lambda case: STEP_CYCLES,
    "threadfence": lambda case: STEP_CYCLES,
    "shared_atomic": lambda case: atomic_gops(case, "in_shared"),
    "global_atomic": lambda case: atomic_gops(case, "in_global"),
}
