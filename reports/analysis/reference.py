"""The headline results of the runs in `reference/`, which ship with the package."""

import csv
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from warpmeter.record import Run
from warpmeter.reports.analysis.rows import Row
from warpmeter.reports.format import binary, quantity

FILE = files(__package__) / "reference.csv"


class Known(NamedTuple):
    """One headline result that we have measured."""

    model: str
    started: str
    label: str
    benchmark: str
    version: str
    value: str
    unit: str

    def __str__(self) -> str:
        return quantity(float(self.value), self.unit)

    def predates(self, row: Row) -> bool:
        """Whether `row` was measured by another benchmark or version than this result was."""
        return self.benchmark != row.result.name or self.version != str(row.result.version)


def model_of(run: Run, device: str) -> str:
    """Describe a device's model by its name and its size.

    The name is not enough: a slice shares it with its GPU, and a cloud's CPU with many others.
    """
    if gpu := run.gpu(device):
        return f"{gpu.name}, {gpu.sms} SMs"
    caches = " ".join(map(binary, run.cpu.cache_bytes))
    return f"{run.cpu.model}, {len(run.cpu.cores)} cores, {caches}"


@cache
def _read_all() -> tuple[Known, ...]:
    return tuple(Known(**row) for row in csv.DictReader(FILE.read_text(encoding="utf-8").splitlines()))


def known_results(run: Run, device: str) -> dict[str, Known]:
    """The headline results of another run on this device's model, by label."""
    model = model_of(run, device)
    return {
        known.label: known for known in _read_all() if known.model == model and known.started != run.started
    }
