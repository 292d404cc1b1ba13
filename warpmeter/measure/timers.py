"""One sample of a workload, by the clock that suits its kind."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from warpmeter.hardware import driver
from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.workload import CpuWorkload, GpuWorkload, HostWorkload, Workload


@dataclass(frozen=True)
class Sample:
    iterations: int
    seconds: float  # that those iterations took
    clock_mhz: float = math.nan
    host_s: float = 0  # that the host took to launch them, where `seconds` leaves that out


Timer = Callable[[int], Sample]


@dataclass(frozen=True, kw_only=True)
class TimedWorkload(Workload):
    """One that brings its own timer, which takes what to call while a GPU is at work, and the iterations."""

    sample: Callable[[Callable[[], None], int], Sample]


class GpuTimer:
    """Times with events or in-kernel counters. `meanwhile` is called while the GPU is at work."""

    def __init__(self, workload: GpuWorkload, meanwhile: Callable[[], None]) -> None:
        self.workload, self.meanwhile = workload, meanwhile
        self.start, self.end = driver.Event(), driver.Event()

    def _launch(self, iterations: int, meanwhile: Callable[[], None]) -> Sample:
        workload = self.workload
        if workload.timer == "events":
            # On an idle stream the first event would fire before Python had enqueued the work.
            if workload.block_stream:
                workload.block_stream(iterations)
            else:
                workload.enqueue(-(-iterations // 8))
        self.start.record()
        workload.enqueue(iterations)
        self.end.record()
        driver.api().cuStreamQuery(0)  # Windows and WSL hold launches back until something asks
        meanwhile()
        seconds = self.end.seconds_since(self.start)
        if not workload.counters:
            return Sample(iterations, seconds)
        counters = workload.counters()
        # A launch too short for `globaltimer` to tick has no clock, and only serves to size the next one.
        if workload.timer == "counters" and counters.clock_mhz > 0:
            seconds = counters.cycles / (counters.clock_mhz * 1e6)
        return Sample(iterations, seconds, counters.clock_mhz)

    def __call__(self, iterations: int) -> Sample:
        long = self._launch(iterations, self.meanwhile)
        if not self.workload.slope or iterations < 4:
            return long
        short = self._launch(iterations // 4, lambda: None)
        # In cycles of the long launch, so that a change of clock between the two does not count twice.
        scale = short.clock_mhz / long.clock_mhz if short.clock_mhz > 0 and long.clock_mhz > 0 else 1
        per_iteration = (long.seconds - short.seconds * scale) / (iterations - short.iterations)
        return Sample(iterations, per_iteration * iterations, long.clock_mhz)


def _time_host(workload: HostWorkload, clock_mhz: Callable[[], float], iterations: int) -> Sample:
    began = time.perf_counter()
    workload.call(iterations)
    seconds = time.perf_counter() - began
    if workload.settle:
        workload.settle()
    return Sample(iterations, seconds, clock_mhz())


@contextmanager
def open_timer(
    workload: Workload, device: Cpu | Gpu, meanwhile: Callable[[], None] = lambda: None
) -> Iterator[Timer]:
    """A function from iterations to a sample."""
    if isinstance(workload, TimedWorkload):
        yield partial(workload.sample, meanwhile)
    elif isinstance(workload, GpuWorkload):
        yield GpuTimer(workload, meanwhile)
    elif isinstance(workload, HostWorkload) and isinstance(device, Gpu):
        yield partial(_time_host, workload, lambda: math.nan)
    else:
        from warpmeter.measure.cpu_team import Team, host_clock_mhz

        if isinstance(workload, HostWorkload):
            yield partial(_time_host, workload, host_clock_mhz)
        else:
            assert isinstance(workload, CpuWorkload) and isinstance(device, Cpu)
            with Team(workload, device) as team:
                yield lambda iterations: Sample(iterations, *team.run(iterations))
