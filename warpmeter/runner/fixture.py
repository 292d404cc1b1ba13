"""The `measure` fixture. Every pytest beside warpmeter loads this, so it imports little."""

import inspect
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

import pytest

import warpmeter

# What measures a test, where another of our plugins has stashed it. It takes the fixture's request first.
MEASURE = pytest.StashKey[Callable[..., object]]()
PROPERTY = "warpmeter"
VERSION_MARK = "version(number): the definition's version, to raise when results stop being comparable"


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", VERSION_MARK)


def _is_benchmark(collector: pytest.Collector, name: str, member: object) -> bool:
    if not (collector.path.name.startswith("bench_") and name.startswith("bench_")):
        return False
    return inspect.isfunction(member) and "measure" in inspect.signature(member).parameters


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem(
    collector: pytest.Collector, name: str, obj: object
) -> Generator[None, object, object]:
    """Collect `bench_x(measure)` in a `bench_*.py` file. Anywhere else, it may be someone's helper."""
    if not _is_benchmark(collector, name, obj) or "__test__" in vars(obj):
        return (yield)
    vars(obj)["__test__"] = True
    try:
        return (yield)
    finally:
        del vars(obj)["__test__"]  # or a test file that imports the function would collect it too


def _bench(request: pytest.FixtureRequest, function: Callable[..., object], **options: Any) -> object:
    """Time a function under plain pytest, and keep the timing for pytest's summary."""
    timing = warpmeter.bench(function, **options)
    request.node.user_properties.append((PROPERTY, repr(timing)))
    return timing


@pytest.fixture
def measure(request: pytest.FixtureRequest) -> Callable[..., Any]:
    """Verify and time a function, once in a test. It takes the arguments of `warpmeter.bench`.

    In warpmeter's own suite it takes a workload, or several launch configurations to choose from.
    """
    return partial(request.node.stash.get(MEASURE, _bench), request)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    lines = [
        f"{report.nodeid}: {text}"
        for report in terminalreporter.stats.get("passed", ())
        for name, text in report.user_properties
        if name == PROPERTY
    ]
    if lines:
        terminalreporter.section("warpmeter")
        terminalreporter.line("\n".join(lines))
