"""When the CPU's headline benchmarks take their rounds: between the other benchmarks, to the run's end."""

import time
from collections.abc import Callable
from dataclasses import replace

from warpmeter.measure.rounds import Rounds
from warpmeter.record import Result


class Schedule:
    """`journal` takes an event and a result. `lost` makes a result of a benchmark and what it raised."""

    def __init__(
        self, journal: Callable[[str, Result], None], lost: Callable[[Result, BaseException], Result]
    ) -> None:
        self.journal, self.lost = journal, lost
        self.waiting: dict[Rounds, float] = {}  # each with the seconds that it has taken

    def _take(self, rounds: Rounds) -> None:
        began = time.monotonic()
        self.journal("started", rounds.declared)  # so that a crash or a hang is this benchmark's
        try:
            result = rounds.take()
        except Exception as error:
            result = self.lost(rounds.declared, error)
        self.waiting[rounds] += time.monotonic() - began
        self.journal("ended", replace(result, wall_s=round(self.waiting[rounds], 3)))
        if not rounds.left or result.status != "ok":
            del self.waiting[rounds]

    def advance(self, done: float) -> None:
        """Take the rounds that are due once this share of the other benchmarks has ended, all in turn."""
        while due := [each for each in self.waiting if each.taken <= done * (each.plan.rounds - 1)]:
            for rounds in due:
                self._take(rounds)
