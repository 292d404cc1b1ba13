"""A run as the history gate sees it, whichever tool made it: small enough to keep thousands in memory."""

import math
import zlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from operator import mul
from typing import NamedTuple

import numpy as np
from msgspec import Struct, structs
from numpy.typing import ArrayLike, NDArray

from warpmeter.record.files import as_utc
from warpmeter.record.model import SUSTAIN, Commit, Json, Result, Run
from warpmeter.stats import median_of_ordered

FOREIGN = "foreign"  # stands for the timer of another project's file
UNDATED = datetime(1970, 1, 1, tzinfo=UTC)  # the time of another project's file that has none
NO_TIME = "its time is zero or not a number"


class Series(NamedTuple):
    """What may be compared over time."""

    key: str
    version: int  # of the benchmark's definition
    method: int  # of timing a user's function
    hardware: str


class Benchmark(Struct, frozen=True, cache_hash=True, kw_only=True):
    """What stays the same about a benchmark from run to run."""

    id: str
    series: Series
    timer: str
    device: str = ""
    aliases: tuple[str, ...] = ()  # other names that a setting may use
    sweep: str = ""  # what it shares with the other points of one of our suite's benchmarks
    origin: str = ""  # which stays when a benchmark of the same name changes its key
    file: str = ""  # the end of the path of a user's pytest file that holds it
    function: str = ""  # all or the end of its name there
    unit: str = "ns"  # of its result
    work_per_call: float = 0  # where that is known
    headline: bool = True  # whether it can fail the gate by default
    experimental: bool = False
    in_cycles: bool = False  # whether it is judged in cycles too
    problem: str = ""  # why it has no cost
    failed: bool = False
    required: bool = True  # whether later runs of the same selection must have it

    @property
    def names(self) -> tuple[str, ...]:
        return self.id, *self.aliases


class Measurement(NamedTuple):
    """What changes about a benchmark from run to run. NaN is unknown."""

    log_time: float  # of the median sample
    log_cycles: float = math.nan
    is_shared: float = False
    is_throttled: float = False
    log_median_over_p10: float = 0  # how much slower the median sample was than the fastest tenth
    clock_mhz: float = math.nan  # the mean
    memory_clock_mhz: float = math.nan
    code_hash: float = math.nan
    launch_hash: float = math.nan  # of the tuned launch configuration


TIME, CYCLES, IS_SHARED = range(3)  # the places of the first fields of a `Measurement`
CODE_HASH = Measurement._fields.index("code_hash")


class Selection(NamedTuple):
    """What a run was asked to measure. Runs of one selection should have the same benchmarks."""

    mode: str = FOREIGN
    devices: frozenset[str] = frozenset()
    families: frozenset[str] | None = None  # None for the whole suite, however many families it has
    keyword: str = ""
    sustain: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Snapshot:
    """One run."""

    benchmarks: tuple[Benchmark, ...]
    measurements: NDArray[np.float32]  # a `Measurement` for each benchmark
    results: tuple[Result, ...] = ()  # one for each too, in a run of ours that is being judged
    time: datetime
    hardware: frozenset[str]  # every kind that a series measured there can have
    selection: Selection = field(default_factory=Selection)
    label: str = ""  # the user's name for the machine
    cards: dict[str, str] = field(default_factory=dict)  # each GPU's UUID, by device
    versions: dict[str, str] = field(default_factory=dict)
    commit: Commit = field(default_factory=Commit)
    nominal_mhz: float = 0  # of the CPU, where only that tells it from another model
    format: int = 0  # of the file that it was read from; 0 for another project's
    complete: bool = True
    accepted: bool = False
    accepted_only: tuple[str, ...] = ()  # the patterns that an acceptance is limited to

    @property
    def is_foreign(self) -> bool:
        return not self.format

    @property
    def is_dated(self) -> bool:
        return self.time != UNDATED

    def point(self, row: int) -> "Point":
        measurement = Measurement(*self.measurements[row].tolist())
        return Point(self.benchmarks[row], measurement, self, self.results[row] if self.results else None)

    @property
    def points(self) -> list["Point"]:
        return [self.point(row) for row in range(len(self.benchmarks))]

    def card_of(self, benchmark: Benchmark) -> str:
        return self.cards.get(benchmark.device, "")


class Point(NamedTuple):
    """One benchmark in one run."""

    benchmark: Benchmark
    measurement: Measurement
    run: Snapshot
    result: Result | None

    @property
    def card(self) -> str:
        return self.run.card_of(self.benchmark)


def as_array(measurements: Iterable[Sequence[float]]) -> NDArray[np.float32]:
    """Measurements as a `Snapshot` keeps them."""
    return np.array(list(measurements), np.float32).reshape(-1, len(Measurement._fields))


def log_cost(cost: float | None) -> float:
    """The logarithm of a time or a count of cycles. It is NaN unless that is positive and finite."""
    return math.log(cost) if cost and 0 < cost < math.inf else math.nan


def small_hash(value: str | Json | None) -> float:
    """A hash in the 24 bits that a float32 holds. NaN for nothing."""
    if not value:
        return math.nan
    text = value if isinstance(value, str) else sorted(value.items())
    return zlib.crc32(ascii(text).encode()) >> 8


def _logs(costs: Sequence[float]) -> NDArray[np.float64]:
    """`log_cost` of each."""
    with np.errstate(all="ignore"):
        logs = np.log(costs)
    return np.where(np.isfinite(logs), logs, np.nan)


def _median_cycles(samples_s: Sequence[float], clocks_mhz: Sequence[float]) -> float:
    return median_of_ordered(sorted(map(mul, samples_s, clocks_mhz))) * 1e6 if clocks_mhz else math.nan


def measurements_of(
    benchmarks: Sequence[Benchmark],
    *,
    samples_s: Sequence[Sequence[float]],
    clocks_mhz: Sequence[Sequence[float]],
    flags: Sequence[Collection[str]],
    memory_clocks_mhz: Sequence[float | None],
    code_hashes: Sequence[float],
    launch_hashes: Sequence[float],
) -> NDArray[np.float32]:
    """Make a `Measurement` of each benchmark of a run. The costs are the medians that `Result.cost` gives.

    It works column by column, since a long history has millions of these.
    """
    ordered_s = list(map(sorted, samples_s))
    log_times = _logs(list(map(median_of_ordered, ordered_s)))
    over_p10 = log_times - _logs([samples[len(samples) // 10] for samples in ordered_s])
    cycles = [
        _median_cycles(samples, clocks) if benchmark.in_cycles else math.nan
        for benchmark, samples, clocks in zip(benchmarks, samples_s, clocks_mhz, strict=True)
    ]
    log_cycles = _logs(cycles)
    is_count_of_cycles = np.array([benchmark.unit == "cycles" for benchmark in benchmarks], bool)
    columns: dict[str, ArrayLike] = {
        "log_time": np.where(is_count_of_cycles & ~np.isnan(log_cycles), np.nan, log_times),
        "log_cycles": log_cycles,
        "is_shared": ["shared" in own for own in flags],
        "is_throttled": ["throttled" in own for own in flags],
        "log_median_over_p10": over_p10,
        "clock_mhz": [sum(clocks) / len(clocks) if clocks else math.nan for clocks in clocks_mhz],
        "memory_clock_mhz": [clock or math.nan for clock in memory_clocks_mhz],
        "code_hash": code_hashes,
        "launch_hash": launch_hashes,
    }
    measurements = np.empty((len(benchmarks), len(columns)), np.float32)
    for index, name in enumerate(Measurement._fields):
        measurements[:, index] = columns[name]
    return measurements


def hardware_of(run: Run) -> dict[tuple[str, bool], str]:
    """Name a series' hardware, by its device and whether the host times it. Then the CPU counts too."""
    cpu = f"{run.cpu.model} ({len(run.cpu.cores)} cores)"
    names = {("cpu", False): cpu, ("cpu", True): cpu}
    for gpu in run.gpus:
        names[gpu.device, False] = gpu.model
        names[gpu.device, True] = f"{gpu.model} with {cpu}"
    return names


def benchmark_of(result: Result, hardware: str) -> Benchmark:
    """What a result declares, as if its samples were sound."""
    return Benchmark(
        id=result.id,
        series=Series(result.key, result.version, result.method, hardware),
        timer=result.timer,
        device=result.device,
        aliases=result.aliases,
        sweep="" if result.own else f"{result.family}/{result.name}/{result.frontend}",
        origin=result.origin,
        file=result.family if result.own else "",
        function=result.name.rpartition(".")[2] if result.own else "",
        unit=result.unit,
        work_per_call=result.evidence.get("work_per_call", 0),
        headline=result.headline and not result.experimental,
        experimental=bool(result.experimental),
        in_cycles=result.compute_bound or result.unit == "cycles",
        problem="" if result.status == "ok" else f"{result.status}: {result.reason}",
        failed=result.fails,
        # Beside a GPU, the CPU holds a load only if --device names it, and a selection does not show that.
        required=not (result.family == SUSTAIN and result.device == "cpu"),
    )


def _has_time(result: Result) -> bool:
    if not result.samples_s or any(map(math.isnan, result.samples_s)):
        return False
    return 0 < median_of_ordered(sorted(result.samples_s)) < math.inf


def _selection_of(run: Run) -> Selection:
    return Selection(
        mode=run.mode,
        devices=frozenset(run.devices),
        families=None if run.whole_suite else frozenset(run.families),
        keyword=run.keyword,
        sustain=SUSTAIN in run.families,
    )


def snapshot_of(run: Run) -> Snapshot:
    """Summarise a run of ours."""
    hardware = hardware_of(run)
    benchmarks = []
    for result in run.results:
        benchmark = benchmark_of(result, hardware[result.device, result.timer == "host"])
        if not benchmark.problem and not _has_time(result):
            benchmark = structs.replace(benchmark, problem=NO_TIME)
        benchmarks.append(benchmark)
    results = run.results
    measurements = measurements_of(
        benchmarks,
        samples_s=[
            [math.nan] if b.problem else r.samples_s for b, r in zip(benchmarks, results, strict=True)
        ],
        clocks_mhz=[result.clocks_mhz for result in results],
        flags=[result.flags for result in results],
        memory_clocks_mhz=[result.sensors.get("memory_clock_mhz") for result in results],
        code_hashes=[small_hash(result.evidence.get("code_hash")) for result in results],
        launch_hashes=[small_hash(result.evidence.get("shape")) for result in results],
    )
    return Snapshot(
        benchmarks=tuple(benchmarks),
        measurements=measurements,
        results=results,
        time=as_utc(run.started),
        hardware=frozenset(hardware.values()),
        selection=_selection_of(run),
        label=run.label,
        cards={gpu.device: gpu.uuid for gpu in run.gpus},
        versions=run.versions,
        commit=run.commit,
        format=run.format,
        complete=run.complete,
    )
