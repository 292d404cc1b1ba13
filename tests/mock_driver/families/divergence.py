"""A warp takes the time of every path that any of its lanes takes. The first warp stands for all."""

WARP = 32
TABLE_LENGTH = 1024


def paths(launch):
    chains, steps = launch.template
    paths_taken = len(set(launch.words(launch.arguments.path, WARP)))
    return launch.fmas_s(paths_taken * launch.arguments.iterations * chains * steps)


def select_sum(launch):
    """A step is one add, which takes as long as an FMA."""
    (steps,) = launch.template
    return launch.fmas_s(launch.arguments.iterations * steps)


def arms(launch):
    """An arm has `steps` FMAs for each of two chains. Only a real branch can skip an arm."""
    form, steps = launch.template
    lanes_agree = len(set(launch.words(launch.arguments.conditions, WARP))) == 1
    arms_run = 1 if form == "branched" and lanes_agree else 2
    return launch.fmas_s(launch.arguments.iterations * arms_run * 2 * steps)


def loops(launch):
    """In each round a warp takes a row of the table, and waits for its longest lane."""
    chains, steps = launch.template
    rows = launch.words(launch.arguments.counts, TABLE_LENGTH).reshape(-1, WARP)
    return launch.fmas_s(launch.arguments.rounds * rows.max(axis=1).mean() * chains * steps)


def paths_gflops(case):
    paths_in_a_warp = case.params["paths"] if case.params["split"] == "lane" else 1
    return case.card.gflops("fp32") / paths_in_a_warp


def arms_gflops(case):
    skips_an_arm = case.params["form"] == "branched" and case.params["condition"] == "uniform"
    return case.card.gflops("fp32") / (1 if skips_an_arm else 2)


def loops_gflops(case):
    busy_shares = {
        "equal": 1,
        "sorted": 1,
        "straggler": (32 + 31) / (32 * WARP),  # one lane has 32 iterations, and the others have one
        "random": case.evidence["lane_utilisation"],
    }
    return case.card.gflops("fp32") * busy_shares[case.params["trips"]]


SECONDS = {"paths": paths, "select_sum": select_sum, "arms": arms, "loops": loops}
VALUES = {
    "paths": paths_gflops,
    "select": lambda case: case.card.gflops("fp32") / 2,  # an add is one operation, and an FMA two
    "arms": arms_gflops,
    "loops": loops_gflops,
}
