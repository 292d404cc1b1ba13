"""The sampler: it sizes a workload's samples, takes them until a rule says stop, and makes a result."""

import math
import random
import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

from warpmeter.clock import perf_counter
from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.measure.stopping import Count, Steady, StoppingRule
from warpmeter.measure.timers import Sample, open_timer, timer_name
from warpmeter.measure.watch import Watch
from warpmeter.record import RATES, Result
from warpmeter.record.model import UNSCHEDULED
from warpmeter.workload import CpuWorkload, Workload

CLOCK_TOLERANCE = 0.005  # the clock has settled when two samples in a row agree this well
MAX_GROWTH = 200  # from one calibrating launch to the next, so that none meets a display's watchdog
LONG_SAMPLE_S = 0.3  # in which the clock has settled, if it ever does
UNSTEADY_WIDTH = 0.05  # of the median
SCHEDULE_TOLERANCE = 0.10  # of the cycles that the compiler's stall counts predict

_Taken = TypeVar("_Taken")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How long a sample is, and how many to take."""

    sample_s: float
    settle_s: float  # the longest wait for the clock to settle
    rule: StoppingRule[Sample]


TRIAL = Plan(sample_s=0.005, settle_s=0, rule=Count(3))
SWEEP = Plan(sample_s=0.006, settle_s=0.01, rule=Steady(min_samples=7, tolerance=0.02, budget_s=0.05))
HEADLINE = Plan(sample_s=0.010, settle_s=0.1, rule=Steady(min_samples=15, tolerance=0.004, budget_s=0.3))
THOROUGH = Plan(sample_s=0.015, settle_s=0.3, rule=Steady(min_samples=21, tolerance=0.002, budget_s=1.0))
# On the CPU a sample has no launch to outlast.
CPU_SWEEP = Plan(sample_s=0.004, settle_s=0.01, rule=Steady(min_samples=7, tolerance=0.02, budget_s=0.035))


def sample_until(take: Callable[[], _Taken], rule: StoppingRule[_Taken]) -> list[_Taken]:
    """Call `take` until `rule` says stop, and give what it returned. This is the one sampling loop."""
    samples: list[_Taken] = []
    began = perf_counter()
    while not rule.is_done(samples, perf_counter() - began):
        samples.append(take())
    return samples


def _shuffle(order: list[int]) -> None:
    """Shuffle in place, and leave alone the user's generator, which may be seeded."""
    random.Random().shuffle(order)


def sample_in_turn(
    takers: Sequence[Callable[[], _Taken]],
    rule: StoppingRule[list[_Taken]],
    reorder: Callable[[list[int]], None] = _shuffle,
) -> list[list[_Taken]]:
    """Take rounds of one sample from each of `takers`, so that all of them meet the same noise.

    Who goes first changes before each round, by `reorder`. A round's list is in the order of `takers`.
    """
    order = list(range(len(takers)))

    def take_round() -> list[_Taken]:
        reorder(order)
        taken = {index: takers[index]() for index in order}
        return [taken[index] for index in range(len(takers))]

    return sample_until(take_round, rule)


class Sampler:
    """Samples one workload on one device. Its timer is open inside the `with` block."""

    def __init__(self, workload: Workload, device: Cpu | Gpu, watch: Watch | None = None) -> None:
        self.workload = workload
        self.device = device
        self.watch = watch or Watch(device)
        self.iterations = 1  # in a sample
        self.evidence: dict[str, Any] = {}  # beside the workload's own
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._timer = self._stack.enter_context(open_timer(self.workload, self.device, self.watch.poll))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def take(self, iterations: int | None = None) -> Sample:
        """Take one sample, by default of the size that `warm_up` found."""
        return self._timer(iterations or self.iterations)

    def take_until(self, rule: StoppingRule[Sample]) -> list[Sample]:
        return sample_until(self.take, rule)

    def _next_size(self, sample: Sample, sample_s: float) -> int:
        """The iterations for the next sample: the same, unless this one was too short."""
        seconds = max(sample.seconds, sample.wall_s)
        if not seconds < 0.85 * sample_s:
            return sample.iterations
        growth = min(sample_s / seconds, MAX_GROWTH) if seconds > 0 else 2
        return min(math.ceil(sample.iterations * growth), self.workload.max_iterations)

    def warm_up(self, sample_s: float, settle_s: float = 0) -> None:
        """Grow from one iteration to a sample's length, and go on until the caches and the clock settle.

        Two samples in a row must be long enough, since one can be interrupted.
        """
        last = self.take(1)
        done = last.iterations
        deadline = math.inf
        while True:
            previous = last
            last = self.take(self._next_size(previous, sample_s))
            done += last.iterations
            is_sized = previous.iterations == last.iterations == self._next_size(last, sample_s)
            if is_sized and done >= self.workload.warm_iterations:
                deadline = min(deadline, perf_counter() + settle_s)
                clock_moves = abs(last.clock_mhz / previous.clock_mhz - 1) > CLOCK_TOLERANCE
                if not clock_moves or perf_counter() >= deadline or last.seconds > LONG_SAMPLE_S:
                    self.iterations = last.iterations
                    return

    def run(self, plan: Plan) -> list[Sample]:
        """Warm up, and take the samples of a plan while the GPU's sensors are read."""
        self.warm_up(plan.sample_s, plan.settle_s)
        self.watch.reads_state = True
        return self.take_until(plan.rule)

    def rewarm(self) -> None:
        """Run a quarter of a sample untimed, after other work has had the core and its caches."""
        self.take(math.ceil(self.iterations / 4))

    def check(self) -> None:
        """Have the workload look at what the timed launches left behind. It raises `WrongOutput`."""
        if self.workload.check:
            self.workload.check()

    def seconds_per_unit(self, sample: Sample) -> float:
        """A sample's seconds for a fixed amount of work: 10^9 units of a rate, or one event of a time."""
        seconds = sample.seconds / (sample.iterations * self.workload.work_per_iteration)
        return seconds * 1e9 if self.workload.unit in RATES else seconds

    def as_stored(self, samples: Sequence[Sample]) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Give `samples_s` and `clocks_mhz` as a result stores them. It has every clock or none."""
        samples_s = tuple(float(f"{self.seconds_per_unit(sample):.7g}") for sample in samples)
        if all(0 < sample.clock_mhz < math.inf for sample in samples):
            return samples_s, tuple(round(sample.clock_mhz, 2) for sample in samples)
        return samples_s, ()

    def result(self, declared: Result, samples: Sequence[Sample], earlier: Sequence[Sample] = ()) -> Result:
        """Make the result of `samples`. Any `earlier` ones only show what clock the device can reach."""
        samples_s, clocks_mhz = self.as_stored(samples)
        sensors = self.watch.evidence([sample.clock_mhz for sample in (*earlier, *samples)])
        evidence = {**self.workload.evidence, "trips": samples[0].iterations, **self.evidence, **sensors}
        is_shrunk = evidence.pop("shrunk", False)
        result = replace(
            declared,
            unit=self.workload.unit,
            timer=timer_name(self.workload, self.device),
            samples_s=samples_s,
            clocks_mhz=clocks_mhz,
            evidence=evidence,
        )
        return replace(result, flags=(*declared.flags, *self._flags(result, is_shrunk)))

    def _flags(self, result: Result, is_shrunk: bool) -> list[str]:
        """The reasons to distrust a result, as `docs/results.md` lists them."""
        low, median, high = result.interval(result.samples_s)
        flags = []
        if not 0 < median < math.inf or any(map(math.isnan, result.samples_s)):
            flags.append("invalid")
        if result.sensors.get("throttled_samples"):
            flags.append("throttled")
        if not high - low <= UNSTEADY_WIDTH * median:
            flags.append("unsteady")
        if (
            isinstance(self.workload, CpuWorkload)
            and isinstance(self.device, Cpu)
            and not self.device.can_pin
        ):
            flags.append("unpinned")
        if is_shrunk:
            flags.append("shrunk")
        scheduled_cycles = result.evidence.get("scheduled_cycles", math.nan)
        if abs(median * result.clock_mhz * 1e6 / scheduled_cycles - 1) > SCHEDULE_TOLERANCE:
            flags.append(UNSCHEDULED)
        if result.evidence.get("audit") == []:
            flags.append("not audited")
        return flags


def fastest(candidates: Sequence[Workload], device: Cpu | Gpu, per_cycle: bool = False) -> Workload:
    """Try each launch configuration briefly, there and back, so that a rising clock favours none.

    A clock that falls under the power limit would favour the first, so such work is compared `per_cycle`.
    """
    if len(candidates) == 1:
        return candidates[0]
    indices = range(len(candidates))
    costs = [math.inf for _ in indices]
    iterations: dict[int, int] = {}
    for index in [*indices, *reversed(indices)]:
        with Sampler(candidates[index], device, Watch(device=None)) as sampler:
            if index not in iterations:
                sampler.warm_up(TRIAL.sample_s)
                iterations[index] = sampler.iterations
            samples = sample_until(partial(sampler.take, iterations[index]), TRIAL.rule)
        cost = statistics.median(
            sampler.seconds_per_unit(sample) * (sample.clock_mhz if per_cycle else 1) for sample in samples
        )
        costs[index] = min(costs[index], cost)
    return candidates[costs.index(min(costs))]


def best_sampler(candidates: Sequence[Workload], device: Cpu | Gpu, per_cycle: bool = False) -> Sampler:
    """A sampler of the fastest candidate, verified. Raises `WrongOutput` rather than time a wrong kernel."""
    sampler = Sampler(fastest(candidates, device, per_cycle), device)
    sampler.workload.verify()
    if len(candidates) > 1:
        sampler.evidence["shapes_tried"] = len(candidates)
    return sampler


def measure(declared: Result, candidates: Sequence[Workload], device: Cpu | Gpu, plan: Plan) -> Result:
    """Measure a benchmark in the usual way: choose, verify, warm up, sample, check and summarise."""
    with best_sampler(candidates, device) as sampler:
        samples = sampler.run(plan)
        sampler.check()
    return sampler.result(declared, samples)
