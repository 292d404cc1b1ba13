"""Grouping the devices of many runs by model, and ranking those of each model."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from warpmeter.hardware.devices import Gpu
from warpmeter.reports.analysis import Analysis
from warpmeter.reports.analysis.rows import Row, describe
from warpmeter.reports.compare.change import Direction
from warpmeter.reports.compare.finding import Finding
from warpmeter.reports.compare.fleet import MIN_SHARE_AT_STEADY_CLOCK, judge_fleet
from warpmeter.reports.format import counted

FEWEST_RUNS = 5  # of one model, for a ranking


@dataclass(frozen=True, eq=False, kw_only=True)
class FleetDevice:
    """One device of one run, with the rows that it is ranked by."""

    label: str  # of the run
    model: str
    gpu: Gpu | None  # None for the CPU
    rows: dict[str, Row]

    @property
    def name(self) -> str:
        return f"{self.label} {self.gpu.device}" if self.gpu else self.label


@dataclass(frozen=True)
class Standing:
    """How one device compares with the median of its model."""

    device: FleetDevice
    findings: dict[str, Finding]  # by the names of its rows
    lacking: tuple[str, ...]  # the rows that most of the others have
    usual_clocks_mhz: Mapping[str, float]  # the median of each row, at the clock that sets its peak

    def is_clocked_lower(self, name: str) -> bool:
        """Whether a result was throttled to a clock well below the others'."""
        row = self.device.rows[name]
        is_lower = row.peak_clock_mhz < MIN_SHARE_AT_STEADY_CLOCK * self.usual_clocks_mhz[name]
        return is_lower and "throttled" in row.flags

    @property
    def speeds(self) -> dict[str, float]:
        """Each reliable result's speed over the median's."""
        reliable = {name: found for name, found in self.findings.items() if not self.device.rows[name].doubt}
        return {name: found.change.speedup.value for name, found in reliable.items() if found.change}

    @property
    def score(self) -> float:
        """The geometric mean of its speeds, or NaN without any. Launches follow the host, so are left out."""
        speeds = self.speeds
        if not speeds:
            return math.nan
        without_launches = [speeds[name] for name in speeds if self.device.rows[name].bound != "launch"]
        return statistics.geometric_mean(without_launches or speeds.values())

    @property
    def slower(self) -> list[str]:
        """The names of the results that are clearly slower than the median."""
        return [name for name, found in self.findings.items() if found.verdict == Direction.SLOWER]

    @property
    def outlying(self) -> list[str]:
        """The names of the results that are clearly slower than the median, then of those clearly faster."""
        faster = [name for name, found in self.findings.items() if found.verdict == Direction.FASTER]
        return self.slower + faster

    @property
    def is_outlier(self) -> bool:
        return bool(self.outlying or self.lacking)


def _rows_to_rank(analysis: Analysis, device: str) -> dict[str, Row]:
    """The rows that --quick measures too, so that quick and default runs rank together; or else all."""
    rows = {}
    for name, row in analysis.headlines[device].items():
        if not row.result.headline:
            continue
        # Away from a peak, as in a launch, numba's time cannot be set beside cupy's.
        if device != "cpu" and row.result.frontend == "numba" and not row.saturates:
            name += " (numba)"
        rows[name] = row
    if rows:
        return rows
    return {describe(row.result): row for row in analysis.judged.where(device=device).lead_frontend()}


def devices_of(label: str, analysis: Analysis) -> list[FleetDevice]:
    """A run's GPUs, or its CPU if it has none."""
    run = analysis.run
    if not run.gpus:
        model = f"{run.cpu.model} ({counted(len(run.cpu.cores), 'core')})"
        return [FleetDevice(label=label, model=model, gpu=None, rows=_rows_to_rank(analysis, "cpu"))]
    return [
        FleetDevice(label=label, model=gpu.name, gpu=gpu, rows=_rows_to_rank(analysis, gpu.device))
        for gpu in run.gpus
    ]


def _fastest_first(standing: Standing) -> float:
    """The sort key of a ranking. A device without a score comes last."""
    return -standing.score if standing.speeds else math.inf


def rank(devices: Sequence[FleetDevice]) -> list[Standing]:
    """Rank the devices of one model, the fastest first, by the results that most of them have."""
    counts = Counter(name for device in devices for name in device.rows)
    common_names = [name for name, count in counts.items() if 2 * count > len(devices)]
    findings: dict[FleetDevice, dict[str, Finding]] = {device: {} for device in devices}
    clocks_mhz = {}
    for name in common_names:
        measured = [device for device in devices if name in device.rows]
        clocks_mhz[name] = statistics.median(device.rows[name].peak_clock_mhz for device in measured)
        judged = judge_fleet([device.rows[name].result for device in measured])
        for device, finding in zip(measured, judged, strict=True):
            findings[device][name] = finding

    standings = []
    for device in devices:
        lacking = tuple(name for name in common_names if name not in device.rows)
        standings.append(Standing(device, findings[device], lacking, clocks_mhz))
    return sorted(standings, key=_fastest_first)


def rankings(runs: Mapping[str, Analysis], fewest_runs: int = FEWEST_RUNS) -> dict[str, list[Standing]]:
    """Rank the devices of each model that enough of the runs have. The commonest model comes first."""
    by_model: dict[str, list[FleetDevice]] = {}
    for label, analysis in runs.items():
        for device in devices_of(label, analysis):
            by_model.setdefault(device.model, []).append(device)
    run_counts = Counter({model: len({each.label for each in alike}) for model, alike in by_model.items()})
    return {model: rank(by_model[model]) for model, count in run_counts.most_common() if count >= fewest_runs}


def outliers(standings: Sequence[Standing]) -> list[Standing]:
    """The outliers of a ranking, the slowest first."""
    return [standing for standing in reversed(standings) if standing.is_outlier]
