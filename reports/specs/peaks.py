"""The theoretical peak of each part of a GPU, beside its datasheet's value."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from warpmeter.hardware.devices import Gpu, UserDatasheet
from warpmeter.record import Bound
from warpmeter.reports.specs.catalog import UNITS, dram_gbps, find_architecture, find_datasheet

ROUNDING = 0.02  # how far a printed figure may be from the arithmetic at the printed clock
# GB/s each way on one lane, by generation: the transfer rate less the line code.
PCIE_LANE_GBPS = {1: 0.25, 2: 0.5, 3: 128 / 130, 4: 256 / 130, 5: 512 / 130, 6: 8 * 242 / 256}


class Peak(NamedTuple):
    """What one bound allows on one GPU, in GFLOP/s, GOP/s or GB/s. NaN is unknown."""

    per_mhz: float = math.nan  # the theoretical peak, divided by the clock
    clock: str = ""  # which one that is: "SM", "memory", or none, and then `per_mhz` is the peak itself
    driver_clock_mhz: float = 1
    datasheet: float = math.nan
    datasheet_clock_mhz: float = math.nan
    sm_factor: float = 1  # the GPU's SMs over its datasheet's
    confirmed: bool = True  # whether exceeding the peak proves a fault
    provenance: str = ""  # of the datasheet's value, where that is not the vendor's own


def gflops(rate: float, sms: float, clock_mhz: float) -> float:
    """The limit of `rate` FMAs a clock on each SM."""
    return 2 * rate * sms * clock_mhz / 1e3


def assumed_clock_mhz(figure: float, per_mhz: float, stated_mhz: float) -> float:
    """The clock that a datasheet's figure assumes: the stated one, unless the arithmetic shows another."""
    implied = figure / per_mhz
    if math.isnan(implied) or math.isclose(implied, stated_mhz, rel_tol=ROUNDING):
        return math.nan if math.isnan(figure) else stated_mhz
    return round(implied)


class Link(NamedTuple):
    """A PCIe link."""

    generation: int
    width: int

    @property
    def gbps(self) -> float:
        return PCIE_LANE_GBPS.get(self.generation, math.nan) * self.width

    def __str__(self) -> str:
        return f"PCIe {self.generation}.0 x{self.width}"


class GpuSpec:
    """What one GPU should do. `link` is the PCIe link that it was seen to use under load."""

    def __init__(self, gpu: Gpu, user_sheets: Sequence[UserDatasheet] = (), link: Link | None = None) -> None:
        self.gpu, self.datasheet = gpu, find_datasheet(vars(gpu), user_sheets)
        self.architecture = architecture = find_architecture(gpu.cc, gpu.name)
        self.rates = architecture.rates if architecture else {}
        self.memory = "integrated" if gpu.integrated else architecture.memory if architecture else ""
        self.boost_mhz = (self.datasheet and self.datasheet.boost_mhz) or gpu.clock_mhz or math.nan
        # Grace superchips copy over NVLink-C2C, while NVML describes a one-lane management link.
        over_pcie = not (gpu.integrated or re.search(r"\bG[HB][23]00\b", gpu.name))
        best = Link(gpu.board.pcie_max_generation or 0, gpu.board.pcie_max_width or 0)
        self.rated_power_w = (self.datasheet and self.datasheet.power_w) or math.nan
        self.link, self.best_link = (
            each if over_pcie and each and all(each) else None for each in (link, best)
        )

    def _arithmetic(self, unit: str) -> Peak:
        rate, sms = self.rates.get(unit) or math.nan, self.gpu.sms or math.nan
        confirmed = self.architecture is not None and unit not in self.architecture.unconfirmed
        tflops, provenance = (
            self.datasheet.tflops(unit, self.architecture) if self.datasheet else (math.nan, "")
        )
        value = tflops * 1e3
        stated_sms = (self.datasheet and self.datasheet.sms) or sms
        stated_mhz = assumed_clock_mhz(value, gflops(rate, stated_sms, 1), self.boost_mhz)
        stated = value, stated_mhz, sms / stated_sms, confirmed, provenance
        return Peak(gflops(rate, sms, 1), "SM", self.gpu.clock_mhz or math.nan, *stated)

    def _dram(self) -> Peak:
        value, provenance = math.nan, ""
        if (sheet := self.datasheet) and sheet.memory_gbps:
            value, provenance = sheet.memory_gbps, sheet.provenance.get("memory_gbps", "")
        if self.memory in ("", "integrated"):
            return Peak(datasheet=value, provenance=provenance)
        per_mhz, clock_mhz = (
            dram_gbps(1, self.gpu.bus_bits or math.nan),
            self.gpu.memory_clock_mhz or math.nan,
        )
        stated_mhz = assumed_clock_mhz(value, per_mhz, clock_mhz)
        return Peak(per_mhz, "memory", clock_mhz, value, stated_mhz, provenance=provenance)

    def peak(self, bound: Bound) -> Peak:
        if bound.per_sm_cycle:
            per_mhz = bound.per_sm_cycle * (self.gpu.sms or math.nan) / 1e3
            return Peak(per_mhz, "SM", self.gpu.clock_mhz or math.nan)
        if bound.rate:
            return Peak(bound.rate)
        if bound.name == "host_link" and (link := self.link or self.best_link):
            return Peak(link.gbps)
        return (
            self._arithmetic(bound.name)
            if bound.name in UNITS
            else self._dram()
            if bound.name == "dram"
            else Peak()
        )
