"""A pytest plugin that measures our suite under plain pytest, and replays the samples to pytest-benchmark."""

from collections.abc import Sequence
from typing import Any

import pytest

from warpmeter.record import Result
from warpmeter.record.files import extra_info
from warpmeter.runner import selection
from warpmeter.runner.fixture import MEASURE
from warpmeter.runner.plugin import RESULT, benchmarks_among, devices_of, require_unmeasured
from warpmeter.workload import Workload

MODE = "default"


class Replay:
    """The clock that pytest-benchmark is given. It shows a sample that has already been taken, once."""

    __name__ = "warpmeter"
    pending_s = 0.0

    def __call__(self) -> float:
        shown_s = self.pending_s
        self.pending_s = 0.0
        return shown_s

    def into(self, benchmark: Any, result: Result) -> None:
        """Have pytest-benchmark's fixture time each of a result's samples by this clock."""
        samples_s = iter(result.samples_s)

        def show_next_sample() -> None:
            self.pending_s = next(samples_s, 0.0)

        benchmark.extra_info.update(extra_info(result))
        benchmark.pedantic(show_next_sample, rounds=len(result.samples_s))


_CLOCK = Replay()


def _measure(request: pytest.FixtureRequest, workloads: Workload | Sequence[Workload]) -> Result:
    item = request.node
    require_unmeasured(item)
    declared = item.stash[RESULT]
    device = devices_of(request.config).named(declared.device)
    result = selection.measure_as_marked(item, declared, selection.as_candidates(workloads), device, MODE)
    item.stash[RESULT] = result
    _CLOCK.into(request.getfixturevalue("benchmark"), result)
    return result


def _give_our_clock(item: pytest.Item, declared: Result) -> None:
    """Add a `benchmark` mark. Only the closest counts, and one without our clock would take wall time."""
    options: dict[str, Any] = {"group": f"{declared.family}/{declared.name}"}
    if given := item.get_closest_marker("benchmark"):
        options |= given.kwargs
    options["timer"] = _CLOCK
    item.add_marker(pytest.mark.benchmark(**options), append=False)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Take over the suite's benchmarks. Any other test stays as it is, and so does an example's `measure`."""
    left_out = set()
    experimental = set()
    for item in benchmarks_among(items):
        if "frontend" not in item.fixturenames and "cpu" not in item.fixturenames:
            continue
        declared = selection.describe(item, MODE)
        if declared is None:
            left_out.add(item)
            continue
        item.stash[RESULT] = declared
        item.stash[MEASURE] = _measure
        _give_our_clock(item, declared)
        if declared.experimental:
            experimental.add(item)
    # An experimental kernel comes last, since it may leave the GPU unusable.
    items[:] = sorted((item for item in items if item not in left_out), key=lambda item: item in experimental)
