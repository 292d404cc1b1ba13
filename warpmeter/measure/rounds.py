"""A CPU benchmark that stays set up, and takes a few samples whenever its turn comes.

On a shared host a noisy period lasts seconds, and more samples in a row would all fall into it.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from warpmeter.hardware import host
from warpmeter.hardware.devices import Cpu
from warpmeter.measure.sampler import best_sampler
from warpmeter.measure.stopping import Count
from warpmeter.measure.timers import Sample
from warpmeter.record import Result
from warpmeter.workload import LEAST_DRAM_BYTES, Workload

SAMPLES_PER_ROUND = 3
SETTLE_S = 0.01


class RoundsPlan(NamedTuple):
    rounds: int
    sample_s: float


IN_ROUNDS = RoundsPlan(rounds=12, sample_s=0.006)
THOROUGH_ROUNDS = RoundsPlan(rounds=20, sample_s=0.015)


class Rounds:
    """One benchmark's rounds. Its threads and its memory are held until the last one."""

    def __init__(self, declared: Result, candidates: Sequence[Workload], cpu: Cpu, plan: RoundsPlan) -> None:
        self.declared = declared
        self.plan = plan
        self.samples: list[Sample] = []
        self.taken = 0
        with ExitStack() as stack:
            self.sampler = stack.enter_context(best_sampler(candidates, cpu))
            self.sampler.warm_up(plan.sample_s, SETTLE_S)
            self._close = stack.pop_all().close

    @property
    def left(self) -> int:
        return self.plan.rounds - self.taken

    @property
    def may_wait(self) -> bool:
        """Whether it is small enough to keep its memory while other benchmarks take theirs."""
        size_bytes: int = self.sampler.workload.evidence.get("footprint_bytes", 0)
        _, available_bytes = host.memory_bytes()
        return size_bytes <= min(LEAST_DRAM_BYTES, available_bytes // 4)

    def take(self) -> Result:
        """Take one more round, and give the result of all so far."""
        try:
            self.sampler.rewarm()
            self.samples += self.sampler.take_until(Count(SAMPLES_PER_ROUND))
            self.taken += 1
            if self.taken == 1 or not self.left:
                self.sampler.check()
        except BaseException:
            self._close()
            raise
        if not self.left:
            self._close()
        self.sampler.evidence["rounds"] = self.taken
        return self.sampler.result(self.declared, self.samples)
