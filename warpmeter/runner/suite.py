"""A pytest plugin that measures our suite in a worker."""

from collections.abc import Generator, Sequence

import pytest

from warpmeter.hardware.devices import Cpu
from warpmeter.measure.rounds import Rounds
from warpmeter.measure.sustain import sustain
from warpmeter.record import Result
from warpmeter.runner import selection
from warpmeter.runner.fixture import MEASURE
from warpmeter.runner.job import Job
from warpmeter.runner.plugin import RESULT, benchmarks_among, devices_of, require_unmeasured
from warpmeter.runner.protocol import Ended, Ready, Started
from warpmeter.runner.schedule import Schedule
from warpmeter.runner.worker import WORKER
from warpmeter.workload import Workload

SCHEDULE = pytest.StashKey[Schedule]()


def pytest_configure(config: pytest.Config) -> None:
    parent = config.stash[WORKER].parent
    config.stash[SCHEDULE] = Schedule(
        on_start=lambda declared: parent.ask(Started(declared)),
        on_result=lambda result: parent.tell(Ended(result)),
    )


def _measure(request: pytest.FixtureRequest, workloads: Workload | Sequence[Workload]) -> Result:
    """Hold a sustained load, take the first of several rounds, or else measure the benchmark in one go."""
    item = request.node
    require_unmeasured(item)
    worker = request.config.stash[WORKER]
    declared = worker.flag_if_shared(item.stash[RESULT])
    candidates = selection.as_candidates(workloads)
    device = devices_of(request.config).named(declared.device)
    if worker.job.sustain_s:
        result = sustain(
            declared,
            candidates,
            device,
            worker.job.sustain_s,
            ready=lambda: worker.parent.ask(Ready()),  # the answer comes once every GPU is ready
            keep=lambda so_far: worker.parent.tell(Ended(so_far)),
        )
    elif plan := selection.rounds_plan(declared, worker.job.mode):
        assert isinstance(device, Cpu)
        rounds = Rounds(declared, candidates, device, plan)
        if rounds.may_wait:
            result = rounds.take()
            request.config.stash[SCHEDULE].add(rounds, worker.elapsed_s)
        else:
            result = selection.take_all(rounds)
    else:
        result = selection.measure_as_marked(item, declared, candidates, device, worker.job.mode)
    item.stash[RESULT] = result
    return result


def _belongs_to(job: Job, item: pytest.Function) -> bool:
    """Whether this job runs the benchmark: a GPU one in its `parts`, or a CPU one if it has the CPU."""
    if selection.arguments(item).get("frontend") and selection.part(item) in job.parts:
        return True
    return job.cpu is not None and "cpu" in item.fixturenames


def _is_in_rounds(item: pytest.Item) -> bool:
    return selection.rounds_plan(item.stash[RESULT], item.config.stash[WORKER].job.mode) is not None


def _rank(item: pytest.Item) -> int:
    """A benchmark's place. Rounds begin first, and an experimental kernel, which may fault, comes last."""
    if _is_in_rounds(item):
        return 0
    return 2 if item.stash[RESULT].experimental else 1


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    job = config.stash[WORKER].job
    kept = []
    for item in benchmarks_among(items):
        declared = selection.describe(item, job.mode) if _belongs_to(job, item) else None
        if declared:
            item.stash[RESULT] = declared
            item.stash[MEASURE] = _measure
            kept.append(item)
    items[:] = sorted(kept, key=_rank)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    """After each benchmark, take the rounds that have become due."""
    outcome = yield
    schedule = item.config.stash[SCHEDULE]
    if schedule.waiting:
        others = [each for each in item.session.items if not _is_in_rounds(each)]
        if item in others:
            schedule.advance((others.index(item) + 1) / len(others))
        elif item is item.session.items[-1]:
            schedule.advance(1)
    return outcome
