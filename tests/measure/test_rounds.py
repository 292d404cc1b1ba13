"""Headline benchmarks of the CPU, sampled in rounds over the run."""

import random

import pytest

from tests.support.children import python
from warpmeter.measure.rounds import IN_ROUNDS, SAMPLES_PER_ROUND, Rounds
from warpmeter.measure.timers import Sample, TimedWorkload
from warpmeter.record import Result, read_run
from warpmeter.runner.schedule import Schedule
from warpmeter.stats import median_interval
from warpmeter.workload import GIB, expect

ROUNDS = IN_ROUNDS.rounds


def sample(meanwhile, iterations):
    return Sample(iterations, iterations * 1e-4, clock_mhz=3000)


def begin(name, **fields):
    """Set up the rounds of a benchmark with a synthetic speed."""
    workload = TimedWorkload(unit="ns", work_per_iteration=1, verify=list, sample=sample, **fields)
    declared = Result(family="f", name=name, device="cpu", frontend="numba")
    return Rounds(declared, [workload], cpu=None, plan=IN_ROUNDS)


def test_the_interval_covers_noise_that_a_rounds_samples_share():
    generator = random.Random(0)
    covered = {1: 0, ROUNDS: 0}  # by the number of rounds that the interval is told of
    for _ in range(300):
        shifts = [generator.gauss(0, 1) for _ in range(ROUNDS)]
        samples = [shift + generator.gauss(0, 0.1) for shift in shifts for _ in range(SAMPLES_PER_ROUND)]
        for rounds in covered:
            low, _, high = median_interval(samples, rounds)
            if low <= 0 <= high:
                covered[rounds] += 1
    assert covered[ROUNDS] >= 0.94 * 300 > 1.1 * covered[1]


def test_rounds_are_taken_in_turn_and_spread_to_the_end():
    ended = []
    schedule = Schedule(on_start=lambda _: None, on_result=ended.append)
    for rounds in (begin("a"), begin("b")):
        rounds.take()
        schedule.add(rounds, taken_s=0)
    schedule.advance(0.5)
    assert [result.name for result in ended] == ["a", "b"] * (ROUNDS // 2 - 1)
    schedule.advance(0.99)
    assert ended[-1].evidence["rounds"] == ROUNDS - 1
    schedule.advance(1)
    assert not schedule.waiting
    assert len(ended[-1].samples_s) == ROUNDS * SAMPLES_PER_ROUND


def test_a_wrong_output_in_the_last_round_takes_the_result_with_it():
    sums = iter([1, 2])
    ended = []
    rounds = begin("a", check=lambda: expect("the sum", next(sums), 1))
    schedule = Schedule(on_start=lambda _: None, on_result=ended.append)
    schedule.add(rounds, taken_s=0)
    schedule.advance(1)
    assert ended[-1].status == "failed"
    assert not schedule.waiting


def test_a_large_footprint_is_not_held_while_others_take_theirs():
    assert begin("a").may_wait
    assert not begin("a", evidence={"footprint_bytes": GIB}).may_wait


CRASH = """
import os
from warpmeter.measure.rounds import Rounds
from warpmeter.record import Result
Result.is_unreliable = False  # or a busy host's rows would be measured again, in all their rounds
take = Rounds.take
def take_or_crash(self):
    if self.taken == 5 and self.declared.name == "call":
        os._exit(9)
    return take(self)
Rounds.take = take_or_crash
"""


@pytest.mark.slow
def test_a_crash_in_a_later_round_fails_that_benchmark_alone(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(CRASH)
    chosen = "--quick", "--device=cpu", "--only=launch,divergence", "--out=run"
    assert python(tmp_path, "warpmeter", "run", *chosen).returncode == 1
    found = [(r.name, r.status, r.evidence.get("rounds")) for r in read_run(tmp_path / "run").results]
    assert found == [("branch", "ok", 6), ("branch", "ok", 6), ("call", "failed", None)]
