"""The pytest plugin that every benchmark runs under: the marks, the devices, and a result for each.

Another plugin stashes each benchmark's `RESULT` and what measures it: `suite` or `own` in a worker, and
`replay` under plain pytest.
"""

from collections.abc import Generator, Sequence
from dataclasses import replace

import pytest

from warpmeter.hardware import driver
from warpmeter.hardware.cpu import describe_cpu
from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.hardware.machine import find_gpus
from warpmeter.hardware.probe import NoGpu
from warpmeter.privacy import scrub
from warpmeter.record import Result
from warpmeter.record.model import MAX_REASON_CHARACTERS, WRONG_OUTPUT
from warpmeter.runner import fixture, selection
from warpmeter.runner.selection import Devices
from warpmeter.workload import DamagedData, Unsupported, WrongOutput

RESULT = pytest.StashKey[Result]()  # of a benchmark: what it declares, and later its samples too
DEVICES = pytest.StashKey[Devices]()


def devices_of(config: pytest.Config) -> Devices:
    """The devices of a worker's job. Under plain pytest they are the CPU and GPU 0, found on first use."""
    if DEVICES not in config.stash:
        try:
            config.stash[DEVICES] = Devices(describe_cpu(), find_gpus()[0])
        except NoGpu as reason:
            config.stash[DEVICES] = Devices(describe_cpu(), gpu=None, no_gpu=str(reason))
    return config.stash[DEVICES]


def uses_fixture(item: pytest.Item, name: str) -> bool:
    """Whether a test gets our `measure` or pytest-benchmark's `benchmark`, and not its own of that name."""
    if not isinstance(item, pytest.Function):
        return False
    for definition in reversed(item._fixtureinfo.name2fixturedefs.get(name, ())):
        if definition.func.__module__ in (fixture.__name__, "pytest_benchmark.plugin"):
            return True
        if name not in definition.argnames:  # as it is in an override that wraps the original
            break
    return False


def benchmarks_among(
    items: list[pytest.Item], fixtures: Sequence[str] = ("measure",)
) -> list[pytest.Function]:
    """The tests that use any of these fixtures."""
    functions = [item for item in items if isinstance(item, pytest.Function)]
    return [item for item in functions if any(uses_fixture(item, name) for name in fixtures)]


def require_unmeasured(item: pytest.Item) -> None:
    if item.stash[RESULT].samples_s:
        raise RuntimeError("measure() was called twice; give each measurement a test of its own")


def as_reason(message: str) -> str:
    """A message as a result stores it: on one short line, with no secret and no absolute path."""
    return scrub(message)[:MAX_REASON_CHARACTERS]


def failed(result: Result, error: BaseException) -> Result:
    """The result of a benchmark that raised. It has no samples, even if the error came after the timing."""
    message = " ".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])
    if isinstance(error, pytest.FixtureLookupError):
        message = f"the fixture {error.argname!r} was not found"
    reason = as_reason(message)
    result = replace(result, samples_s=(), clocks_mhz=(), status="failed", reason=reason)
    if isinstance(error, WrongOutput):
        result = replace(result, flags=(*result.flags, WRONG_OUTPUT))
    if isinstance(error, DamagedData):  # the hardware's fault, which no experimental kernel excuses
        result = replace(result, experimental="")
    return result


def pytest_configure(config: pytest.Config) -> None:
    for line in selection.MARKS:
        config.addinivalue_line("markers", line)
    if not config.pluginmanager.is_registered(fixture):  # as it is where pytest loads our entry point
        config.pluginmanager.register(fixture)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "measure" in metafunc.fixturenames:
        selection.parametrize(metafunc, devices_of(metafunc.config))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Skip a benchmark that this machine cannot run, and fail one that measures nothing."""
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
    if item.stash[RESULT].samples_s:
        return
    if uses_fixture(item, "measure"):
        pytest.fail("the test never called measure()")
    pytest.skip("the test measured nothing with benchmark()")  # at which pytest-benchmark only warns


@pytest.fixture
def cpu(request: pytest.FixtureRequest) -> Cpu | None:
    """The CPU, for a benchmark that runs on it."""
    return devices_of(request.config).cpu


@pytest.fixture
def node(request: pytest.FixtureRequest) -> tuple[Gpu, ...]:
    """All the GPUs, for a benchmark that needs several, in the order in which this process sees them."""
    gpus = devices_of(request.config).node
    if len(gpus) < 2:
        pytest.skip("needs two whole GPUs; on a node that has them, give --device all")
    return gpus
