"""Running a CPU workload on pinned threads that start together."""

import statistics
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import numpy as np

from warpmeter import host
from warpmeter.devices import Cpu
from warpmeter.instrument.cpu_timer import Stopwatch
from warpmeter.workload import CpuWorkload, NativeCall


def host_clock_mhz() -> float:
    """The clock of the core that runs the calling thread, now."""
    watch = Stopwatch()
    watch.time(0, np.zeros(1, np.int64), everyone=1)
    return watch.clock_mhz


class Team:
    """The threads of one workload. They sleep between runs, and leave the `with` block ended."""

    def __init__(self, workload: CpuWorkload, cpu: Cpu) -> None:
        self._workload, self._cpu = workload, cpu
        self._threads = [ThreadPoolExecutor(1, "team") for _ in range(workload.threads)]
        self._arrived = np.zeros(1, np.int64)
        # A thread that spun on a core that it shares would keep the one that it waits for from arriving.
        self._polite = workload.threads > len(cpu.hardware_threads) or not cpu.can_pin

    def _bind(self, index: int) -> NativeCall:
        places = self._cpu.hardware_threads
        if self._cpu.can_pin:
            host.pin(places[index % len(places)])
        return self._workload.bind(index)

    def __enter__(self) -> Self:
        try:
            binding = [thread.submit(self._bind, index) for index, thread in enumerate(self._threads)]
            self._calls = [future.result() for future in binding]
            self._watches = [Stopwatch(call.address, call.arguments) for call in self._calls]
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._arrived[0] = len(self._threads)  # frees those left at the starting line by an interrupt
        for thread in self._threads:
            thread.shutdown()

    def run(self, iterations: int) -> tuple[float, float]:
        """Every thread runs `iterations`. Gives the seconds from first start to last end, and mean MHz."""
        self._arrived[0] = 0
        running = [
            thread.submit(watch.time, iterations, self._arrived, len(self._threads), self._polite)
            for thread, watch in zip(self._threads, self._watches, strict=True)
        ]
        for future in running:
            future.result()
        return Stopwatch.elapsed_s(self._watches), statistics.fmean(w.clock_mhz for w in self._watches)
