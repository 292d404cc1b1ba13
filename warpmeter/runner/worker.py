"""The worker: a process that runs pytest over one job, and tells its parent how each benchmark ends."""

import os
import sys
from collections.abc import Generator
from dataclasses import replace

import pytest

from warpmeter.clock import perf_counter
from warpmeter.hardware import driver
from warpmeter.hardware.probe import contexts
from warpmeter.record import Result
from warpmeter.record.model import WRONG_OUTPUT
from warpmeter.runner import protocol
from warpmeter.runner.import_check import ImportCheck
from warpmeter.runner.job import Job
from warpmeter.runner.plugin import DEVICES, RESULT, as_reason, failed
from warpmeter.runner.protocol import (
    Collected,
    Ended,
    Finished,
    Measure,
    Message,
    Progress,
    Skip,
    Started,
    WrongImport,
)
from warpmeter.runner.selection import Devices

POISONED = 75  # the exit status when a GPU's context has faulted, and a fresh process should go on
PROGRESS_S = 0.25

_ARGUMENTS = (
    "-q",
    "--tb=short",
    "-pno:cacheprovider",
    "-pno:warpmeter",
    "-pno:warpmeter.runner.replay",
    "-pwarpmeter.runner.plugin",
    # That plugin is imported by now, which a project that makes warnings errors would not forgive.
    "-Wignore::pytest.PytestAssertRewriteWarning",
)


class Parent:
    """The line to the parent process. It takes the standard streams before pytest or the user's code can."""

    def __init__(self) -> None:
        self._input = os.fdopen(os.dup(0), "rb")
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)  # whatever is printed goes to the log
        self._last_told = perf_counter()

    def hear(self) -> Message:
        line = self._input.readline()
        if not line:  # the parent has gone
            os._exit(1)
        return protocol.decode(line)

    def tell(self, message: Message) -> None:
        self._output.write(protocol.encode(message))
        self._output.flush()
        self._last_told = perf_counter()

    def show_progress(self) -> None:
        """Tell the parent that the benchmark goes on, unless it has heard from us just now."""
        if perf_counter() - self._last_told > PROGRESS_S:
            self.tell(Progress())

    def ask(self, question: protocol.Question) -> Message:
        self.tell(question)
        return self.hear()


def _context_is_lost() -> bool:
    try:
        driver.call("cuCtxSynchronize")
    except driver.DriverError:
        return True
    return False


class Worker:
    """The pytest plugin that speaks for a worker. `suite` and `own` do the measuring."""

    def __init__(self, job: Job, parent: Parent, folder: str) -> None:
        self.job = job
        self.parent = parent
        self.folder = folder  # for temporary files
        self._began = 0.0  # when the running benchmark did
        self._import_check = ImportCheck(job.import_rules) if job.import_rules else None

    @property
    def elapsed_s(self) -> float:
        """How long the running benchmark has taken."""
        return perf_counter() - self._began

    def flag_if_shared(self, declared: Result) -> Result:
        """Add the flag "shared" to a benchmark whose device something else is using."""
        if declared.device in self.job.shared:
            return replace(declared, flags=(*declared.flags, "shared"))
        return declared

    def _check_imports(self) -> None:
        if self._import_check:
            for file in self._import_check.wrong_files():
                self.parent.ask(WrongImport(str(file)))

    def _may_be_poisoned(self, failure: Result) -> bool:
        """Whether a failure may have left a GPU in a state that would fail the next benchmarks too."""
        if self.job.paired:  # the function may have used any GPU
            return bool(contexts())
        if self.job.peers and WRONG_OUTPUT not in failure.flags:  # only the first GPU's context is probed
            return True
        return self.job.gpu is not None and _context_is_lost()

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.stash[WORKER] = self
        config.stash[DEVICES] = Devices(self.job.cpu, self.job.gpu, peers=self.job.peers)
        # Otherwise pytest-benchmark would leave a `.benchmarks` in the working folder.
        config.option.benchmark_storage = self.folder

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """Run the benchmarks that the parent chooses, and no other test."""
        self._check_imports()
        items = [item for item in session.items if RESULT in item.stash]
        by_key = {item.stash[RESULT].key: item for item in items}
        files = {key: str(item.path) for key, item in by_key.items()}
        answer = self.parent.ask(Collected([item.stash[RESULT] for item in items], files))
        assert isinstance(answer, Measure)
        session.items[:] = [by_key[key] for key in answer.keys if key in by_key]
        try:
            return (yield)
        finally:
            self.parent.ask(Finished())

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        answer = self.parent.ask(Started(item.stash[RESULT]))
        self._began = perf_counter()
        if isinstance(answer, Skip):
            pytest.skip(answer.reason)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Send the result after the test's call, and after a set-up or a teardown that did not pass."""
        report = yield
        if report.passed and call.when != "call":
            return report
        result = replace(item.stash[RESULT], wall_s=round(self.elapsed_s, 3))
        if call.excinfo:
            result = failed(result, call.excinfo.value)
            if report.skipped:
                result = replace(result, status="skipped", reason=as_reason(str(call.excinfo.value)))
        self._check_imports()
        self.parent.tell(Ended(result))
        if report.failed and self._may_be_poisoned(result):
            pytest.exit("the GPU's context has faulted", POISONED)
        return report


WORKER = pytest.StashKey[Worker]()


def main() -> None:
    """Do the job that the parent sends. The one argument is a folder for temporary files."""
    parent = Parent()
    job = parent.hear()
    assert isinstance(job, Job)
    worker = Worker(job, parent, folder=sys.argv.pop())
    status = pytest.main([*_ARGUMENTS, *job.arguments], plugins=[worker])
    if job.paired:  # it gets here only after an error, which no thread of the user's may hold back
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)
