"""Fork and join for calls from Python: pinned workers that wait by spinning, as OpenMP's do."""

import ctypes
import threading
from collections.abc import Callable, Sequence

import numpy as np

from warpmeter.hardware import host
from warpmeter.hardware.devices import Cpu
from warpmeter.kernels._cpu.abi import Words
from warpmeter.kernels._cpu.audit import CpuClaim
from warpmeter.kernels._cpu.kernel import CpuKernel, Function, Simd
from warpmeter.kernels._cpu.target import CpuTarget

# The board has a row of 256 bytes for each thread. Row 0 is the caller's, whose ROUND the workers watch.
ROW = 32  # words
ROUND = 0  # the word with the number of the last round: begun in row 0, and finished in the others
TASK = 16  # the first of four words: a function's address and its three arguments
STOP = -1  # the round that ends the workers
IDLE_S = 0.25  # workers that get no call for this long end, whatever became of their benchmark


def _fork_join(simd: Simd) -> Function:
    """Begin a round, run the caller's own task, and wait for every worker."""

    def run(board: Words, threads: int) -> None:
        this_round = board[ROUND] + 1
        simd.release(board, ROUND, this_round)
        simd.call(board[TASK], board[TASK + 1], board[TASK + 2], board[TASK + 3])
        for thread in range(1, threads):
            while simd.acquire(board, thread * ROW + ROUND) != this_round:
                pass

    return run


def _serve(simd: Simd) -> Function:
    """Run a worker's task once in each round, until it is told to stop."""

    def run(board: Words, row: Words) -> None:
        while True:
            this_round = simd.acquire(board, ROUND)
            if this_round == STOP:
                break
            if this_round != row[ROUND]:
                simd.call(row[TASK], row[TASK + 1], row[TASK + 2], row[TASK + 3])
                simd.release(row, ROUND, this_round)

    return run


def pool_kernels(target: CpuTarget) -> tuple[CpuKernel, CpuKernel]:
    """The caller's kernel and the workers'."""
    return (
        CpuKernel(target, _fork_join, {}, [CpuClaim(loaded_bytes=8, stored_bytes=0)]),
        CpuKernel(target, _serve, {}, [CpuClaim(calls=1, stored_bytes=8)]),
    )


def caller(cpu: Cpu, kernel: CpuKernel, *arguments: int) -> Callable[[int], None]:
    """Make a `HostWorkload.call` that calls the kernel from Python, on the first core."""
    function = kernel.function(len(arguments))
    words = tuple(map(ctypes.c_int64, arguments))

    def call(times: int) -> None:
        with host.pinned(cpu.cores[0]):
            for _ in range(times):
                function(*words)

    return call


class Pool:
    """Runs a task on each core, the first in the caller. A task is an address and its three arguments."""

    def __init__(self, cpu: Cpu, tasks: Sequence[Sequence[int]]) -> None:
        self.fork_join, self._serve = pool_kernels(CpuTarget.of(cpu))
        self._serve.audit()
        self._cores = cpu.cores[: len(tasks)]
        self._board = np.zeros((len(tasks), ROW), np.int64)
        self._board[:, TASK : TASK + 4] = tasks
        self._call = caller(cpu, self.fork_join, self._board.ctypes.data, len(tasks))
        self._workers: list[threading.Thread] = []
        self._lock = threading.Lock()
        self._called = False

    def _work(self, index: int, serve: Function) -> None:
        host.pin(self._cores[index])
        serve(self._board.ctypes.data, self._board[index].ctypes.data)

    def _watch(self, stopped: threading.Event) -> None:
        """Stop the workers once they have had no call for `IDLE_S`."""
        while not stopped.wait(IDLE_S):
            with self._lock:
                if not self._called:
                    self._stop()
                self._called = False

    def _start(self) -> None:
        self._board[:, ROUND] = 0
        self._stopped = threading.Event()
        serve = self._serve.function(2)
        self._workers = [threading.Thread(target=self._watch, args=(self._stopped,), daemon=True)]
        for index in range(1, len(self._cores)):
            self._workers.append(threading.Thread(target=self._work, args=(index, serve), daemon=True))
        for worker in self._workers:
            worker.start()

    def _stop(self) -> None:
        if self._workers:
            self._board[0, ROUND] = STOP
            self._stopped.set()
            for worker in self._workers[1:]:  # the first is the watcher, which may be this thread
                worker.join()
            self._workers = []

    def stop(self) -> None:
        """End the workers now. The next call starts them again."""
        with self._lock:
            self._stop()

    def __call__(self, times: int) -> None:
        """Fork and join, that many times, each time from Python."""
        with self._lock:
            if not self._workers:
                self._start()
            self._called = True
            self._call(times)
