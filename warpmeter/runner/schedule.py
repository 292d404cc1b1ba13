"""When the CPU's headline benchmarks take their rounds: between the other benchmarks, to the run's end."""

import time
from collections.abc import Callable
from dataclasses import replace

from warpmeter.measure.rounds import Rounds
from warpmeter.record import Result
from warpmeter.runner.plugin import failed


class Schedule:
    """The benchmarks that have rounds left. Each round calls `on_start`, and then `on_result`."""

    def __init__(self, on_start: Callable[[Result], object], on_result: Callable[[Result], object]) -> None:
        self._on_start = on_start
        self._on_result = on_result
        self.waiting: dict[Rounds, float] = {}  # each with the seconds that it has taken

    def add(self, rounds: Rounds, taken_s: float) -> None:
        self.waiting[rounds] = taken_s

    def _take(self, rounds: Rounds) -> None:
        self._on_start(rounds.declared)  # so that a crash or a hang is this benchmark's
        began = time.monotonic()
        try:
            result = rounds.take()
        except Exception as error:
            result = failed(rounds.declared, error)
        self.waiting[rounds] += time.monotonic() - began
        self._on_result(replace(result, wall_s=round(self.waiting[rounds], 3)))
        if not rounds.left or result.status != "ok":
            del self.waiting[rounds]

    def advance(self, share_done: float) -> None:
        """Take the rounds that are due once this share of the other benchmarks has ended, all in turn."""
        while due := [each for each in self.waiting if each.taken <= share_done * (each.plan.rounds - 1)]:
            for rounds in due:
                self._take(rounds)
