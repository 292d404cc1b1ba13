"""A pytest plugin that runs users' own files: it imports and names them, and `measure` takes a callable."""

import sys
from collections.abc import Callable, Generator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import pytest

import warpmeter
from warpmeter.errors import scrub
from warpmeter.kernels._cuda.compilers import restore_row_stack
from warpmeter.measure.bench import Timing, timing_of
from warpmeter.measure.function import Options, TimedFunction
from warpmeter.record import Result
from warpmeter.runner import reaper
from warpmeter.runner.naming import name_all
from warpmeter.runner.plugin import INSTRUMENT, MAX_REASON, RESULT, require_unmeasured

_imported: list[Any] = []  # the modules of the user's benchmarks
_unloaded: dict[str, Path] = {}  # by the key of the result that says so
_unnamed: set[tuple[str, int]] = set()  # each argument, and the id() of a value, that pytest had to name


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    """Put our checkout last on the path, so that its `kernels` or `tests` cannot hide the user's."""
    sys.path.append(str(Path.cwd()))  # for code that is not installed
    checkout = Path(warpmeter.__file__).parent.parent
    if (checkout / "noxfile.py").exists():
        sys.path.sort(key=lambda folder: Path(folder) == checkout)
    if find_spec("numba_cuda"):  # the user's kernel may be the first that it compiles
        restore_row_stack()


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """A file or class that fails to load, or that skips itself, gets a result that says so."""
    if not isinstance(collector, pytest.Module | pytest.Directory | pytest.Class):
        return (yield)
    instrument, path = collector.config.stash[INSTRUMENT], collector.path
    inside = [given for given in map(Path, collector.config.args) if path.is_relative_to(given)]
    name = path.relative_to(inside[0]).as_posix() if inside and inside[0] != path else path.name
    classes = (node.name for node in collector.listchain() if isinstance(node, pytest.Class))
    result = Result(
        family=name,
        name=".".join([*classes, "import"]),
        device="cpu",
        frontend="python",
        own=True,
        headline=True,
    )
    # pytest refuses a second file of one name, unless both are in packages.
    if (other := sys.modules.get(path.stem)) and other in _imported and other.__file__ != str(path):
        del sys.modules[path.stem]
    instrument.journal("importing", result)
    report = yield
    instrument.journal("imported", result)
    if isinstance(collector, pytest.Module) and report.passed:
        _imported.append(collector.obj)
    elif not report.passed and instrument.job and instrument.job.only is None:
        lines = report.longreprtext.splitlines()
        cause = " ".join(line[1:] for line in lines if line.startswith("E  ")) or lines[-1]
        if isinstance(report.longrepr, tuple):
            cause = report.longrepr[2].removeprefix("Skipped: ")
        status: Literal["skipped", "failed"] = "skipped" if report.skipped else "failed"
        above = path.parents[name.count("/")]
        while _unloaded.setdefault(result.key, path) != path:
            result, above = replace(result, family=f"{above.name}/{result.family}"), above.parent
        instrument.journal("ended", replace(result, status=status, reason=scrub(cause)[:MAX_REASON]))
    return report


@pytest.hookimpl(trylast=True)
def pytest_make_parametrize_id(val: object, argname: str) -> None:
    _unnamed.add((argname, id(val)))


def _is_wanted(item: pytest.Item, wanted: str) -> bool:
    """Whether it is in that file or folder, and there is the class, function or case after any "::"."""
    path, _, test = wanted.partition("::")
    name = item.nodeid.partition("::")[2]
    return item.path.is_relative_to(path) and (
        not test or name == test or name.startswith((f"{test}::", f"{test}["))
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Whole files are collected and named first, so that choosing some benchmarks changes no id."""
    instrument = config.stash[INSTRUMENT]
    gpu, job = instrument.devices.gpu, instrument.job
    ours = [item for item in items if isinstance(item, pytest.Function) and "measure" in item.fixturenames]
    for item, result in name_all(ours, gpu.device if gpu else "cpu", _unnamed).items():
        item.stash[RESULT] = result
    if job and job.wanted:
        items[:] = [item for item in ours if any(_is_wanted(item, wanted) for wanted in job.wanted)]
        for wanted in (
            wanted for wanted in job.wanted if "::" in wanted and job.all_wanted and not _unloaded
        ):
            if not any(_is_wanted(item, wanted) for item in items):
                raise pytest.UsageError(f"no benchmark is called {wanted}")


def pytest_unconfigure(config: pytest.Config) -> None:
    if (instrument := config.stash.get(INSTRUMENT, None)) and (job := instrument.job):
        reaper.list_children(Path(job.journal).parent)


@pytest.fixture
def measure(request: pytest.FixtureRequest) -> Callable[..., Timing]:
    """Verify and time a function, once in a test. It takes the arguments of `warpmeter.bench`."""
    instrument, item = request.config.stash[INSTRUMENT], request.node

    def measure_function(function: Callable[[], object], **options: Any) -> Timing:
        require_unmeasured(item)
        timed = TimedFunction(function, Options(**options))
        item.stash[RESULT] = result = instrument.measure_function(item, timed)
        return timing_of(timed, result)

    return measure_function
