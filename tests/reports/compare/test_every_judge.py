"""Every judge gets the same samples, and must find the same change."""

import random
from dataclasses import replace

import pytest

from tests.support.gate_runs import CPU_PEAK, DRAM, ENQUEUE, ours, result
from warpmeter.record.history import History
from warpmeter.record.snapshot import snapshot_of
from warpmeter.reports.compare.change import Direction
from warpmeter.reports.compare.finding import State
from warpmeter.reports.compare.fleet import judge_fleet, judge_identical
from warpmeter.reports.compare.functions import judge_function
from warpmeter.reports.compare.history.judge import judge_runs
from warpmeter.reports.compare.paired.judge import judge_pairs
from warpmeter.reports.compare.paired.samples import PairedSamples
from warpmeter.reports.compare.paired.verdict import BothSettings
from warpmeter.reports.compare.runs import judge_result
from warpmeter.reports.compare.settings import Settings

SAMPLES = 30
BASELINES = 8  # as many earlier runs, other devices, or pairs of processes


def by_history(now, baselines):
    history = [snapshot_of(replace(ours(day), results=(old,))) for day, old in enumerate(baselines)]
    run = snapshot_of(replace(ours(len(baselines)), results=(now,)))
    (finding,) = judge_runs([run], History(history), Settings()).findings
    return finding


def by_pull_request(now, baselines):
    samples = PairedSamples(base=baselines[0], head=now)
    for base in baselines:
        rounds = zip(base.samples_s, now.samples_s, strict=True)
        samples.add([[(base_s, 0), (head_s, 0)] for base_s, head_s in rounds])
    (finding,) = judge_pairs([samples], BothSettings(Settings(), Settings())).findings
    return finding


JUDGES = {
    "history gate": by_history,
    "pull request gate": by_pull_request,
    "warpmeter.compare": lambda now, baselines: judge_function("f", baselines[0].samples_s, now.samples_s),
    "runs side by side": lambda now, baselines: judge_result(now, baselines[0]),
    "fleet": lambda now, baselines: judge_fleet([now, *baselines])[0],
    "identical GPUs": judge_identical,
}


def measured(id_, generator, factor=1, changed=0):
    """A result in which `changed` of the samples take `factor` times as long."""
    factors = [factor] * changed + [1] * (SAMPLES - changed)
    samples_s = tuple(1e-3 * each * generator.gauss(1, 0.001) for each in factors)
    return result(id_, samples_s=samples_s, clocks_mhz=())


@pytest.mark.parametrize("judge", JUDGES)
@pytest.mark.parametrize("id_", [DRAM, ENQUEUE, CPU_PEAK], ids=["device", "host", "cpu"])
@pytest.mark.parametrize(
    ("factor", "changed", "ratio", "direction", "state"),
    [
        (1, 0, 1, Direction.WITHIN_NOISE, State.PASSED),
        (2, 30, 2, Direction.SLOWER, State.FAILED),
        (2, 25, 2, Direction.SLOWER, State.FAILED),
        (2, 5, 1, Direction.WITHIN_NOISE, State.PASSED),
        (0.5, 25, 0.5, Direction.FASTER, State.PASSED),
        (0.5, 5, 1, Direction.WITHIN_NOISE, State.PASSED),
    ],
)
def test_every_judge_goes_by_the_median_sample(judge, id_, factor, changed, ratio, direction, state):
    if judge == "pull request gate" and (factor, changed) == (2, 5):  # it alone judges the total time too
        ratio, direction, state = 35 / 30, Direction.SLOWER, State.FAILED
    generator = random.Random(0)
    baselines = [measured(id_, generator) for _ in range(BASELINES)]
    finding = JUDGES[judge](measured(id_, generator, factor, changed), baselines)
    assert finding.change.ratio.value == pytest.approx(ratio, rel=0.003)
    assert (finding.change.direction, finding.state) == (direction, state)
