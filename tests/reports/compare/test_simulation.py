"""How often a whole job fails for nothing, under the noise of a real cloud runner.

The quantiles are those of 38 runs of pytorch/tensordict's benchmarks; see `docs/validation.md`.
"""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtr

from tests.support.gate_runs import CPU_PEAK, DRAM, ENQUEUE, PEAK, ours
from tools.replay_history import line, read_runs, replay
from warpmeter.record.history import History
from warpmeter.record.snapshot import CYCLES, TIME, snapshot_of
from warpmeter.reports.compare.history.judge import judge_with_repeats
from warpmeter.reports.compare.settings import Settings

DECILES = np.linspace(0, 1, 11)
SPREADS = (0.0005, 0.0073, 0.0107, 0.014, 0.022, 0.0261, 0.0337, 0.041, 0.0538, 0.0802, 0.2313)
SHARES = (0, 0.001, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 0.999, 1)
DEVIATIONS = (-19.2, -18.1, -3.1, -1.8, -0.7, 0, 0.7, 2.0, 5.3, 11.5, 13.8)  # at those shares, in spreads
CORRELATION = 0.19  # between benchmarks of one run
DISTURBED_SHARE = 2 / 38
DISTURBANCES = (-0.1, -0.01, 0.04, 0.11, 0.15, 0.2, 0.24, 0.34, 0.45, 0.53, 1.25)

# As many headline figures of each kind as a run on one GPU has.
KINDS = {PEAK: 10, DRAM: 16, ENQUEUE: 4, CPU_PEAK: 4, "cpu/latency/level/numba": 7}
CLEAN = snapshot_of(ours(0, ids=[f"{kind}/n={n}" for kind, count in KINDS.items() for n in range(count)]))


class Runner:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.spreads = np.interp(self.random.random(len(CLEAN.benchmarks)), DECILES, SPREADS)
        self.slowdown = 0

    def measure(self, ids=None):
        count = len(CLEAN.benchmarks)
        random = self.random
        normal = CORRELATION**0.5 * random.normal() + (1 - CORRELATION) ** 0.5 * random.normal(size=count)
        shifts = self.spreads * np.interp(ndtr(normal), SHARES, DEVIATIONS)
        if random.random() < DISTURBED_SHARE:
            shifts = np.interp(random.random(count), DECILES, DISTURBANCES)
        measurements = CLEAN.measurements.copy()
        measurements[:, [TIME, CYCLES]] += (shifts + self.slowdown)[:, None]
        rows = [row for row in range(count) if ids is None or CLEAN.benchmarks[row].id in ids]
        return replace(
            CLEAN,
            benchmarks=tuple(CLEAN.benchmarks[row] for row in rows),
            measurements=measurements[rows],
            results=(),
        )

    def job(self, runs):
        run = self.measure()
        outcome = judge_with_repeats(run, History(runs), Settings(), self.measure)
        runs.append(run)
        return outcome


@pytest.mark.slow
def test_at_most_one_job_in_a_hundred_fails_for_nothing():
    """25 runners, each for 40 nights from an empty history, and then with everything 25% slower."""
    failed, caught = [], []
    for seed in range(25):
        runner, runs = Runner(seed), []
        failed += [runner.job(runs).status != 0 for _ in range(40)]
        runner.slowdown = math.log(1.25)
        caught += [finding.fails for finding in runner.job(runs).findings]
    print(f"{sum(failed)} of {len(failed)} jobs failed; {np.mean(caught):.1%} of the slowdowns were caught")
    assert np.mean(failed) <= 0.01
    assert np.mean(caught) >= 0.5


def test_the_replay_counts_alarms_and_catches(tmp_path):
    times = {"steady": [1] * 8, "steps": [1] * 6 + [2] * 2, "wild": [1, 3] * 4}
    rows = [f"{run},{name},{time}" for name, series in times.items() for run, time in enumerate(series)]
    (tmp_path / "runs.csv").write_text("\n".join(["run,name,mean_s", *rows]))
    summary = line("all", replay(read_runs(tmp_path / "runs.csv")))
    assert summary == "all: 1 alarms in 6 (16.67%), in 1 of 2 jobs; 66.7% of 25% slowdowns caught"
