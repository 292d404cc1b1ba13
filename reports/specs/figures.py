"""The published figures that a buyer compares, each with its provenance."""

import math
from typing import NamedTuple

from warpmeter.record import Json
from warpmeter.reports.specs.catalog import Datasheet, find_architecture
from warpmeter.reports.specs.peaks import Link, gflops

PROVENANCES_WEAKEST_FIRST = ("unconfirmed", "third-party", "yours", "derived", "")
COMPARED_UNITS = ("fp32", "fp64", "tensor_fp16", "tensor_int8", "tensor_fp8", "tensor_fp4")


class PublishedFigure(NamedTuple):
    """One figure of a datasheet."""

    value: float | None = None  # None is unknown, and 0 is a unit that the GPU lacks
    provenance: str = ""  # empty for the vendor's own


def _stated(datasheet: Datasheet, column: str) -> PublishedFigure:
    return PublishedFigure(getattr(datasheet, column), datasheet.provenance.get(column, ""))


def _tflops(datasheet: Datasheet, unit: str) -> PublishedFigure:
    """The rate of one unit as published, or else its theoretical peak at the boost clock."""
    architecture = find_architecture(datasheet.cc or "", datasheet.name)
    tflops, provenance = datasheet.tflops(unit, architecture)
    if not math.isnan(tflops):
        return PublishedFigure(round(tflops, 6), provenance)
    if not architecture or unit not in architecture.rates:
        return PublishedFigure()
    rate = architecture.rates[unit]
    if not rate:
        return PublishedFigure(0)
    if not datasheet.sms or not datasheet.boost_mhz:
        return PublishedFigure()
    unconfirmed = unit in architecture.unconfirmed or datasheet.provenance.get("boost_mhz") == "unconfirmed"
    tflops = gflops(rate, datasheet.sms, datasheet.boost_mhz) / 1e3
    return PublishedFigure(round(tflops, 6), "unconfirmed" if unconfirmed else "derived")


def _nvlink_gbps(datasheet: Datasheet) -> PublishedFigure:
    """A module's NVLinks together, in one direction. What a card's optional bridge gives is not known."""
    architecture = find_architecture(datasheet.cc or "", datasheet.name)
    if not architecture:
        return PublishedFigure()
    if math.isnan(architecture.nvlink_gbps):
        return PublishedFigure(0)
    if not datasheet.nvlinks:
        return PublishedFigure()
    return PublishedFigure(datasheet.nvlinks * architecture.nvlink_gbps, "derived")


def _pcie_gbps(datasheet: Datasheet) -> PublishedFigure:
    """The rate of its PCIe link, in one direction."""
    if not datasheet.pcie_width:
        return PublishedFigure()
    link = Link(datasheet.pcie_generation, datasheet.pcie_width)
    return PublishedFigure(round(link.gbps, 1), "third-party")


def _per_watt(figure: PublishedFigure, power_w: PublishedFigure, factor: float) -> PublishedFigure:
    """Divide `factor` times a figure by the power. The result has the weaker provenance of the two."""
    if not figure.value:
        return figure
    if not power_w.value:
        return PublishedFigure()
    provenance = min(figure.provenance, power_w.provenance, key=PROVENANCES_WEAKEST_FIRST.index)
    return PublishedFigure(round(figure.value * factor / power_w.value, 6), provenance)


def figures_of(datasheet: Datasheet) -> dict[str, PublishedFigure]:
    """A datasheet's figures, by their keys in `--json`. Tensor rates are dense, and power is as rated."""
    figures = {column: _stated(datasheet, column) for column in ("memory_gb", "memory_gbps")}
    for unit in COMPARED_UNITS:
        figures[f"{unit}_tflops"] = _tflops(datasheet, unit)
    figures["nvlink_gbps"] = _nvlink_gbps(datasheet)
    figures["pcie_gbps"] = _pcie_gbps(datasheet)
    power_w = _stated(datasheet, "power_w")
    figures["power_w"] = power_w
    figures["memory_gbps_per_w"] = _per_watt(figures["memory_gbps"], power_w, factor=1)
    for unit in COMPARED_UNITS:
        figures[f"{unit}_gflops_per_w"] = _per_watt(figures[f"{unit}_tflops"], power_w, factor=1e3)
    return figures


def figures_as_json(datasheet: Datasheet) -> Json:
    """One card's entry in the JSON of `--vs` and `--list`. It has every figure, whichever was asked for."""
    figures = figures_of(datasheet)
    values = {key: figure.value for key, figure in figures.items()}
    provenance = {key: figure.provenance for key, figure in figures.items() if figure.provenance}
    return {
        "name": datasheet.label,
        "cc": datasheet.cc,
        "sms": datasheet.sms,
        **values,
        "provenance": provenance,
    }
