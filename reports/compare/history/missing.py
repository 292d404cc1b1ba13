"""Which benchmarks a run should have: all that its selection ever measured, until a removal is accepted."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from warpmeter.record.snapshot import Benchmark, Snapshot
from warpmeter.reports.compare.history.past import covers

Slot = tuple[str, str]  # an id and its hardware, so one benchmark on one device


def _slot(benchmark: Benchmark) -> Slot:
    return benchmark.id, benchmark.series.hardware


def identity(benchmark: Benchmark) -> tuple[str, str]:
    """What a benchmark keeps on another device of the same model, and in a new version of its definition."""
    return benchmark.series.key, benchmark.series.hardware


def _origin(benchmark: Benchmark) -> tuple[str, str, str]:
    return benchmark.origin, benchmark.device, benchmark.series.hardware


def _drop_renamed(wanted: dict[Slot, Benchmark], run: Snapshot) -> None:
    """Stop expecting the ids that `run` has replaced, as when a second benchmark of the same name is added.

    One new id replaces one old id of the same origin, so that it cannot hide a removal too.
    """
    measured = {_slot(benchmark): benchmark for benchmark in run.benchmarks if not benchmark.problem}
    arrivals = Counter(_origin(b) for slot, b in measured.items() if b.origin and slot not in wanted)
    if not arrivals:
        return
    for slot, benchmark in list(wanted.items()):
        if slot not in measured and arrivals[_origin(benchmark)] > 0:
            arrivals[_origin(benchmark)] -= 1
            del wanted[slot]


def _drop_accepted(wanted: dict[Slot, Benchmark], acceptance: Snapshot) -> None:
    """Stop expecting all that an acceptance applies to. It brings back the ones that it has."""
    for slot, benchmark in list(wanted.items()):
        if benchmark.series.hardware in acceptance.hardware and covers(acceptance.accepted_only, benchmark):
            del wanted[slot]


def _drop_redefined(wanted: dict[Slot, Benchmark], run: Snapshot) -> None:
    """Stop expecting the points that a newer version of one of our suite's sweeps no longer has."""
    versions = {
        (benchmark.sweep, benchmark.series.hardware): benchmark.series.version
        for benchmark in run.benchmarks
        if benchmark.sweep and not benchmark.problem
    }
    listed = {benchmark.id for benchmark in run.benchmarks}
    for slot, benchmark in list(wanted.items()):
        newest = versions.get((benchmark.sweep, benchmark.series.hardware), 0)
        if benchmark.id not in listed and benchmark.series.version < newest:
            del wanted[slot]


def _drop_retimed(wanted: dict[Slot, Benchmark], run: Snapshot) -> None:
    """Stop expecting a function's old series where it now has the device's time and had the caller's.

    The other way round the device's time is missing, unless the definition or the method is new too.
    """
    measured = {benchmark.id: benchmark for benchmark in run.benchmarks if not benchmark.problem}
    for slot, old in list(wanted.items()):
        new = measured.get(old.id)
        if new and new.timer != old.timer:
            is_redefined = (new.series.version, new.series.method) != (old.series.version, old.series.method)
            if new.timer == "device" or is_redefined:
                del wanted[slot]


def expected(run: Snapshot, history: Sequence[Snapshot]) -> list[Benchmark]:
    """List what earlier runs with the selection of `run` measured on its hardware."""
    wanted: dict[Slot, Benchmark] = {}
    alike = (old for old in history if old.selection == run.selection and old.hardware & run.hardware)
    # A run that repeats the one before it changes nothing, and most runs do.
    for _, repeats in groupby(
        alike, lambda old: (old.benchmarks, old.hardware, old.accepted, old.accepted_only)
    ):
        old = next(repeats)
        _drop_renamed(wanted, old)
        if old.accepted:
            _drop_accepted(wanted, old)
        for benchmark in old.benchmarks:
            if benchmark.required and not benchmark.problem and covers(old.accepted_only, benchmark):
                wanted[_slot(benchmark)] = benchmark
    _drop_renamed(wanted, run)
    _drop_redefined(wanted, run)
    _drop_retimed(wanted, run)
    return [benchmark for benchmark in wanted.values() if benchmark.series.hardware in run.hardware]


def vanished(runs: Sequence[Snapshot], history: Sequence[Snapshot]) -> dict[str, Benchmark]:
    """Find what is expected and none of `runs` measured, by id. Cards may have changed places meanwhile."""
    listed = [benchmark for run in runs for benchmark in run.benchmarks]
    measured = [benchmark for benchmark in listed if not benchmark.problem]
    slots = {_slot(benchmark) for benchmark in measured}
    identities = {identity(benchmark) for benchmark in measured}
    devices = {benchmark.device for benchmark in listed}
    devices_with_hardware = {(benchmark.device, benchmark.series.hardware) for benchmark in listed}

    def has_moved(benchmark: Benchmark) -> bool:
        """Whether another model now has its device's number, and its own model measured it elsewhere."""
        is_replaced = (benchmark.device, benchmark.series.hardware) not in devices_with_hardware
        return benchmark.device in devices and is_replaced and identity(benchmark) in identities

    wanted = (benchmark for run in runs for benchmark in expected(run, history))
    return {b.id: b for b in wanted if _slot(b) not in slots and not has_moved(b)}
