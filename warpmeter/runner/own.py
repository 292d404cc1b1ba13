"""A pytest plugin that imports, names and measures a user's own benchmarks in a worker."""

import sys
from collections.abc import Callable, Generator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pytest

import warpmeter
from warpmeter.hardware import host
from warpmeter.kernels._cuda.compilers import restore_row_stack
from warpmeter.measure.function import TimedFunction
from warpmeter.measure.options import Options
from warpmeter.measure.schedule import IN_TURN, measure_alone
from warpmeter.measure.timing import Timing
from warpmeter.measure.timings import timing_of
from warpmeter.record import Result
from warpmeter.record.model import NOT_LOADED
from warpmeter.runner import selection
from warpmeter.runner.code_use import code_use
from warpmeter.runner.fixture import MEASURE
from warpmeter.runner.naming import Context, class_names, name_all
from warpmeter.runner.plugin import RESULT, as_reason, benchmarks_among, require_unmeasured
from warpmeter.runner.protocol import Imported, Importing, Ready, Sampled, TakeSample
from warpmeter.runner.relative_paths import RelativePaths
from warpmeter.runner.worker import WORKER, Parent, Worker
from warpmeter.workload import BadTiming

_modules: list[Any] = []  # of the user's benchmarks
_not_loaded: dict[str, Path] = {}  # what failed or skipped on import, by the key of the result that says so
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


def pytest_configure(config: pytest.Config) -> None:
    """Collect by our patterns, and by the project's own."""
    for pattern in ("bench_*.py", "test_*.py", "*_test.py"):
        config.addinivalue_line("python_files", pattern)
    for pattern in ("bench_*", "test*"):
        config.addinivalue_line("python_functions", pattern)


def _short_path(collector: pytest.Collector) -> str:
    """The collector's path below the folder that the user chose, or else its last part."""
    path = collector.path
    for chosen in map(Path, collector.config.args):
        if path.is_relative_to(chosen):
            return path.name if path == chosen else path.relative_to(chosen).as_posix()
    return path.name


def _forget_module_of_same_name(path: Path) -> None:
    """Let pytest import a second file of one name, which it refuses unless both are in packages."""
    other = sys.modules.get(path.stem)
    if other and other in _modules and other.__file__ != str(path):
        del sys.modules[path.stem]


def _cause(report: pytest.CollectReport) -> str:
    """Why a file or class failed to load, or skipped itself."""
    if isinstance(report.longrepr, tuple):
        _, _, message = report.longrepr
        return message.removeprefix("Skipped: ")
    lines = report.longreprtext.splitlines()
    errors = [line.removeprefix("E") for line in lines if line.startswith("E  ")]
    return " ".join(errors) or lines[-1]


def _import_problem(collector: pytest.Collector, report: pytest.CollectReport) -> Result:
    """A result that stands for a folder, file or class that failed to load, or skipped itself."""
    path = collector.path
    short_path = _short_path(collector)
    result = Result(
        family=short_path,
        name=".".join([*class_names(collector), "import"]),
        device="cpu",
        frontend="python",
        own=True,
        headline=True,
        status="skipped" if report.skipped else "failed",
        reason=as_reason(_cause(report)),
        flags=(NOT_LOADED,),
    )
    # Where another file has this key already, add folders until it is unique.
    above = path.parents[short_path.count("/")]
    while _not_loaded.setdefault(result.key, path) != path:
        result = replace(result, family=f"{above.name}/{result.family}")
        above = above.parent
    return result


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """Tell the parent of each folder, file or class that is loaded, and how that went."""
    if not isinstance(collector, pytest.Module | pytest.Directory | pytest.Class):
        return (yield)
    parent = collector.config.stash[WORKER].parent
    _forget_module_of_same_name(collector.path)
    parent.tell(Importing(_short_path(collector)))
    report = yield
    parent.tell(Imported(problem=None if report.passed else _import_problem(collector, report)))
    if isinstance(collector, pytest.Module) and report.passed:
        _modules.append(collector.obj)
    return report


@pytest.hookimpl(trylast=True)
def pytest_make_parametrize_id(val: object, argname: str) -> None:
    _unnamed.add((argname, id(val)))


def _is_chosen(item: pytest.Item, path: str, test: str) -> bool:
    """Whether it is in that file or folder, and in any `test` there: a "::class", "::function" or case."""
    if not item.path.is_relative_to(path):
        return False
    wanted = test.removeprefix("::")
    name = "::".join([*class_names(item), item.name])
    return not wanted or name == wanted or name.startswith((f"{wanted}::", f"{wanted}["))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Name the benchmarks of whole files, and only then keep the chosen, so that a choice changes no id."""
    job = config.stash[WORKER].job
    benchmarks = benchmarks_among(items, fixtures=("measure", "benchmark"))
    context = Context(job.gpu.device if job.gpu else "cpu", _unnamed, RelativePaths(job.roots))
    for item, declared in name_all(benchmarks, context).items():
        item.stash[RESULT] = declared
        item.stash[MEASURE] = _measure
    if not any(test for _, test in job.wanted):
        return
    items[:] = [item for item in benchmarks if any(_is_chosen(item, *wanted) for wanted in job.wanted)]
    if job.may_lack_tests or _not_loaded:
        return
    for path, test in job.wanted:
        if test and not any(_is_chosen(item, path, test) for item in items):
            raise pytest.UsageError(f"no benchmark is called {path}{test}")


def _sample_on_request(function: TimedFunction, named: Result, parent: Parent) -> Result:
    """Take a sample whenever the parent asks for one, and give the result of them all."""
    samples = []
    with function.sampler as sampler:
        function.warm_up(IN_TURN.sample_s, IN_TURN.settle_s)
        request = parent.ask(Ready(calls=sampler.iterations))
        while isinstance(request, TakeSample):
            # Cores of a shared host differ, so both sides move to the same. The function may still use more.
            with host.pinned(request.core):
                pass
            sample = sampler.take(request.calls)
            samples.append(sample)
            request = parent.ask(Sampled(sample.seconds / request.calls, sample.host_s / request.calls))
        return function.result(function.declare(named), samples)


def _declare(function: TimedFunction, named: Result, worker: Worker) -> Result:
    """What the function declares, on the run's name for its device."""
    declared = function.declare(named)
    if function.gpu:  # which the worker sees as its first, whatever its number is
        gpu = worker.job.gpu
        if not gpu or gpu.uuid != function.gpu.uuid:
            raise BadTiming("the function uses another GPU than the run's; choose it with --device")
        declared = replace(declared, device=gpu.device)
    return worker.flag_if_shared(declared)


def _measure(request: pytest.FixtureRequest, function: Callable[..., object], **options: Any) -> Timing:
    item = request.node
    require_unmeasured(item)
    worker = request.config.stash[WORKER]
    timed = TimedFunction(function, Options(**options), worker.parent.show_progress)
    if worker.job.paired:
        use = {}
        if worker.job.finds_code_use:
            one_call = timed.call.prepare().bind(timed.call.whole)
            use = code_use(item.path, item.module, one_call, Path(worker.job.roots[0]))
        result = _sample_on_request(timed, item.stash[RESULT], worker.parent)
        result = replace(result, evidence=result.evidence | use)
    else:
        declared = _declare(timed, item.stash[RESULT], worker)
        item.stash[RESULT] = declared  # so that a failure from here on is on the right device
        result = measure_alone(timed, declared, selection.sampling_plan(declared, worker.job.mode))
    item.stash[RESULT] = result
    return timing_of(timed, result)
