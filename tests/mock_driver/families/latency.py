"""Each load of a chase takes the latency of the level that holds its buffer."""

from tests.mock_driver.mock.speeds import latency_ns, level_of


def chase(launch):
    (loads,) = launch.template
    return launch.chase_s(launch.arguments.iterations * loads, launch.arguments.position)


def chase_shared(launch):
    (loads,) = launch.template
    return launch.cycles_s(launch.arguments.iterations * loads * launch.card.latency_cycles["shared"])


SECONDS = {"chase": chase, "chase_shared": chase_shared}
VALUES = {
    "level": lambda case: latency_ns(case.card, case.params["level"]),
    "ladder": lambda case: latency_ns(case.card, level_of(case.card, case.params["bytes"])),
}
