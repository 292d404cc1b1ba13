"""Sampling functions in turn, a few milliseconds at a time."""

import math
import random
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from warpmeter.measure import measurement, sampling
from warpmeter.measure.call import Function
from warpmeter.measure.subject import Options, Subject
from warpmeter.measure.timers import Sample
from warpmeter.measure.watch import Watch
from warpmeter.record import Result, median_interval

# Short samples put those of one round close in time, so that all meet the same noise.
IN_TURN = sampling.StoppingRule(0.005, 21, 0.01, 0.5, 0.02)
Interval = tuple[float, float, float]


class Turns:
    """One function's samples, taken whenever it has its turn."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.samples, self._watch = subject, list[Sample](), Watch(subject.device)
        self._timer = partial(subject.workload.sample, self._watch.poll)
        self.calls = sampling.warm_up(self._timer, subject.workload, IN_TURN)
        self._watch.sampling = True

    def take(self, calls: int) -> tuple[float, float]:
        """One more sample: the seconds of a call, and those that the host took to launch it."""
        self.samples.append(sample := self._timer(calls))
        return sample.seconds / calls, sample.host_s / calls

    def result(self, named: Result) -> Result:
        subject = self.subject
        subject.verify_again()
        declared = subject.declare(named)
        evidence = self._watch.evidence([sample.clock_mhz for sample in self.samples])
        return subject.conclude(
            measurement.to_result(declared, subject.workload, subject.device, self.samples, evidence)
        )


@contextmanager
def _blame(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(f"warpmeter was timing {name!r}")
        raise


def in_turn(
    functions: Mapping[str, Function], options: Options, named: Result
) -> Iterator[tuple[Subject, Result, Interval]]:
    """Each function with its result, and its speed-up over the first from the ratios within each round."""
    turns: dict[str, Turns] = {}
    for name, function in functions.items():
        with _blame(name):
            turns[name] = Turns(Subject(function, options))
    ratios: dict[str, list[float]] = {name: [] for name in turns}
    first, order = next(iter(turns)), random.Random()  # not the user's generator, which may be seeded
    deadline = time.perf_counter() + IN_TURN.budget_s * len(turns)
    for done in range(1, sampling.MAX_SAMPLES + 1):
        seconds = {}
        for name in order.sample(list(turns), len(turns)):
            with _blame(name):
                seconds[name], _ = turns[name].take(turns[name].calls)
        for name, own in ratios.items():
            own.append(seconds[first] / seconds[name] if seconds[name] else math.inf)
        speedups = {name: median_interval(own) for name, own in ratios.items()}
        steady = all(high - low <= IN_TURN.tolerance * mid for low, mid, high in speedups.values())
        if done >= IN_TURN.min_samples and (steady or time.perf_counter() > deadline):
            break
    for name, turn in turns.items():
        with _blame(name):
            result = turn.result(named)
        yield turn.subject, result, speedups[name]
