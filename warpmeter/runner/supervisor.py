"""Doing jobs in workers, so that a fault, a crash or a hang costs one benchmark."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

import warpmeter
from warpmeter.hardware.devices import Gpu
from warpmeter.record import Result
from warpmeter.runner import reaper
from warpmeter.runner.job import Job
from warpmeter.runner.process import Inbox, WorkerProcess, timeout_s
from warpmeter.runner.protocol import (
    Collected,
    Ended,
    Exited,
    Finished,
    Go,
    Imported,
    Measure,
    Message,
    Ready,
    Skip,
    Started,
)

# pytest's exit statuses.
PASSED = 0
TESTS_FAILED = 1
NO_TESTS = 5

Listener = Callable[[Collected | Started | Ended], None]


class WorkerError(Exception):
    """A worker ended before it could measure anything."""


def _selector(gpu: Gpu, own: bool) -> str:
    """What names a GPU in CUDA_VISIBLE_DEVICES.

    A UUID cannot name another GPU, but some frameworks read the variable themselves and take only numbers.
    """
    if gpu.is_slice:
        return "MIG" + gpu.uuid.removeprefix("GPU").removeprefix("MIG")
    if not (own or gpu.integrated):
        return gpu.uuid
    index = int(gpu.device.removeprefix("gpu"))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[index] if visible else str(index)


def _environment(job: Job) -> dict[str, str]:
    """The environment of a job's workers."""
    variables = dict(os.environ)
    # A bare checkout is importable only from its own folder, and `-P` keeps the current one off the path.
    home = Path(warpmeter.__file__).parent.parent
    if not home.name.endswith("-packages"):
        given = variables.get("PYTHONPATH")
        variables["PYTHONPATH"] = f"{given}{os.pathsep}{home}" if given else str(home)
    if not job.own:
        variables |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "", "PYTEST_PLUGINS": ""}
        variables["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads would spin beside ours
    if job.gpu:
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(_selector(gpu, job.own) for gpu in (job.gpu, *job.peers))
    elif job.own:
        variables["CUDA_VISIBLE_DEVICES"] = ""
    return variables


class Supervisor:
    """Sees one job through, in as many workers as it takes."""

    def __init__(
        self, job: Job, listener: Listener, hung: set[tuple[str, str]], only: Collection[str] | None
    ) -> None:
        self.job = job
        self._listener = listener
        self._hung_kernels = hung
        self._only = only  # the keys to measure, if not all
        self._planned: dict[str, Result] = {}
        self._ended: set[str] = set()
        self.has_compiled = False
        self.has_been_ready = False  # for a sustained load
        self._waits_to_load = False
        self.is_done = False

    def start(self, inbox: Inbox, scratch: reaper.Scratch) -> None:
        """Start a worker for the benchmarks that have not ended."""
        self._inbox = inbox
        self._scratch = scratch
        self._running: Result | None = None
        self._ended_at_start = len(self._ended)
        self._waits_to_load = False
        self.worker = WorkerProcess(self.job, inbox, scratch, _environment(self.job))

    def handle(self, message: Message) -> None:
        """Act on a message of its worker."""
        match message:
            case Imported(problem=Result() as problem) if self._only is None:
                self._end(problem)
            case Collected(benchmarks):
                self._choose(benchmarks)
            case Started(benchmark):
                self._begin(benchmark)
            case Ready():
                self.has_been_ready = True
                self._waits_to_load = True
            case Ended(result):
                self._end(result)
            case Finished():
                self.worker.answer(Go())
            case Exited():
                self._after_exit()

    def begin_load(self) -> None:
        """Let the worker begin its sustained load, if it is waiting to."""
        if self._waits_to_load:
            self._waits_to_load = False
            self.worker.answer(Go())

    def _choose(self, benchmarks: Sequence[Result]) -> None:
        chosen = [each for each in benchmarks if each.key not in self._ended]
        if self._only is not None:
            chosen = [each for each in chosen if each.key in self._only]
        self._planned |= {each.key: each for each in chosen}
        self._listener(Collected(chosen))
        self.worker.answer(Measure([each.key for each in chosen]))

    def _begin(self, benchmark: Result) -> None:
        self.has_compiled = True
        self._running = benchmark
        self._ended.discard(benchmark.key)  # a further round of it
        self._listener(Started(benchmark))
        self.worker.limit_s = timeout_s() + self.job.sustain_s
        if (benchmark.device, benchmark.experimental) in self._hung_kernels:
            self.worker.answer(Skip(f"{benchmark.experimental} hung in an earlier benchmark"))
        else:
            self.worker.answer(Go())

    def _end(self, result: Result) -> None:
        self._ended.add(result.key)
        self._listener(Ended(result))

    def _fail(self, benchmark: Result, cause: str) -> None:
        self._end(replace(benchmark, status="failed", reason=cause))

    def _was_cut_short(self, benchmark: Result) -> bool:
        """Whether the worker ended during this, its last benchmark."""
        if benchmark.key not in self._ended:
            return True
        # A sustained load reports as it goes, so an early result does not show that it ended well.
        ended_well = not self.worker.hung and self.worker.status in (PASSED, TESTS_FAILED)
        return self.has_been_ready and not ended_well

    def _after_exit(self) -> None:
        """Fail the benchmark that the worker did not survive, and go on in a fresh one if any are left."""
        worker = self.worker
        worker.stop()
        if self._running:
            if worker.hung and self._running.experimental:
                self._hung_kernels.add((self._running.device, self._running.experimental))
            if self._was_cut_short(self._running):
                self._fail(self._running, worker.cause_of_end)
        if worker.importing:
            raise WorkerError(f"{worker.importing}: {worker.cause_of_end}")
        if not self._planned and not self._ended and worker.status not in (PASSED, NO_TESTS):
            raise WorkerError(worker.cause_of_end)
        left = [benchmark for key, benchmark in self._planned.items() if key not in self._ended]
        if worker.hung and self.job.peers:  # every pair might hang too, which would take hours
            for benchmark in left:
                self._fail(benchmark, "not tried, since an earlier benchmark between the GPUs hung")
        elif left and len(self._ended) > self._ended_at_start:
            self.start(self._inbox, self._scratch)
            return
        else:
            for benchmark in left:
                self._fail(benchmark, worker.cause_of_end)
        self.is_done = True


def _run_side_by_side(supervisors: Sequence[Supervisor], inbox: Inbox, scratch: reaper.Scratch) -> None:
    first, *unstarted = supervisors
    first.start(inbox, scratch)
    busy = [first]
    while busy:
        worker, message = inbox.receive()
        next(each for each in busy if each.worker is worker).handle(message)
        # The first compiles the kernels, which the others then find in the cache.
        if first.has_compiled or first.is_done:
            for supervisor in unstarted:
                supervisor.start(inbox, scratch)
            busy += unstarted
            unstarted = []
        busy = [each for each in busy if not each.is_done]
        # A sustained load begins on all GPUs at once.
        if all(each.has_been_ready for each in busy):
            for supervisor in busy:
                supervisor.begin_load()


def supervise(
    jobs: Sequence[Job],
    listener: Listener,
    hung: set[tuple[str, str]] | None = None,
    only: Collection[Result] | None = None,
) -> None:
    """Do the jobs side by side, and tell `listener` what happens. Nothing that they start outlives this.

    `hung` collects each device with an experimental kernel that hung on it, which is then skipped there, also
    in a later call. On the other devices it still runs, since that shows whose fault the hang is.
    With `only`, just the benchmarks of those results are measured.
    """
    if hung is None:
        hung = set()
    supervisors = []
    for job in jobs:
        if only is None:
            supervisors.append(Supervisor(job, listener, hung, only=None))
        elif keys := {result.key for result in only if result.device in job.devices}:
            supervisors.append(Supervisor(job, listener, hung, only=keys))
    if not supervisors:
        return
    with reaper.scratch() as scratch:
        inbox = Inbox()
        try:
            _run_side_by_side(supervisors, inbox, scratch)
        finally:
            for message in inbox.close():  # after an interrupt, results may still be on their way
                if isinstance(message, Ended):
                    listener(message)
