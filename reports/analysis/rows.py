"""A run's valid measurements, each beside its peak, and ways to pick among them."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from warpmeter.hardware.devices import Gpu
from warpmeter.record import RATES, Result, Run
from warpmeter.record.model import OLD_METHOD, UNRELIABLE, Evidence
from warpmeter.record.old_methods import has_old_method
from warpmeter.reports.format import Estimate, counted, exactly, quantity
from warpmeter.reports.specs.peak_at_clock import share_of_peak_in_words
from warpmeter.reports.specs.peaks import GpuSpec, Peak

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_Key = TypeVar("_Key", bound=Hashable)
_RESULT_FIELDS = ("family", "name", "device", "frontend", "unit", "headline", "label", "own")


class Unmeasured(Exception):
    """The run lacks what a sentence or a plot needs, so the report goes without that one."""


def each(make: Callable[[_In], _Out], things: Iterable[_In]) -> list[_Out]:
    """Call `make` on each thing and list the results, leaving out any for which it raises `Unmeasured`."""
    made = []
    for thing in things:
        with suppress(Unmeasured):
            made.append(make(thing))
    return made


@dataclass(frozen=True, eq=False, kw_only=True)
class Row:
    """One result beside its datasheet and its peak, in the result's unit. NaN is unknown."""

    result: Result
    bound: str  # the name of what caps it
    theory: Peak
    datasheet: float
    peak: float  # at `peak_clock_mhz`, or without that at the driver's clock
    peak_clock_mhz: float
    sm_factor: float
    clock_factor: float
    efficiency: float
    invalid: bool
    power_w: float = math.nan  # where the reading is this work's own

    def __getitem__(self, name: str) -> Any:
        """Get a parameter or a piece of evidence. Evidence may be `Unmeasured`; a typo is a `KeyError`."""
        value = self.result.params.get(name, self.result.evidence.get(name))
        if value is not None:
            return value
        if name in Evidence.__annotations__:
            raise Unmeasured(name)
        raise KeyError(name)

    def __str__(self) -> str:
        return quantity(self.estimate, self.result.unit)

    @property
    def estimate(self) -> Estimate:
        return Estimate(*self.result.estimate)

    @property
    def speed(self) -> Estimate:
        """A rate, or the reciprocal of a time, so that higher is always faster."""
        return self.estimate if self.result.unit in RATES else exactly(1) / self.estimate

    @property
    def cycles(self) -> Estimate:
        """A time in cycles, with each sample at its own clock."""
        if not self.has_clock:
            raise Unmeasured("clock")
        return Estimate(*self.result.interval(self.result.samples_cycles))

    @property
    def per_cycle(self) -> Estimate:
        """A rate as the whole device's work in one cycle."""
        return exactly(1e9) / self.cycles

    @property
    def clock_mhz(self) -> Estimate:
        if not self.has_clock:
            raise Unmeasured("clock")
        return Estimate(*self.result.interval(self.result.clocks_mhz))

    @property
    def flags(self) -> list[str]:
        """The result's flags, each once, with those that follow from the analysis."""
        flags = list(self.result.flags)
        if self.invalid:
            flags.append("invalid")
        elif self.doubt:
            flags.append(self.doubt)
        return list(dict.fromkeys(flags))

    @property
    def doubt(self) -> str:
        """The flag that says why no ratio or share may be built on it, or nothing."""
        if has_old_method(self.result):
            return OLD_METHOD
        return UNRELIABLE if self.result.is_unreliable else ""

    @property
    def cell(self) -> str:
        """Its value for a table that has no room for the interval."""
        return self.doubt or str(self)

    @property
    def has_clock(self) -> bool:
        return bool(self.result.clocks_mhz) and all(0 < mhz < math.inf for mhz in self.result.clocks_mhz)

    @property
    def has_datasheet(self) -> bool:
        return 0 < self.datasheet < math.inf

    @property
    def has_peak(self) -> bool:
        return 0 < self.peak < math.inf

    @property
    def of_datasheet(self) -> Estimate:
        """Its share of the datasheet's value."""
        return Estimate(*(value / self.datasheet for value in self.result.estimate))

    @property
    def of_peak(self) -> Estimate:
        """Its share of the theoretical peak."""
        return Estimate(*(value / self.peak for value in self.result.estimate))

    @property
    def of_ceiling(self) -> Estimate:
        """Its share of as much of the theoretical peak as its instruction can give."""
        return self.of_peak / self.result.bound.reach

    @property
    def burst(self) -> "Row":
        """The same work straight after a rest. Only its rate and its clock are its own."""
        samples_s = tuple(self["burst"]["samples_s"])
        clocks_mhz = tuple(self["burst"]["clocks_mhz"])
        return replace(self, result=replace(self.result, samples_s=samples_s, clocks_mhz=clocks_mhz))

    @property
    def has_burst(self) -> bool:
        return "burst" in self.result.evidence

    @property
    def meets_power_limit(self) -> bool:
        """Whether it loaded the tensor cores until the clock had settled under the power limit."""
        return self.has_burst or ("trace" in self.result.evidence and self.bound.startswith("tensor"))

    @property
    def per_joule(self) -> float:
        """The work done for one joule, in the result's unit without its "/s". NaN without a power."""
        return float(self["energy"]["rate"] / self.power_w) if self.power_w > 0 else math.nan

    @property
    def saturates(self) -> bool:
        """Whether it is meant to come near a peak, so that its share says how good the device is."""
        return bool(self.bound) and self.result.bound.saturates and not self.result.own

    @property
    def whose_datasheet(self) -> str:
        """Words that say where the datasheet's value is from, as `the datasheet's derived`."""
        source = self.theory.provenance
        return "your datasheet's" if source == "yours" else f"the datasheet's {source}".strip()


def _threads(row: Row) -> int:
    threads = row.result.params.get("threads", 0)
    return threads if isinstance(threads, int) else 0


@dataclass(frozen=True)
class Rows:
    """A selection from `valid`, in the order measured. An invalid result never gets in."""

    run: Run
    specs: Mapping[str, GpuSpec]  # by device
    valid: tuple[Row, ...]
    chosen: tuple[Row, ...]
    doubted: tuple[Row, ...] = ()  # the run's rows that were kept out of `valid` for their `doubt`

    def __iter__(self) -> Iterator[Row]:
        return iter(self.chosen)

    def __len__(self) -> int:
        return len(self.chosen)

    def keep(self, wanted: Callable[[Row], object]) -> "Rows":
        """Select the rows for which `wanted` is true."""
        return replace(self, chosen=tuple(filter(wanted, self.chosen)))

    def where(self, **wanted: object) -> "Rows":
        """Select by fields of the result, and then by parameters. A tuple allows any of its values.

        A parameter that none of the remaining rows has is a typo, and raises `KeyError`.
        """
        rows = self.chosen
        fields_first = sorted(wanted, key=lambda name: name not in _RESULT_FIELDS)
        for name in fields_first:
            value = wanted[name]
            allowed = value if isinstance(value, tuple) else (value,)
            if name in _RESULT_FIELDS:
                rows = tuple(row for row in rows if getattr(row.result, name) in allowed)
            elif rows and not any(name in row.result.params for row in rows):
                raise KeyError(name)
            else:
                rows = tuple(row for row in rows if row.result.params.get(name) in allowed)
        return replace(self, chosen=rows)

    def get(self, name: str | tuple[str, ...], **wanted: object) -> Row:
        """Get the row of this name that fits `wanted`: of several, the last with the most threads."""
        return self.on_most_threads(name, **wanted)[-1]

    def on_most_threads(self, name: str | tuple[str, ...], **wanted: object) -> list[Row]:
        """The rows of this name that fit `wanted` and use the most threads. Raises `Unmeasured` for none."""
        rows = self.where(name=name, **wanted)
        if "threads" not in wanted:
            rows = rows.without_stand_ins()
        if not rows:
            raise Unmeasured(name)
        by_threads = rows.groups(_threads)
        return list(by_threads[max(by_threads)])

    def without_stand_ins(self) -> "Rows":
        """Drop each row whose work on more threads is doubted, so that one core is not taken for all."""

        def work(row: Row) -> str:
            return replace(row.result, params=row.result.params | {"threads": 0}).id

        def stands_in(row: Row) -> bool:
            more = (other for other in self.doubted if _threads(other) > _threads(row))
            return any(work(other) == work(row) for other in more)

        return self.keep(lambda row: not stands_in(row))

    def doubted_beside(self) -> list[Row]:
        """The doubted rows of the benchmarks and devices that these rows are of."""

        def benchmark(row: Row) -> tuple[str, str, str]:
            return row.result.device, row.result.family, row.result.name

        benchmarks = set(map(benchmark, self.chosen))
        return [row for row in self.doubted if benchmark(row) in benchmarks]

    def along(self, parameter: str, name: str, **wanted: object) -> list[Row]:
        """The rows of this name that fit `wanted`, sorted by `parameter`. Raises `Unmeasured` for none."""
        rows = self.where(name=name, **wanted)
        if not rows:
            raise Unmeasured(name)
        return sorted(rows, key=lambda row: row[parameter])

    def ends(self, parameter: str, name: str, **wanted: object) -> tuple[Row, Row]:
        """The first and the last row of a sweep. Raises `Unmeasured` for fewer than two."""
        rows = self.along(parameter, name, **wanted)
        if len(rows) < 2:
            raise Unmeasured(name)
        return rows[0], rows[-1]

    def groups(self, key: Callable[[Row], _Key]) -> dict[_Key, "Rows"]:
        """Group the rows by `key`, in the order in which each group first appears."""
        groups: dict[_Key, list[Row]] = {}
        for row in self.chosen:
            groups.setdefault(key(row), []).append(row)
        return {name: replace(self, chosen=tuple(rows)) for name, rows in groups.items()}

    def by(self, parameter: str) -> dict[Any, "Rows"]:
        """Group the rows by a parameter or a piece of evidence."""
        return self.groups(lambda row: row[parameter])

    def on(self, kind: str) -> "Rows":
        """Select the rows of the "cpu", or of any "gpu"."""
        return self.keep(lambda row: row.result.device.startswith(kind))

    def devices(self) -> list["Rows"]:
        """Each device's rows, GPUs first."""
        groups = self.groups(lambda row: row.result.device)
        order = [*(gpu.device for gpu in self.run.gpus), "cpu"]
        return [groups[device] for device in order if device in groups]

    def one_of_each_model(self) -> "Rows":
        """Select the rows of one device of each model: among identical GPUs, the first with the most rows."""
        best: dict[object, Rows] = {}
        for rows in self.devices():
            model = rows.device if rows.device == "cpu" else rows.gpu.model
            if model not in best or len(rows) > len(best[model]):
                best[model] = rows
        return replace(self, chosen=tuple(row for rows in best.values() for row in rows))

    def lead_frontend(self) -> "Rows":
        """Select the front end with the most rows, or in a tie cupy, so that no sentence mixes two."""
        groups = self.groups(lambda row: row.result.frontend)
        if not groups:
            return self
        frontend = max(sorted(groups), key=lambda name: len(groups[name]))
        return groups[frontend]

    def everything(self) -> "Rows":
        """Select all valid rows of the run again."""
        return replace(self, chosen=self.valid)

    def beside(self, family: str) -> "Rows":
        """Select another family's rows from the same devices."""
        devices = tuple({row.result.device for row in self.chosen})
        return self.everything().where(family=family, device=devices)

    @property
    def device(self) -> str:
        """The first row's device."""
        if not self.chosen:
            raise Unmeasured("device")
        return self.chosen[0].result.device

    @property
    def spec(self) -> GpuSpec:
        """What the first row's GPU should do."""
        return self.specs[self.device]

    @property
    def gpu(self) -> Gpu:
        return self.spec.gpu

    @property
    def who(self) -> str:
        """The first row's device, as a report calls it."""
        return device_name(self.run, self.device)


def describe(result: Result) -> str:
    """Write a benchmark's name with its parameters."""
    return " ".join([result.name, *(f"{name}={value}" for name, value in result.params.items())])


def device_name(run: Run, device: str) -> str:
    """Name a device as a report does: "CPU", "GPU" if the run has only one, and otherwise as "gpu1"."""
    if device == "cpu":
        return "CPU"
    return "GPU" if len(run.gpus) == 1 else device


def place_name(run: Run, device: str) -> str:
    """Name a device so that the name holds across runs: a GPU goes by its place, whatever its index."""
    gpu_devices = [gpu.device for gpu in run.gpus]
    if device not in gpu_devices:
        return "CPU"
    place = gpu_devices.index(device)
    return f"GPU+{place}" if place else "GPU"


def source_name(run: Run, result: Result) -> str:
    """Name a result's device, and on a GPU also its front end."""
    name = device_name(run, result.device)
    return name if result.device == "cpu" else f"{name} {result.frontend}"


def on_cores(row: Row) -> str:
    """Write how many cores a CPU's row used, as ` on 8 cores`. Empty for a row that does not say."""
    threads = row.result.params.get("threads")
    return f" on {counted(threads, 'core')}" if isinstance(threads, int) else ""


def share_in_words(row: Row) -> str:
    """Write a row's share of its peak, as `80% of the DRAM peak`. Empty where no peak is known."""
    if row.doubt:
        return row.doubt
    if not row.has_peak:
        return ""
    return share_of_peak_in_words(row.of_peak, row.bound)
