"""A pytest plugin that gives pytest-benchmark's `benchmark` fixture our timer, in a worker only.

The fixture stays theirs, with its marks, its `extra_info` and its check that it is used once. Only the two
methods that take samples are replaced.
"""

import gc
import json
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pytest
from pytest_benchmark import plugin
from pytest_benchmark.fixture import BenchmarkFixture
from pytest_benchmark.stats import Metadata

from warpmeter.privacy import masked
from warpmeter.record import Json
from warpmeter.runner.fixture import MEASURE
from warpmeter.runner.plugin import RESULT, uses_fixture

Target = Callable[..., object]
_FIXTURE = pytest.StashKey[Any]()
_IS_PEDANTIC = pytest.StashKey[bool]()


class Rounds:
    """The calls of `pedantic`, each of which has its own `setup` before it and `teardown` after it."""

    def __init__(
        self,
        target: Target,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        setup: Callable[[], Any] | None,
        teardown: Target | None,
    ) -> None:
        self._target = target
        self._given = args, kwargs
        self._setup = setup
        self._teardown = teardown
        self._args = args
        self._kwargs = kwargs
        self._is_open = False

    def begin(self) -> None:
        """End the last round, and set up the next. The arguments are those that `setup` returns, if any."""
        self.end()
        made = self._setup() if self._setup else None
        if made and any(self._given):
            raise TypeError("pedantic takes no args or kwargs if its setup returns the arguments")
        self._args, self._kwargs = made or self._given
        self._is_open = True

    def call(self) -> object:
        return self._target(*self._args, **self._kwargs)

    def end(self) -> None:
        if self._is_open and self._teardown:
            self._teardown(*self._args, **self._kwargs)
        self._is_open = False
        self._args, self._kwargs = self._given  # so that two rounds' data is never held at once


class OurTimer:
    """Takes the samples of one test's `benchmark`."""

    def __init__(self, request: pytest.FixtureRequest, benchmark: Any) -> None:
        self._request = request
        self._benchmark = benchmark

    def _measure(self, function: Callable[[], object], setup: Callable[[], object] | None = None) -> None:
        """Time the function, and fill the fixture's `stats`, from which tests often work out a rate."""
        item = self._request.node
        mark = item.get_closest_marker("benchmark")
        pauses_gc = bool(mark and mark.kwargs.get("disable_gc")) and gc.isenabled()
        if pauses_gc:
            gc.disable()
        try:
            item.stash[MEASURE](self._request, function, setup=setup, cold_l2=False)
        finally:
            if pauses_gc:
                gc.enable()
        self._benchmark.stats = Metadata(self._benchmark, iterations=1, options={})
        for seconds in item.stash[RESULT].samples_s:
            self._benchmark.stats.update(seconds)

    def plain(self, target: Target, /, *args: object, **kwargs: object) -> object:
        """`benchmark(target, *args)`. As in pytest-benchmark, one more call gives the value to return."""
        function = partial(target, *args, **kwargs)
        self._measure(function)
        return function()

    def pedantic(
        self,
        target: Target,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Target | None = None,
        **counts: int,
    ) -> object:
        """`benchmark.pedantic`. Our sampler chooses the `counts` of rounds and iterations itself."""
        self._request.node.stash[_IS_PEDANTIC] = True
        if not setup and not teardown:
            return self.plain(target, *args, **(kwargs or {}))
        rounds = Rounds(target, args, kwargs or {}, setup, teardown)
        self._measure(rounds.call, setup=rounds.begin)
        rounds.begin()
        returned = rounds.call()
        rounds.end()
        return returned


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Load pytest-benchmark also where pytest loads no plugin by itself."""
    plugins = early_config.pluginmanager
    if not plugins.is_registered(plugin) and not plugins.is_blocked("benchmark"):
        plugins.import_plugin(plugin.__name__)


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(request: pytest.FixtureRequest) -> Generator[None, object, object]:
    """Take over the fixture, unless the test measures with ours."""
    value: Any = yield
    if isinstance(value, BenchmarkFixture) and not uses_fixture(request.node, "measure"):
        timer = OurTimer(request, value)
        value._raw = timer.plain
        value._raw_pedantic = timer.pedantic
        request.node.stash[_FIXTURE] = value
    return value


def _masked(value: Any) -> Any:
    """A JSON value without the secrets and home folders in its strings."""
    if isinstance(value, dict):
        return {masked(key): _masked(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_masked(each) for each in value]
    return masked(value) if isinstance(value, str) else value


def _as_json(extra_info: Mapping[object, object]) -> Json:
    """The user's notes as JSON holds them. An array or a NumPy number is kept, and anything else as text."""

    def plain(value: Any) -> object:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    by_name = {str(name): value for name, value in extra_info.items()}
    return dict(_masked(json.loads(json.dumps(by_name, default=plain, skipkeys=True))))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Add the group and `extra_info` to the result. A test may set both after it has measured."""
    try:
        yield
    except Exception as error:
        if _IS_PEDANTIC in item.stash:
            error.add_note("(warpmeter calls it many times, whatever rounds= and iterations= say)")
        raise
    benchmark = item.stash.get(_FIXTURE, None)
    if benchmark is None:
        return
    result = item.stash[RESULT]
    evidence = dict(result.evidence)
    if benchmark.extra_info:
        evidence["extra_info"] = _as_json(benchmark.extra_info)
    item.stash[RESULT] = replace(
        result, group=masked(str(benchmark.group or result.group)), evidence=evidence
    )
