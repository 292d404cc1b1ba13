"""The pytest plugin: the fixtures `measure` and `cpu`, and a result for every benchmark, however it ends.

Under the supervisor, results go to a journal as they come. Under plain pytest they go to pytest-benchmark.
"""

import os
import pickle
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from warpmeter.errors import scrub
from warpmeter.hardware import driver
from warpmeter.hardware.cpu import describe_cpu
from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.hardware.machine import find_gpus
from warpmeter.hardware.probe import NoGpu
from warpmeter.measure import sustain
from warpmeter.measure.rounds import Rounds
from warpmeter.record import Result
from warpmeter.record.files import append_journal, extra_info
from warpmeter.record.model import WRONG_OUTPUT
from warpmeter.runner import fixture, selection
from warpmeter.runner.job import DISK_FULL, POISONED, Job
from warpmeter.runner.schedule import Schedule
from warpmeter.runner.selection import Devices
from warpmeter.workload import BadTiming, DamagedData, Unsupported, Workload, WrongOutput

if TYPE_CHECKING:
    from warpmeter.measure.function import TimedFunction

RESULT = pytest.StashKey[Result]()
MAX_REASON = 400


def require_unmeasured(item: pytest.Item) -> None:
    if item.stash[RESULT].samples_s:
        raise RuntimeError("measure() was called twice; give each measurement a test of its own")


def _failed(result: Result, error: BaseException) -> Result:
    """A check that fails after the timing takes the timing with it."""
    reason = scrub(f"{type(error).__name__}: {error}")[:MAX_REASON]
    result = replace(result, samples_s=(), clocks_mhz=(), status="failed", reason=reason)
    if not isinstance(error, WrongOutput):
        return result
    excuse = "" if isinstance(error, DamagedData) else result.experimental
    return replace(result, flags=(*result.flags, WRONG_OUTPUT), experimental=excuse)


class Replay:
    """The clock that pytest-benchmark is given. It shows a sample that has already been taken, once."""

    __name__ = "warpmeter"
    pending = 0.0

    def __call__(self) -> float:
        shown, self.pending = self.pending, 0.0
        return shown

    def into(self, benchmark: Any, result: Result) -> None:
        samples = iter(result.samples_s)
        benchmark.extra_info.update(extra_info(result))
        benchmark.pedantic(lambda: setattr(self, "pending", next(samples, 0.0)), rounds=len(result.samples_s))


class Instrument:
    """The state of one pytest session."""

    def __init__(self, job: Job | None) -> None:
        self.job, self.replay = job, Replay()
        self.mode = job.mode if job else "default"
        self.began = 0.0  # the running benchmark
        self.schedule = Schedule(self.journal, _failed)

    @cached_property
    def devices(self) -> Devices:
        if self.job:
            return Devices(self.job.cpu, self.job.gpu, peers=self.job.peers)
        try:
            return Devices(describe_cpu(), find_gpus()[0])
        except NoGpu as reason:
            return Devices(describe_cpu(), None, str(reason))

    def journal(self, event: str, result: Result) -> None:
        try:
            if self.job:
                append_journal(Path(self.job.journal), event, result)
        except OSError:
            os._exit(DISK_FULL)

    def describe(self, item: pytest.Function) -> Result | None:
        """The benchmark as a result without samples, or None if this session leaves it out."""
        if (job := self.job) is None:
            return selection.describe(item, self.mode)
        found = item.stash.get(RESULT, None)  # the plugin `own` has named the user's
        on_gpu = selection.arguments(item).get("frontend") and selection.part(item) in job.parts
        if not job.own and (on_gpu or (job.cpu and "cpu" in item.fixturenames)):
            found = selection.describe(item, self.mode)
        return (
            found
            if found and found.key not in job.done and (job.only is None or found.key in job.only)
            else None
        )

    def place(self, item: pytest.Item) -> int:
        """Rounds begin first. An experimental kernel comes last, since it may leave the GPU unusable."""
        declared = item.stash[RESULT]
        in_rounds = self.job and selection.rounds_plan(declared, self.mode)
        return -1 if in_rounds else int(bool(declared.experimental))

    def _wait_for_the_others(self, declared: Result) -> None:
        self.journal("ready", declared)
        while self.job and not Path(self.job.go).exists():
            time.sleep(0.01)

    def measure(self, item: pytest.Item, candidates: Sequence[Workload]) -> Result:
        require_unmeasured(item)
        declared = item.stash[RESULT]
        peer = next((gpu for gpu in self.devices.peers if gpu.device == declared.device), None)
        device = self.devices.cpu if declared.device == "cpu" else peer or self.devices.gpu
        assert device is not None
        if self.job and declared.device in self.job.shared:
            declared = replace(declared, flags=(*declared.flags, "shared"))
        if self.job and self.job.sustain_s:
            ready, keep = lambda: self._wait_for_the_others(declared), lambda r: self.journal("ended", r)
            result = sustain.sustain(declared, candidates, device, self.job.sustain_s, ready, keep)
        elif plan := selection.rounds_plan(declared, self.mode):
            assert isinstance(device, Cpu)
            result = (rounds := Rounds(declared, candidates, device, plan)).take()
            if self.job and rounds.may_wait:
                self.schedule.waiting[rounds] = time.monotonic() - self.began
            while rounds.left and rounds not in self.schedule.waiting:
                result = rounds.take()
        else:
            result = selection.measure_as_marked(item, declared, candidates, device, self.mode)
        item.stash[RESULT] = result
        return result

    def measure_function(self, item: pytest.Item, function: "TimedFunction") -> Result:
        declared, gpu = function.declare(item.stash[RESULT]), self.devices.gpu
        if function.gpu:  # which the worker sees as its first, whatever its number is
            if not gpu or gpu.uuid != function.gpu.uuid:
                raise BadTiming("the function uses another GPU than the run's; choose it with --device")
            declared = replace(declared, device=gpu.device)
        if self.job and declared.device in self.job.shared:
            declared = replace(declared, flags=(*declared.flags, "shared"))
        item.stash[RESULT] = declared
        return function.measure(declared, selection.sampling_plan(declared, self.mode))


INSTRUMENT = pytest.StashKey[Instrument]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--warpmeter-job", type=Path, help="for warpmeter's own supervisor")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    for line in selection.MARKS:
        config.addinivalue_line("markers", line)
    path = config.getoption("--warpmeter-job")
    instrument = config.stash.setdefault(
        INSTRUMENT, Instrument(pickle.loads(path.read_bytes()) if path else None)
    )
    if instrument.job:  # or pytest-benchmark would leave a `.benchmarks` in the working folder
        config.option.benchmark_storage = str(Path(instrument.job.journal).parent)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "measure" in metafunc.fixturenames:
        selection.parametrize(metafunc, metafunc.config.stash[INSTRUMENT].devices)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    instrument, kept = config.stash[INSTRUMENT], []
    for item in items:
        uses = getattr(item, "fixturenames", ())
        ours = instrument.job or "frontend" in uses or "cpu" in uses  # and not an example's, for `fixture`
        if not (isinstance(item, pytest.Function) and "measure" in uses and ours):
            kept += [] if instrument.job else [item]
        elif declared := instrument.describe(item):
            kept.append(item)
            item.stash[RESULT] = declared
            instrument.journal("planned", declared)
            if not instrument.job:
                # Only the closest mark counts, and without our timer it would silently take wall time.
                own = item.get_closest_marker("benchmark")
                options = {"group": f"{declared.family}/{declared.name}", **(own.kwargs if own else {})}
                item.add_marker(pytest.mark.benchmark(**options | {"timer": instrument.replay}), append=False)
    items[:] = sorted(kept, key=lambda item: instrument.place(item) if RESULT in item.stash else 0)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    outcome, instrument = (yield), item.config.stash[INSTRUMENT]
    if instrument.schedule.waiting:
        others = [each for each in item.session.items if instrument.place(each) >= 0]
        if item in others or item is item.session.items[-1]:
            instrument.schedule.advance((others.index(item) + 1) / len(others) if others else 1)
    return outcome


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if RESULT in item.stash:
        instrument = item.config.stash[INSTRUMENT]
        instrument.began = time.monotonic()
        instrument.journal("started", item.stash[RESULT])
        if instrument.job and (kernel := item.stash[RESULT].experimental) in instrument.job.hung:
            pytest.skip(f"{kernel} hung in an earlier benchmark")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    if RESULT not in item.stash:
        return (yield)
    try:
        if item.stash[RESULT].device != "cpu":
            driver.activate()
        yield
    except Unsupported as reason:
        pytest.skip(str(reason))
    except MemoryError as reason:
        pytest.skip(f"too little free memory: {reason}")
    if not item.stash[RESULT].samples_s:
        pytest.fail("the test never called measure()")


def _context_is_lost() -> bool:
    try:
        driver.call("cuCtxSynchronize")
    except driver.DriverError:
        return True
    return False


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    instrument = item.config.stash[INSTRUMENT]
    if not instrument.job or RESULT not in item.stash or (report.passed and call.when != "call"):
        return report
    result = replace(item.stash[RESULT], wall_s=round(time.monotonic() - instrument.began, 3))
    if call.excinfo:
        result = _failed(result, call.excinfo.value)
    if call.excinfo and report.skipped:
        result = replace(result, status="skipped", reason=scrub(str(call.excinfo.value))[:MAX_REASON])
    instrument.journal("ended", result)
    a_peer_may_be_lost = instrument.devices.peers and WRONG_OUTPUT not in result.flags
    if report.failed and (a_peer_may_be_lost or (instrument.devices.gpu and _context_is_lost())):
        pytest.exit("the GPU's context has faulted", POISONED)
    return report


@pytest.fixture
def cpu(request: pytest.FixtureRequest) -> Cpu | None:
    """The CPU, for a benchmark that runs on it."""
    return request.config.stash[INSTRUMENT].devices.cpu


@pytest.fixture
def node(request: pytest.FixtureRequest) -> tuple[Gpu, ...]:
    """All the GPUs, for a benchmark that needs several, in the order in which this process sees them."""
    gpus = request.config.stash[INSTRUMENT].devices.node
    if len(gpus) < 2:
        pytest.skip("needs two whole GPUs; on a node that has them, give --device all")
    return gpus


@pytest.fixture
def measure(request: pytest.FixtureRequest) -> Callable[..., object]:
    """Verify and time a workload, or the fastest of several launch configurations of one."""
    instrument = request.config.stash[INSTRUMENT]

    def run(workloads: Workload | Sequence[Workload]) -> Result:
        result = instrument.measure(
            request.node, [workloads] if isinstance(workloads, Workload) else workloads
        )
        if not instrument.job:
            instrument.replay.into(request.getfixturevalue("benchmark"), result)
        return result

    return run if RESULT in request.node.stash else fixture.time_in(request.node)
