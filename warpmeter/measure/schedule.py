"""How long users' functions are sampled: until the result is steady, within `budget_s`, or for `calls`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from warpmeter.clock import perf_counter
from warpmeter.measure.function import TimedFunction
from warpmeter.measure.sampler import Plan, sample_in_turn
from warpmeter.measure.stopping import Count, Deadline, Either, Steady, StoppingRule, WallTime, width_of_times
from warpmeter.measure.timers import Sample
from warpmeter.record import Result
from warpmeter.reports.compare.runs import FEWEST_SAMPLES

ALONE = Plan(sample_s=0.004, settle_s=0.02, rule=Steady(min_samples=15, tolerance=0.004, budget_s=0.08))
# Short samples put those of one round close in time, so that all meet the same noise.
IN_TURN = Plan(sample_s=0.005, settle_s=0.02, rule=Steady(min_samples=21, tolerance=0.01, budget_s=0.5))
SLOW_S = 5  # after which a slow function needs only enough samples for an interval
VERY_SLOW_S = 15  # and after this, three
MOST_COUNTED_SAMPLES = 25  # among which `calls` are shared out
SAMPLES_IN_BUDGET = 30  # they are made so short that this many fit

_Taken = TypeVar("_Taken")


def _counted_sizes(calls: int) -> list[int]:
    samples = min(calls, MOST_COUNTED_SAMPLES)
    return [(calls + index) // samples for index in range(samples)]


def _rotate(order: list[int]) -> None:
    order.append(order.pop(0))


class Schedule:
    """When to stop sampling some functions, which have the same options. Making one starts its clock."""

    def __init__(self, functions: Sequence[TimedFunction], plan: Plan) -> None:
        self._options = functions[0].options
        self._count = len(functions)
        self._plan = plan
        # The checks after the timing take about as long as those before it did.
        checks_s = 2 * sum(function.preparing_s for function in functions)
        self._left_s = max((self._options.budget_s or math.inf) - checks_s, 0)
        self._deadline = Deadline(perf_counter() + self._left_s)

    def warm_up(self, function: TimedFunction) -> None:
        if self._options.calls:
            function.start_sampling()
            return
        share_s = self._left_s / self._count
        sample_s = min(self._plan.sample_s, share_s / SAMPLES_IN_BUDGET)
        function.warm_up(sample_s, min(self._plan.settle_s, share_s / 5), budget_s=share_s)

    def _rule(self, width: Callable[[Sequence[Any]], float]) -> StoppingRule[Any]:
        steady = self._plan.rule
        assert isinstance(steady, Steady)
        if self._options.budget_s:
            return Either(replace(steady, width=width, budget_s=math.inf), self._deadline)
        slow = Either(
            WallTime(SLOW_S * self._count, min_samples=FEWEST_SAMPLES),
            WallTime(VERY_SLOW_S * self._count, min_samples=3),
        )
        return Either(replace(steady, width=width, budget_s=steady.budget_s * self._count), slow)

    def take_rounds(
        self,
        takers: Sequence[Callable[[int | None], _Taken]],
        width: Callable[[Sequence[list[_Taken]]], float],
    ) -> list[list[_Taken]]:
        """Take rounds of one sample from each taker, which is given its calls, or None for its usual number.

        `width` says how wide the interval of the result still is.
        """
        if not self._options.calls:
            return sample_in_turn([partial(take, None) for take in takers], self._rule(width))
        sizes = _counted_sizes(self._options.calls)

        def counted(take: Callable[[int | None], _Taken]) -> Callable[[], _Taken]:
            return map(take, sizes).__next__

        # Every rank must call the functions in the same order.
        return sample_in_turn([counted(take) for take in takers], Count(len(sizes)), reorder=_rotate)


def measure_alone(function: TimedFunction, declared: Result, plan: Plan) -> Result:
    """Sample a function on its own, and give its result."""

    def samples_of(rounds: Sequence[list[Sample]]) -> list[Sample]:
        return [sample for (sample,) in rounds]

    schedule = Schedule([function], plan)
    with function.sampler as sampler:
        schedule.warm_up(function)
        rounds = schedule.take_rounds([sampler.take], lambda rounds: width_of_times(samples_of(rounds)))
        return function.result(declared, samples_of(rounds))
