"""Headline benchmarks of the CPU, sampled in rounds over the run."""

import random
from contextlib import nullcontext
from dataclasses import replace

import pytest

from tests.support.children import python
from warpmeter.measure import measurement, rounds, sampling
from warpmeter.measure.timers import Sample
from warpmeter.record import Result, median_interval, read_run
from warpmeter.runner.schedule import Schedule
from warpmeter.workload import GIB, Workload, expect

RULE = sampling.IN_ROUNDS


@pytest.fixture
def begin(monkeypatch):
    for module in (rounds, measurement):
        monkeypatch.setattr(module, "open_timer", lambda *_: nullcontext(lambda n: Sample(n, n * 1e-4, 3000)))

    def begin(name, **fields):
        workload = Workload(unit="ns", work_per_iteration=1, verify=list, **fields)
        return rounds.Rounds(
            Result(family="f", name=name, device="cpu", frontend="numba"), [workload], None, RULE
        )

    return begin


def test_the_interval_covers_noise_that_a_rounds_samples_share():
    generator, covered = random.Random(0), {1: 0, RULE.rounds: 0}
    for _ in range(300):
        shifts = [generator.gauss(0, 1) for _ in range(RULE.rounds)]
        samples = [shift + generator.gauss(0, 0.1) for shift in shifts for _ in range(RULE.min_samples)]
        for count in covered:
            low, _, high = median_interval(samples, count)
            covered[count] += low <= 0 <= high
    assert covered[RULE.rounds] >= 0.94 * 300 > 1.1 * covered[1]


def test_rounds_are_taken_in_turn_and_spread_to_the_end(begin):
    ended = []
    schedule = Schedule(lambda event, result: event == "ended" and ended.append(result), None)
    for each in map(begin, "ab"):
        each.take()
        schedule.waiting[each] = 0
    schedule.advance(0.5)
    assert [result.name for result in ended] == [*"ab"] * (RULE.rounds // 2 - 1)
    schedule.advance(0.99)
    assert ended[-1].evidence["rounds"] == RULE.rounds - 1
    schedule.advance(1)
    assert not schedule.waiting and len(ended[-1].samples_s) == RULE.rounds * RULE.min_samples


def test_a_wrong_output_in_the_last_round_takes_the_result_with_it(begin):
    checks, ended = iter([1, 2]), []
    each = begin("a", check=lambda: expect("the sum", next(checks), 1))
    schedule = Schedule(lambda _, result: ended.append(result), lambda r, _: replace(r, status="failed"))
    schedule.waiting[each] = 0
    schedule.advance(1)
    assert ended[-1].status == "failed" and not schedule.waiting


def test_a_large_footprint_is_not_held_while_others_take_theirs(begin):
    assert begin("a").may_wait and not begin("a", evidence={"footprint_bytes": GIB}).may_wait


CRASH = """
import os
from warpmeter.measure.rounds import Rounds
take = Rounds.take
Rounds.take = lambda self: os._exit(9) if self.taken == 5 and self.declared.name == "call" else take(self)
"""


def test_a_crash_in_a_later_round_fails_that_benchmark_alone(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(CRASH)
    chosen = "--quick", "--device=cpu", "--only=launch,divergence", "--out=run"
    assert python(tmp_path, "warpmeter", "run", *chosen).returncode == 1
    found = [(r.name, r.status, r.evidence.get("rounds")) for r in read_run(tmp_path / "run").results]
    assert found == [*[("branch", "ok", 6)] * 2, ("call", "failed", None)]
