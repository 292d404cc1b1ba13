"""Running a CPU workload on pinned threads that start together."""

import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Self

import numpy as np
from numpy.typing import NDArray

from warpmeter.hardware import host
from warpmeter.hardware.devices import Cpu
from warpmeter.measure.cpu_timer import ThreadTimer, chain_mhz
from warpmeter.workload import CpuWorkload, NativeCall

Task = Callable[[int], object]  # takes the thread's index


def host_clock_mhz() -> float:
    """The clock of the core that runs the calling thread, now."""
    timer = ThreadTimer(np.zeros(1, np.int64))
    timer.time(0, everyone=1)
    return chain_mhz(ThreadTimer.read([timer])[:, 2:])


def balanced(rates: NDArray[np.float64], slow: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Each thread's share of the work, with a mean of 1, so that both kinds of core end together."""
    shares = np.where(slow, np.median(rates[slow]), np.median(rates[~slow]))
    return np.asarray(shares / shares.mean())


class Team:
    """The threads of one workload. They sleep between runs, and leave the `with` block ended."""

    def __init__(self, workload: CpuWorkload, cpu: Cpu) -> None:
        self._workload = workload
        self._cpu = cpu
        count = workload.threads
        self._places = np.resize(workload.places or cpu.hardware_threads, count)
        self._arrived = np.zeros(1, np.int64)  # how many threads are at the starting line
        self._shares = np.ones(count)
        self._crowded = count > len(cpu.hardware_threads)
        self._slow = np.isin(self._places, cpu.efficiency_cores)
        self._balances = workload.divisible and cpu.can_pin and 0 < self._slow.sum() < count
        # An executor's futures would cost more than a sample lasts, on 256 cores.
        self._inboxes = [SimpleQueue[Task | None]() for _ in range(count)]
        self._done = SimpleQueue[BaseException | None]()
        self._threads: list[threading.Thread] = []
        self._bound: dict[int, tuple[ThreadTimer, NativeCall]] = {}

    def _serve(self, index: int) -> None:
        """Be one thread: do each task that comes, until None does."""
        while task := self._inboxes[index].get():
            try:
                task(index)
                self._done.put(None)
            except BaseException as error:
                self._done.put(error)

    def _each(self, task: Task, count: int | None = None) -> None:
        """Have all threads do a task, or the first `count`, and wait for them."""
        for inbox in self._inboxes[:count]:
            inbox.put(task)
        for error in filter(None, [self._done.get() for _ in self._inboxes[:count]]):
            raise error

    def _bind(self, index: int) -> None:
        """Pin the calling thread, and let the workload touch its memory there."""
        if self._cpu.can_pin:
            host.pin(int(self._places[index]))
        call = self._workload.bind(index)
        self._bound[index] = ThreadTimer(self._arrived, call.address, call.arguments), call

    def __enter__(self) -> Self:
        try:
            for index in range(len(self._inboxes)):
                thread = threading.Thread(target=partial(self._serve, index), name="team", daemon=True)
                thread.start()
                self._threads.append(thread)
            self._each(self._bind)
        except BaseException:
            self.__exit__()
            raise
        self._timers = [self._bound[index][0] for index in sorted(self._bound)]
        return self

    def __exit__(self, *_: object) -> None:
        self._arrived[0] = len(self._inboxes)  # frees those left at the starting line by an interrupt
        for inbox in self._inboxes:
            inbox.put(None)
        for thread in self._threads:
            thread.join()
        self._bound.clear()

    def run(self, iterations: int) -> tuple[float, float]:
        """Run `iterations` on every thread. Give the seconds from first start to last end, and mean MHz."""
        counts = np.maximum(np.rint(self._shares * iterations), 1).astype(int).tolist()
        # Where threads share a core, one that spun or read the clock would take its time from the others.
        polite = self._crowded or not self._cpu.can_pin
        clocked = not self._crowded
        self._arrived[0] = 0
        self._each(lambda index: self._timers[index].time(counts[index], len(counts), polite, clocked))
        times = ThreadTimer.read(self._timers)
        seconds = float(times[:, 1].max()) * iterations * len(counts) / sum(counts)
        own_s = times[:, 1] - times[:, 0]
        if self._balances and not self._crowded and own_s.all():
            self._shares = balanced(counts / own_s, self._slow)
        if clocked:
            return seconds, chain_mhz(times[:, 2:])
        clocks: list[float] = []
        self._each(lambda _: clocks.append(host_clock_mhz()), len(self._cpu.cores))
        return seconds, float(np.mean(clocks))
