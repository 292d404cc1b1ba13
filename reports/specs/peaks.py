"""The theoretical peak of each part of a GPU, beside its datasheet's value."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from warpmeter.hardware.devices import Gpu, UserDatasheet
from warpmeter.record import Bound
from warpmeter.reports.specs.catalog import UNITS, dram_gbps, find_architecture
from warpmeter.reports.specs.matching import find_datasheet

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
    """The theoretical peak of `rate` FMAs a clock on each SM."""
    return 2 * rate * sms * clock_mhz / 1e3


def assumed_clock_mhz(figure: float, per_mhz: float, stated_mhz: float) -> float:
    """The clock that a datasheet's figure assumes: the stated one, unless the arithmetic shows another."""
    if math.isnan(figure):
        return math.nan
    implied_mhz = figure / per_mhz
    if math.isnan(implied_mhz) or math.isclose(implied_mhz, stated_mhz, rel_tol=ROUNDING):
        return stated_mhz
    return round(implied_mhz)


class Link(NamedTuple):
    """A PCIe link."""

    generation: int
    width: int

    @property
    def gbps(self) -> float:
        """What it carries each way."""
        return PCIE_LANE_GBPS.get(self.generation, math.nan) * self.width

    def __str__(self) -> str:
        return f"PCIe {self.generation}.0 x{self.width}"


def _has_pcie(gpu: Gpu) -> bool:
    """Whether its copies go over PCIe. Grace superchips have NVLink-C2C, whatever link NVML describes."""
    return not gpu.integrated and not re.search(r"\bG[HB][23]00\b", gpu.name)


def _link_to_host(gpu: Gpu, link: Link | None) -> Link | None:
    """Return `link` if it is fully known and the GPU's copies go over it."""
    if not _has_pcie(gpu):
        return None
    if link is None or not link.generation or not link.width:
        return None
    return link


class GpuSpec:
    """What one GPU should do. `link` is the PCIe link that it was seen to use under load."""

    def __init__(
        self, gpu: Gpu, user_datasheets: Sequence[UserDatasheet] = (), link: Link | None = None
    ) -> None:
        self.gpu = gpu
        self.datasheet = find_datasheet(vars(gpu), user_datasheets)
        self.architecture = find_architecture(gpu.cc, gpu.name)
        self.rates = self.architecture.rates if self.architecture else {}
        self.has_pcie = _has_pcie(gpu)
        self.link = _link_to_host(gpu, link)
        self.lanes = link.width if link else 0  # of its PCIe link, whether or not copies go over that
        best_link = Link(gpu.board.pcie_max_generation or 0, gpu.board.pcie_max_width or 0)
        self.best_link = _link_to_host(gpu, best_link)

    @property
    def memory(self) -> str:
        """The kind of its memory: "hbm", "gddr", "integrated", or empty if unknown."""
        if self.gpu.integrated:
            return "integrated"
        return self.architecture.memory if self.architecture else ""

    @property
    def is_for_data_centres(self) -> bool:
        """Whether it is a server's card, all of which have ECC and report their faults."""
        name = self.gpu.name
        if re.search("GeForce|TITAN|Quadro|CMP", name):
            return False
        return self.memory == "hbm" or bool(
            re.search(r"Tesla|Server Edition|^NVIDIA ([AL]\d+\w?|T4G)\b", name)
        )

    @property
    def boost_mhz(self) -> float:
        """The datasheet's boost clock, or else the driver's clock. NaN is unknown."""
        if self.datasheet and self.datasheet.boost_mhz:
            return self.datasheet.boost_mhz
        return self.gpu.clock_mhz or math.nan

    @property
    def rated_power_w(self) -> float:
        """The datasheet's power. NaN is unknown."""
        if self.datasheet and self.datasheet.power_w:
            return self.datasheet.power_w
        return math.nan

    def _arithmetic_peak(self, unit: str) -> Peak:
        rate = self.rates.get(unit) or math.nan
        sms = self.gpu.sms or math.nan
        stated_gflops = math.nan
        stated_sms = sms
        provenance = ""
        if self.datasheet:
            stated_tflops, provenance = self.datasheet.tflops(unit, self.architecture)
            stated_gflops = stated_tflops * 1e3
            stated_sms = self.datasheet.sms or sms
        stated_per_mhz = gflops(rate, stated_sms, clock_mhz=1)
        return Peak(
            per_mhz=gflops(rate, sms, clock_mhz=1),
            clock="SM",
            driver_clock_mhz=self.gpu.clock_mhz or math.nan,
            datasheet=stated_gflops,
            datasheet_clock_mhz=assumed_clock_mhz(stated_gflops, stated_per_mhz, self.boost_mhz),
            sm_factor=sms / stated_sms,
            confirmed=self.architecture is not None and unit not in self.architecture.unconfirmed,
            provenance=provenance,
        )

    def _dram_peak(self) -> Peak:
        stated_gbps = math.nan
        provenance = ""
        if self.datasheet and self.datasheet.memory_gbps:
            stated_gbps = self.datasheet.memory_gbps
            provenance = self.datasheet.provenance.get("memory_gbps", "")
        if self.memory in ("", "integrated"):
            return Peak(datasheet=stated_gbps, provenance=provenance)
        per_mhz = dram_gbps(memory_clock_mhz=1, bus_bits=self.gpu.bus_bits or math.nan)
        clock_mhz = self.gpu.memory_clock_mhz or math.nan
        return Peak(
            per_mhz=per_mhz,
            clock="memory",
            driver_clock_mhz=clock_mhz,
            datasheet=stated_gbps,
            datasheet_clock_mhz=assumed_clock_mhz(stated_gbps, per_mhz, clock_mhz),
            provenance=provenance,
        )

    def peak(self, bound: Bound) -> Peak:
        """What `bound` allows on this GPU. A peak that the benchmark declares comes first."""
        if bound.per_sm_cycle:
            per_mhz = bound.per_sm_cycle * (self.gpu.sms or math.nan) / 1e3
            return Peak(per_mhz, clock="SM", driver_clock_mhz=self.gpu.clock_mhz or math.nan)
        if bound.rate:
            return Peak(bound.rate)
        if bound.name == "host_link":
            link = self.link or self.best_link
            return Peak(link.gbps) if link else Peak()
        if bound.name in UNITS:
            return self._arithmetic_peak(bound.name)
        if bound.name == "dram":
            return self._dram_peak()
        return Peak()
