"""Reading another project's results for the gate: pytest-benchmark's JSON, or Google Benchmark's."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache
from statistics import median
from typing import Literal, NamedTuple

from warpmeter.errors import validated
from warpmeter.privacy import scrub
from warpmeter.record.files import as_utc
from warpmeter.record.model import Commit, Json
from warpmeter.record.snapshot import (
    FOREIGN,
    NO_TIME,
    UNDATED,
    Benchmark,
    Measurement,
    Series,
    Snapshot,
    as_array,
    log_cost,
)

SAME_CLOCK = 1.08  # the largest ratio between two clocks of one machine
_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1}
_COMMIT_ID = re.compile(r"[0-9a-f]{7,64}")
_NODE_ID = re.compile(r"(?P<file>.+?\.py)::(\w+::)*(?P<function>\w+)")  # of pytest, up to its parameters


class _Timed(NamedTuple):
    """One benchmark of either tool."""

    name: str
    seconds: float | None
    aliases: tuple[str, ...] = ()
    problem: str = ""
    failed: bool = False


def _number_duplicates(names: Iterable[str]) -> Iterator[str]:
    """Append ' #2' to a repeated name. Both tools allow those."""
    seen = Counter[str]()
    for name in names:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name} #{seen[name]}"


@cache
def _benchmark(name: str, hardware: str, aliases: tuple[str, ...], problem: str, failed: bool) -> Benchmark:
    """Make a benchmark once, however many runs have it."""
    series = Series(name, version=1, method=1, hardware=hardware)
    node_id = _NODE_ID.match(name)
    return Benchmark(
        id=name,
        series=series,
        timer=FOREIGN,
        aliases=aliases,
        file=node_id["file"] if node_id else "",
        function=node_id["function"] if node_id else "",
        problem=problem,
        failed=failed,
    )


def _commit(commit_id: object, dirty: object = False) -> Commit:
    """The commit that a file names. Without one, pytest-benchmark writes "unversioned" or "unknown"."""
    if not isinstance(commit_id, str) or not _COMMIT_ID.fullmatch(commit_id):
        return Commit()
    return Commit(commit_id, dirty=dirty is True)


def _snapshot(rows: Sequence[_Timed], label: str, cpu: str, time: datetime, versions: Json) -> Snapshot:
    """Summarise a file. The host times it, so the hardware is its CPU and whatever `label` names."""
    hardware = f"{label} with {cpu}" if label else cpu
    benchmarks = []
    for name, row in zip(_number_duplicates(row.name for row in rows), rows, strict=True):
        problem = row.problem
        if not problem and math.isnan(log_cost(row.seconds)):
            problem = NO_TIME
        benchmarks.append(_benchmark(name, hardware, row.aliases, problem, row.failed))
    return Snapshot(
        benchmarks=tuple(benchmarks),
        measurements=as_array(Measurement(log_cost(row.seconds)) for row in rows),
        time=time,
        hardware=frozenset([hardware]),
        versions=versions,
    )


@dataclass
class _PytestStats:
    median: float | None = None
    mean: float | None = None


@dataclass
class _PytestBenchmark:
    stats: _PytestStats
    name: str = ""
    fullname: str | None = None
    group: object = None


@dataclass
class _PytestCpu:
    brand_raw: str | None = None
    brand: str | None = None
    count: int | float | str | None = None


@dataclass
class _PytestMachine:
    cpu: _PytestCpu | str | None = None
    processor: str | None = None
    python_version: str | None = None
    release: str | None = None


@dataclass
class _PytestFile:
    benchmarks: list[_PytestBenchmark]
    machine_info: _PytestMachine | None = None
    commit_info: Json | None = None
    datetime: str | None = None


def is_pytest_benchmark(document: Json) -> bool:
    if "machine_info" in document:
        return True
    return any(isinstance(entry, dict) and "stats" in entry for entry in document["benchmarks"])


def _pytest_cpu(machine: _PytestMachine) -> str:
    cpu = machine.cpu if isinstance(machine.cpu, _PytestCpu) else _PytestCpu()
    model = cpu.brand_raw or cpu.brand or machine.processor or "an unnamed CPU"
    if not cpu.count:
        return model
    return f"{model} ({str(cpu.count).removesuffix('.0')} CPUs)"


def of_pytest_benchmark(document: Json, label: str = "", where: str = "") -> Snapshot:
    """Take each benchmark's median from pytest-benchmark's JSON, or its mean if that is all there is."""
    file = validated(document, _PytestFile, where)
    machine = file.machine_info or _PytestMachine()
    rows = []
    for each in file.benchmarks:
        seconds = each.stats.mean if each.stats.median is None else each.stats.median
        aliases = tuple(str(alias) for alias in (each.name, each.group) if alias)
        rows.append(_Timed(each.fullname or each.name, seconds, aliases))
    versions = {"Python": machine.python_version or "", "the system": machine.release or ""}
    time = as_utc(file.datetime, where) if file.datetime else UNDATED
    commit_info = file.commit_info or {}
    snapshot = _snapshot(rows, label, _pytest_cpu(machine), time, versions)
    return replace(snapshot, commit=_commit(commit_info.get("id"), commit_info.get("dirty")))


@dataclass
class _GoogleRun:
    name: str
    run_name: str = ""
    family_index: int = 0
    per_family_instance_index: int = 0
    aggregate_name: str = ""
    real_time: float = math.nan
    time_unit: Literal["ns", "us", "ms", "s"] = "ns"
    error_message: str | None = None
    skip_message: str | None = None


@dataclass
class _GoogleContext:
    date: str = UNDATED.isoformat()
    num_cpus: int = 0
    mhz_per_cpu: float = 0
    caches: list[Json] = field(default_factory=list)
    library_version: str = ""
    commit: object = None  # from --benchmark_context=commit=ID


@dataclass
class _GoogleFile:
    context: _GoogleContext
    benchmarks: list[_GoogleRun]


def is_google_benchmark(document: Json) -> bool:
    return isinstance(document.get("context"), dict) and "num_cpus" in document["context"]


def _of_repetitions(name: str, repetitions: Sequence[_GoogleRun]) -> _Timed:
    """Take the median of a benchmark's repetitions. An error in any of them outranks a skip."""
    seconds = median(each.real_time * _SECONDS[each.time_unit] for each in repetitions)
    for each in repetitions:
        if each.error_message is not None:
            return _Timed(name, seconds, problem=f"failed: {scrub(each.error_message)}", failed=True)
    for each in repetitions:
        if each.skip_message is not None:
            return _Timed(name, seconds, problem=f"skipped: {scrub(each.skip_message)}")
    return _Timed(name, seconds)


def of_google_benchmark(document: Json, label: str, where: str) -> Snapshot:
    """Take each benchmark's real time from Google Benchmark's JSON. It names no CPU, so the caches do."""
    file = validated(document, _GoogleFile, where)
    caches = "/".join(str(each.get("size")) for each in file.context.caches) or "unknown"
    cpu = f"{file.context.num_cpus} CPUs with caches of {caches} bytes"
    repetitions: dict[tuple[str, int, int], list[_GoogleRun]] = {}
    for run in file.benchmarks:
        if run.aggregate_name in ("", "median"):
            key = run.run_name or run.name, run.family_index, run.per_family_instance_index
            repetitions.setdefault(key, []).append(run)
    rows = [_of_repetitions(name, runs) for (name, _, _), runs in repetitions.items()]
    time = as_utc(file.context.date.replace("/", "-"), where)  # early versions wrote 2015/03/17-18:40:25
    snapshot = _snapshot(rows, label, cpu, time, {"Google Benchmark": file.context.library_version})
    return replace(snapshot, nominal_mhz=file.context.mhz_per_cpu, commit=_commit(file.context.commit))


def _on_hardware(run: Snapshot, hardware: str) -> Snapshot:
    benchmarks = (_benchmark(b.id, hardware, b.aliases, b.problem, b.failed) for b in run.benchmarks)
    return replace(run, benchmarks=tuple(benchmarks), hardware=frozenset([hardware]))


def _group_by_clock(runs: Sequence[Snapshot]) -> list[list[Snapshot]]:
    """Put each run with the earlier ones whose median clock is nearest to its own, if that is near."""
    groups: list[list[Snapshot]] = []
    for run in runs:
        distances = [abs(math.log(run.nominal_mhz / _median_mhz(group))) for group in groups]
        if distances and min(distances) <= math.log(SAME_CLOCK):
            groups[distances.index(min(distances))].append(run)
        else:
            groups.append([run])
    return groups


def _median_mhz(runs: Sequence[Snapshot]) -> float:
    return median(run.nominal_mhz for run in runs)


def tell_apart_by_clock(runs: Sequence[Snapshot]) -> list[Snapshot]:
    """Add the clock to the name of hardware that these runs show at clearly different clocks.

    The clock wanders on one machine, so no rounding of it could name the hardware of a single file.
    """
    by_hardware = defaultdict(list)
    for run in runs:
        if 0 < run.nominal_mhz < math.inf:
            (hardware,) = run.hardware
            by_hardware[hardware].append(run)
    renamed: dict[Snapshot, Snapshot] = {}
    for hardware, alike in by_hardware.items():
        groups = _group_by_clock(alike)
        if len(groups) > 1:
            for group in groups:
                name = f"{hardware} at {_median_mhz(group):.0f} MHz"
                renamed |= {run: _on_hardware(run, name) for run in group}
    return [renamed.get(run, run) for run in runs]
