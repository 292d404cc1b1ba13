"""A CPU benchmark that stays set up, and takes a few samples whenever its turn comes."""

import math
from collections.abc import Sequence
from contextlib import ExitStack

from warpmeter.hardware import host
from warpmeter.hardware.devices import Cpu
from warpmeter.measure import measurement, sampling
from warpmeter.measure.timers import Sample, open_timer
from warpmeter.record import Result
from warpmeter.workload import LEAST_DRAM_BYTES, Workload


class Rounds:
    def __init__(
        self, declared: Result, candidates: Sequence[Workload], cpu: Cpu, rule: sampling.StoppingRule
    ) -> None:
        self.declared, self.cpu, self.rule = declared, cpu, rule
        self.workload, self.tried = measurement.fastest(candidates, cpu), len(candidates)
        self.workload.verify()
        self.samples: list[Sample] = []
        self.taken = 0
        with ExitStack() as stack:
            self.timer = stack.enter_context(open_timer(self.workload, cpu))
            self.iterations = sampling.warm_up(self.timer, self.workload, rule)
            self.close = stack.pop_all().close

    @property
    def left(self) -> int:
        return self.rule.rounds - self.taken

    @property
    def may_wait(self) -> bool:
        """Whether it is small enough to keep its memory while other benchmarks take theirs."""
        size_bytes: int = self.workload.evidence.get("footprint_bytes", 0)
        return size_bytes <= min(LEAST_DRAM_BYTES, host.memory_bytes()[1] // 4)

    def take(self) -> Result:
        """One more round. Gives the result of all so far."""
        try:
            self.timer(math.ceil(self.iterations / 4))  # others have had the core and its caches
            self.samples += sampling.collect(self.timer, self.iterations, self.rule)
            self.taken += 1
            if self.workload.check and (self.taken == 1 or not self.left):
                self.workload.check()
        except BaseException:
            self.close()
            raise
        if not self.left:
            self.close()
        info = {"rounds": self.taken} | ({"shapes_tried": self.tried} if self.tried > 1 else {})
        return measurement.to_result(self.declared, self.workload, self.cpu, self.samples, info)
