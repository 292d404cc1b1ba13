"""One side of a pair of workers, which `compare` leads through its benchmarks step by step."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from warpmeter.errors import InputError
from warpmeter.record import Result
from warpmeter.reports.compare.paired.samples import CallTime
from warpmeter.runner.checkouts import Checkout
from warpmeter.runner.job import Job
from warpmeter.runner.process import Inbox, WorkerProcess, timeout_s
from warpmeter.runner.protocol import (
    Answer,
    Collected,
    Ended,
    Exited,
    Go,
    Imported,
    Measure,
    Question,
    Ready,
    Sampled,
    Started,
    TakeSample,
    WrongImport,
)
from warpmeter.runner.reaper import Scratch

# Error 46, as the driver, the runtime and torch put it.
_NO_CONTEXT = re.compile(
    "CUDA_ERROR_DEVICE_UNAVAILABLE|cudaErrorDevicesUnavailable|is/are busy or unavailable"
)


class BenchmarkEnded(Exception):
    """A benchmark ended when it was asked for a sample. `Side.finish` says how."""


class CannotLoad(InputError):
    """A side's worker ended before it had found its benchmarks."""

    def __init__(self, side: str, cause: str) -> None:
        super().__init__(f"cannot load the benchmarks of the {side}: {cause}")
        self.cause = cause


class Side:
    """A worker that is suspended unless it is being asked, so that none of its threads disturbs the other."""

    def __init__(self, checkout: Checkout, job: Job, scratch: Scratch) -> None:
        self.name = checkout.name
        self._root = checkout.root
        self.collected: dict[str, Result] = {}  # by key
        self.files: dict[str, PurePosixPath] = {}  # of those that are in the checkout, relative to it
        self.results: dict[str, Result] = {}  # by key, with the files that failed or skipped on import
        self._running: Result | None = None
        self._question: Question | None = None  # that it waits at
        self._inbox = Inbox()
        self._worker = WorkerProcess(
            job, self._inbox, scratch, checkout.environment(), cwd=checkout.working_folder
        )

    def _require_context(self, reason: str) -> None:
        """Refuse the job if this side got no CUDA context, which is no fault of its code."""
        if _NO_CONTEXT.search(reason):
            raise InputError(
                f"the {self.name} got no CUDA context, since the GPU is unavailable: both sides need one at "
                "once, which the compute mode EXCLUSIVE_PROCESS forbids; use a GPU in the default mode or "
                "under MPS, or gate with `warpmeter run --history`"
            )

    def _keep(self, result: Result) -> None:
        self._require_context(result.reason)
        self.results[result.key] = result

    def _listen(self) -> None:
        """Keep the worker's results until it asks its next question, or is gone."""
        self._question = None
        while True:
            _, message = self._inbox.receive()
            if isinstance(message, WrongImport):
                raise InputError(
                    f"the {self.name} loaded {message.file}, which is not its own copy, so both sides would "
                    "time the same code; put its source folder in PYTHONPATH, or make it with --build"
                )
            if isinstance(message, Question):
                self._question = message
                self._worker.suspend()
                return
            if isinstance(message, Exited):
                self._after_exit()
                return
            if isinstance(message, Ended):
                self._keep(message.result)
            elif isinstance(message, Imported) and message.problem:
                self._keep(message.problem)

    def _after_exit(self) -> None:
        """Fail the benchmark that the worker did not survive."""
        self.stop()
        cause = self._worker.cause_of_end
        self._require_context(cause)
        if self._worker.importing:
            cause = f"{self._worker.importing}: {cause}"
        if not self._running:
            raise CannotLoad(self.name, cause)
        self.results.setdefault(self._running.key, replace(self._running, status="failed", reason=cause))

    def _answer(self, answer: Answer) -> None:
        self._worker.resume()
        self._worker.answer(answer)
        self._listen()

    def collect(self) -> None:
        """Wait until the worker has found its benchmarks."""
        self._listen()
        assert isinstance(self._question, Collected)
        self.collected = {benchmark.key: benchmark for benchmark in self._question.benchmarks}
        for key, name in self._question.files.items():
            file = Path(name).resolve()
            if file.is_relative_to(self._root):
                self.files[key] = PurePosixPath(file.relative_to(self._root))
        self._worker.limit_s = timeout_s()

    def choose(self, keys: Sequence[str]) -> None:
        """Say which benchmarks will be measured, in order."""
        self._answer(Measure(list(keys)))

    def is_at(self, key: str) -> bool:
        """Whether this benchmark is the next."""
        return isinstance(self._question, Started) and self._question.benchmark.key == key

    def prepare(self) -> int | None:
        """Set the next benchmark up, and give the calls that fill a sample. None if it has ended instead."""
        assert isinstance(self._question, Started)
        self._running = self._question.benchmark
        self._answer(Go())
        question: Question | None = self._question
        return question.calls if isinstance(question, Ready) else None

    def sample(self, calls: int, core: int) -> CallTime:
        """Take a sample of so many calls, and give one call's times. Raises `BenchmarkEnded`."""
        self._answer(TakeSample(calls, core))
        if not isinstance(self._question, Sampled):
            raise BenchmarkEnded
        return CallTime(self._question.seconds, self._question.host_s)

    def finish(self) -> Result:
        """Let the benchmark run to its end, and give its result."""
        assert self._running
        if isinstance(self._question, Ready | Sampled):
            self._answer(Go())
        lost = replace(self._running, status="failed", reason="pytest stopped before it ended")
        return self.results.get(lost.key, lost)

    def stop(self) -> None:
        """End the worker, and any process that it started."""
        self._worker.stop()
