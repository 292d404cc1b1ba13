"""A run's valid measurements, each beside its peak, and ways to pick among them."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from warpmeter.hardware.devices import Gpu
from warpmeter.record import RATES, Result, Run
from warpmeter.record.model import Evidence
from warpmeter.reports.format import Estimate, counted, percent, quantity
from warpmeter.reports.specs.peaks import GpuSpec, Peak

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_Key = TypeVar("_Key", bound=Hashable)
_FIELDS = ("family", "name", "device", "frontend", "unit", "headline", "label", "own")


class Unmeasured(Exception):
    """The run lacks what a sentence or a plot needs, so the report goes without that one."""


def each(make: Callable[[_In], _Out], things: Iterable[_In]) -> list[_Out]:
    """`make` of each thing, leaving out those for which it raises `Unmeasured`."""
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
        """A parameter or a piece of evidence. Evidence may be `Unmeasured`; a typo is a `KeyError`."""
        value = self.result.params.get(name, self.result.evidence.get(name))
        if value is None:
            raise Unmeasured(name) if name in Evidence.__annotations__ else KeyError(name)
        return value

    def __str__(self) -> str:
        return quantity(self.estimate, self.result.unit)

    @property
    def estimate(self) -> Estimate:
        return Estimate(*self.result.estimate)

    @property
    def speed(self) -> Estimate:
        """Higher is faster, for a time as for a rate."""
        return self.estimate if self.result.unit in RATES else Estimate(1, 1, 1) / self.estimate

    @property
    def cycles(self) -> Estimate:
        """Of a time."""
        if not self.has_clock:
            raise Unmeasured("clock")
        return Estimate(*self.result.interval(self.result.samples_cycles))

    @property
    def per_cycle(self) -> Estimate:
        """Of a rate: the whole device's work in one cycle."""
        return Estimate(1e9, 1e9, 1e9) / self.cycles

    @property
    def clock_mhz(self) -> Estimate:
        if not self.has_clock:
            raise Unmeasured("clock")
        return Estimate(*self.result.interval(self.result.clocks_mhz))

    @property
    def flags(self) -> list[str]:
        return list(dict.fromkeys([*self.result.flags, *["invalid"] * self.invalid]))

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
        return Estimate(*(value / self.datasheet for value in self.result.estimate))

    @property
    def of_peak(self) -> Estimate:
        return Estimate(*(value / self.peak for value in self.result.estimate))

    @property
    def of_ceiling(self) -> Estimate:
        """Of as much of the peak as its instruction can give."""
        return self.of_peak / self.result.bound.reach

    @property
    def burst(self) -> "Row":
        """The same work straight after a rest. Only its rate and its clock are its own."""
        samples_s, clocks_mhz = tuple(self["burst"]["samples_s"]), tuple(self["burst"]["clocks_mhz"])
        return replace(self, result=replace(self.result, samples_s=samples_s, clocks_mhz=clocks_mhz))

    @property
    def has_burst(self) -> bool:
        return "burst" in self.result.evidence

    @property
    def meets_power_limit(self) -> bool:
        """Whether it held the tensor cores until the clock had settled."""
        return self.has_burst or ("trace" in self.result.evidence and self.bound.startswith("tensor"))

    @property
    def per_joule(self) -> float:
        """In the result's unit without its "/s"."""
        return float(self["energy"]["rate"] / self.power_w) if self.power_w > 0 else math.nan

    @property
    def saturates(self) -> bool:
        """Whether it is meant to come near a peak, so that its share says how good the device is."""
        return bool(self.bound) and self.result.bound.saturates and not self.result.own

    @property
    def whose_datasheet(self) -> str:
        """As `the datasheet's derived`, to go before its value."""
        source = self.theory.provenance
        return "your datasheet's" if source == "yours" else f"the datasheet's {source}".strip()


@dataclass(frozen=True)
class Rows:
    """A selection from `valid`, in the order measured. An invalid result never gets in."""

    run: Run
    specs: Mapping[str, GpuSpec]  # by device
    valid: tuple[Row, ...]
    chosen: tuple[Row, ...]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.chosen)

    def __len__(self) -> int:
        return len(self.chosen)

    def keep(self, wanted: Callable[[Row], object]) -> "Rows":
        return replace(self, chosen=tuple(filter(wanted, self.chosen)))

    def where(self, **wanted: object) -> "Rows":
        """By fields of the result, then by parameters that those rows have. A tuple allows any of it."""
        rows = self.chosen
        for name in sorted(wanted, key=lambda name: name not in _FIELDS):
            allowed = value if isinstance(value := wanted[name], tuple) else (value,)
            if name in _FIELDS:
                rows = tuple(row for row in rows if getattr(row.result, name) in allowed)
            elif rows and not any(name in row.result.params for row in rows):
                raise KeyError(name)
            else:
                rows = tuple(row for row in rows if row.result.params.get(name) in allowed)
        return replace(self, chosen=rows)

    def get(self, name: str | tuple[str, ...], **wanted: object) -> Row:
        """The one such row; of several, that with the most threads."""
        return self.on_most_threads(name, **wanted)[-1]

    def on_most_threads(self, name: str | tuple[str, ...], **wanted: object) -> list[Row]:
        """Such rows, at least one. Of a CPU's, only those that use the most threads."""
        alike = self.where(name=name, **wanted).groups(lambda row: int(row.result.params.get("threads", 0)))
        if not alike:
            raise Unmeasured(name)
        return list(alike[max(alike)])

    def along(self, parameter: str, name: str, **wanted: object) -> list[Row]:
        """Such rows by a rising parameter: at least one."""
        if not (rows := self.where(name=name, **wanted)):
            raise Unmeasured(name)
        return sorted(rows, key=lambda row: row[parameter])

    def ends(self, parameter: str, name: str, **wanted: object) -> tuple[Row, Row]:
        """The two ends of a sweep."""
        rows = self.along(parameter, name, **wanted)
        if len(rows) < 2:
            raise Unmeasured(name)
        return rows[0], rows[-1]

    def groups(self, key: Callable[[Row], _Key]) -> dict[_Key, "Rows"]:
        groups: dict[_Key, list[Row]] = {}
        for row in self.chosen:
            groups.setdefault(key(row), []).append(row)
        return {name: replace(self, chosen=tuple(rows)) for name, rows in groups.items()}

    def by(self, parameter: str) -> dict[Any, "Rows"]:
        return self.groups(lambda row: row[parameter])

    def on(self, kind: str) -> "Rows":
        """Those of the "cpu", or of any "gpu"."""
        return self.keep(lambda row: row.result.device.startswith(kind))

    def devices(self) -> list["Rows"]:
        """Each device's rows, GPUs first."""
        groups = self.groups(lambda row: row.result.device)
        order = [*(gpu.device for gpu in self.run.gpus), "cpu"]
        return [groups[device] for device in order if device in groups]

    def one_of_each_model(self) -> "Rows":
        """Of identical GPUs, only the first that has the most rows."""
        best: dict[object, Rows] = {}
        for rows in self.devices():
            model = rows.device if rows.device == "cpu" else rows.gpu.model
            if model not in best or len(rows) > len(best[model]):
                best[model] = rows
        return replace(self, chosen=tuple(row for rows in best.values() for row in rows))

    def lead_frontend(self) -> "Rows":
        """One front end's rows, so that no sentence mixes two: that with the most, or else cupy."""
        groups = self.groups(lambda row: row.result.frontend)
        return groups[min(groups, key=lambda name: (-len(groups[name]), name))] if groups else self

    def everything(self) -> "Rows":
        return replace(self, chosen=self.valid)

    def beside(self, family: str) -> "Rows":
        """Another family's rows from the same devices."""
        devices = tuple({row.result.device for row in self.chosen})
        return self.everything().where(family=family, device=devices)

    @property
    def device(self) -> str:
        if not self.chosen:
            raise Unmeasured("device")
        return self.chosen[0].result.device

    @property
    def spec(self) -> GpuSpec:
        """Of the first row's GPU."""
        return self.specs[self.device]

    @property
    def gpu(self) -> Gpu:
        return self.spec.gpu

    @property
    def who(self) -> str:
        return device_name(self.run, self.device)


def describe(result: Result) -> str:
    """A benchmark's name with its parameters."""
    return " ".join([result.name, *(f"{name}={value}" for name, value in result.params.items())])


def device_name(run: Run, device: str) -> str:
    return device.upper() if device == "cpu" else "GPU" if len(run.gpus) == 1 else device


def place_name(run: Run, device: str) -> str:
    """A name that holds across runs: a GPU goes by its place in the run, whatever its index."""
    place = next((at for at, gpu in enumerate(run.gpus) if gpu.device == device), None)
    return "CPU" if place is None else f"GPU+{place}" if place else "GPU"


def source_name(run: Run, result: Result) -> str:
    """A device with its front end."""
    return device_name(run, result.device) + ("" if result.device == "cpu" else f" {result.frontend}")


def on_cores(row: Row) -> str:
    """As ` on 8 cores`, for a CPU row that says."""
    threads = row.result.params.get("threads")
    return f" on {counted(threads, 'core')}" if isinstance(threads, int) else ""


def share_in_words(row: Row) -> str:
    """As `80% of the DRAM peak`, or nothing where no peak is known."""
    name = "DRAM" if row.bound == "dram" else row.bound.replace("_", " ")
    return f"{percent(row.of_peak)} of the {name} peak" if row.has_peak else ""
