"""Devices of one model against each other: a ranking, and the outliers."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from warpmeter.hardware.devices import Gpu
from warpmeter.record import Run
from warpmeter.reports.analysis import Analysis
from warpmeter.reports.analysis.differences import allowance
from warpmeter.reports.analysis.rows import Row, describe
from warpmeter.reports.format import counted, listed, percent

FEWEST_RUNS = 5
DEVIATIONS = 4.5  # among 200 cards of 15 results each, chance then names one in a hundred fleets
SMALLEST_GAP = 0.05
MAD_TO_DEVIATION = 1.4826


@dataclass(frozen=True)
class Node:
    """One device of one run."""

    label: str
    gpu: Gpu | None  # None for the CPU
    headlines: dict[str, Row]

    @property
    def name(self) -> str:
        return f"{self.label} {self.gpu.device}" if self.gpu else self.label

    @property
    def identity(self) -> str:
        """All that a provider needs to find it."""
        return f"{self.name} (UUID {self.gpu.uuid}, PCI {self.gpu.pci_bus_id})" if self.gpu else self.name


@dataclass(frozen=True)
class Standing:
    node: Node
    speeds: dict[str, float]  # each result's, over the median of the model
    score: float
    slow: tuple[str, ...]
    fast: tuple[str, ...]
    lacking: tuple[str, ...]  # results that most of the others have

    @property
    def remarks(self) -> str:
        odd = [f"{name} at {percent(self.speeds[name])}" for name in (*self.slow, *self.fast)]
        said = [f"{listed(odd, most=5)} of the median speed"] if odd else []
        said += [f"no valid {listed(self.lacking, most=4)}"] if self.lacking else []
        raised = {flag for row in self.node.headlines.values() for flag in row.flags}
        flags = [flag for flag in ("throttled", "shared", "shrunk") if flag in raised]
        said += [f"flagged as {listed(flags)}"] if said and flags else []
        return "; ".join(said)


def rank(nodes: Sequence[Node]) -> list[Standing]:
    """Fastest first, by the geometric mean of their results, without launches: those follow the host."""
    alike: dict[str, list[Row]] = {}
    for node in nodes:
        for name, row in node.headlines.items():
            alike.setdefault(name, []).append(row)
    medians, gaps = {}, {}
    for name, rows in alike.items():
        if 2 * len(rows) > len(nodes):
            logs = [math.log(row.speed.value) for row in rows]
            middle = statistics.median(logs)
            deviation = MAD_TO_DEVIATION * statistics.median(abs(log - middle) for log in logs)
            medians[name] = math.exp(middle)
            gaps[name] = max(
                1 + SMALLEST_GAP, 1 + allowance(rows[0].result), math.exp(DEVIATIONS * deviation)
            )
    standings = []
    for node in nodes:
        speeds = {
            name: node.headlines[name].speed / medians[name] for name in medians if name in node.headlines
        }
        scored = [s.value for name, s in speeds.items() if node.headlines[name].bound != "launch"]
        scored = scored or [speed.value for speed in speeds.values()]
        standings.append(
            Standing(
                node,
                {name: speed.value for name, speed in speeds.items()},
                statistics.geometric_mean(scored) if scored else math.nan,
                slow=tuple(name for name, speed in speeds.items() if speed.high < 1 / gaps[name]),
                fast=tuple(name for name, speed in speeds.items() if speed.low > gaps[name]),
                lacking=tuple(name for name in medians if name not in speeds),
            )
        )
    return sorted(standings, key=lambda standing: math.inf if math.isnan(standing.score) else -standing.score)


def ranked_devices(run: Run) -> Sequence[tuple[str, Gpu | None]]:
    """Each GPU with the name of its model, or else the CPU's."""
    gpus = [(gpu.name, gpu) for gpu in run.gpus]
    return gpus or [(f"{run.cpu.model} ({counted(len(run.cpu.cores), 'core')})", None)]


def _node(label: str, gpu: Gpu | None, analysis: Analysis) -> Node:
    """By the results that --quick measures too, so that quick and default runs rank together."""
    device, headlines = gpu.device if gpu else "cpu", {}
    for name, row in analysis.headlines[device].items():
        if row.result.headline:
            # Away from a peak, as in a launch, numba's time cannot be set beside cupy's.
            headlines[
                f"{name} (numba)" if gpu and row.result.frontend == "numba" and not row.saturates else name
            ] = row
    others = analysis.rows.where(device=device).lead_frontend()
    return Node(label, gpu, headlines or {describe(row.result): row for row in others})


def fleets(runs: Mapping[str, Analysis], fewest: int = FEWEST_RUNS) -> dict[str, list[Standing]]:
    """A ranking for each model that enough of the runs have."""
    counts = Counter(model for analysis in runs.values() for model in dict(ranked_devices(analysis.run)))
    nodes: dict[str, list[Node]] = {model: [] for model, count in counts.most_common() if count >= fewest}
    for label, analysis in runs.items():
        for model, gpu in ranked_devices(analysis.run):
            if model in nodes:
                nodes[model].append(_node(label, gpu, analysis))
    return {model: rank(alike) for model, alike in nodes.items()}


def outliers(standings: Sequence[Standing]) -> list[Standing]:
    """The worst first."""
    return [standing for standing in reversed(standings) if standing.remarks]
