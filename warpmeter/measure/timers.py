"""The timers: each takes one sample of a workload, by the clock that suits its kind."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from warpmeter.clock import perf_counter
from warpmeter.hardware import driver
from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.measure.cpu_team import Team, host_clock_mhz
from warpmeter.workload import CpuWorkload, GpuWorkload, HostWorkload, Workload


@dataclass(frozen=True)
class Sample:
    """The time of some iterations of a workload."""

    iterations: int
    seconds: float  # that those iterations took
    clock_mhz: float = math.nan
    host_s: float = 0  # that the host took to launch them, where `seconds` leaves that out
    wall_s: float = 0  # that the sample took in all, where much is done outside the timer

    @property
    def seconds_each(self) -> float:
        return self.seconds / self.iterations


Timer = Callable[[int], Sample]


@dataclass(frozen=True, kw_only=True)
class TimedWorkload(Workload):
    """A workload that brings its own timer, as a user's function may."""

    sample: Callable[[Callable[[], None], int], Sample]  # takes what to call meanwhile, and the iterations


class GpuTimer:
    """Times with events or in-kernel counters. `meanwhile` is called while the GPU is at work."""

    def __init__(self, workload: GpuWorkload, meanwhile: Callable[[], None]) -> None:
        self.workload = workload
        self.meanwhile = meanwhile
        self.start = driver.Event()
        self.end = driver.Event()

    def _launch(self, iterations: int, meanwhile: Callable[[], None]) -> Sample:
        workload = self.workload
        if workload.timer == "events":
            # On an idle stream the first event would fire before Python had enqueued the work.
            if workload.block_stream:
                workload.block_stream(iterations)
            else:
                workload.enqueue(math.ceil(iterations / 8))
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
        """Take a sample. A slope is the difference of a long launch and a short one."""
        long = self._launch(iterations, self.meanwhile)
        if not self.workload.slope or iterations < 4:
            return long
        short = self._launch(iterations // 4, lambda: None)
        # In cycles of the long launch, so that a change of clock between the two does not count twice.
        scale = short.clock_mhz / long.clock_mhz if short.clock_mhz > 0 and long.clock_mhz > 0 else 1
        per_iteration = (long.seconds - short.seconds * scale) / (iterations - short.iterations)
        return Sample(iterations, per_iteration * iterations, long.clock_mhz)


def time_on_host(call: Callable[[], object]) -> float:
    """The seconds that one call takes, by the host's clock."""
    began = perf_counter()
    call()
    return perf_counter() - began


class HostTimer:
    """Times calls from Python. `clock_mhz` reads the device's clock after each sample."""

    def __init__(self, workload: HostWorkload, clock_mhz: Callable[[], float]) -> None:
        self.workload = workload
        self.clock_mhz = clock_mhz

    def __call__(self, iterations: int) -> Sample:
        workload = self.workload
        seconds = time_on_host(partial(workload.call, iterations))
        if workload.settle:
            workload.settle()
        return Sample(iterations, seconds, self.clock_mhz())


@contextmanager
def open_timer(
    workload: Workload, device: Cpu | Gpu, meanwhile: Callable[[], None] = lambda: None
) -> Iterator[Timer]:
    """Give the workload's timer: a function from iterations to a sample."""
    if isinstance(workload, TimedWorkload):
        yield partial(workload.sample, meanwhile)
    elif isinstance(workload, GpuWorkload):
        yield GpuTimer(workload, meanwhile)
    elif isinstance(workload, HostWorkload) and isinstance(device, Gpu):
        yield HostTimer(workload, lambda: math.nan)
    elif isinstance(workload, HostWorkload):
        yield HostTimer(workload, host_clock_mhz)
    else:
        assert isinstance(workload, CpuWorkload) and isinstance(device, Cpu)
        with Team(workload, device) as team:
            yield lambda iterations: Sample(iterations, *team.run(iterations))


def timer_name(workload: Workload, device: Cpu | Gpu) -> str:
    """Whose clock times this workload, as `Result.timer` says it."""
    if isinstance(device, Cpu):
        return "cpu"
    return "host" if isinstance(workload, HostWorkload) else "device"
