"""Every instruction has the same latency and the same throughput."""

from tests.mock_driver.mock.speeds import whole_card_rate

STEP_CYCLES = 4
RESULTS_PER_SM_CYCLE = 64


def repeat(launch):
    """An iteration has `steps` instructions in all, whether they form one chain or eight."""
    _, steps, _, may_be_wide = launch.template
    per_thread = launch.arguments.iterations * steps
    if may_be_wide and launch.arguments.wide:
        return launch.work_s(per_thread, per_sm_cycle=RESULTS_PER_SM_CYCLE)
    return launch.cycles_s(per_thread * STEP_CYCLES)


SECONDS = {"repeat": repeat}
VALUES = {
    "latency": lambda case: STEP_CYCLES,
    "throughput": lambda case: whole_card_rate(case.card, RESULTS_PER_SM_CYCLE),
}
