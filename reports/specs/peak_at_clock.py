"""The theoretical peak that applies to one result, at the clock that was measured with it."""

import math
from typing import NamedTuple

from warpmeter.record import Bound, Result
from warpmeter.reports.format import Estimate, percent
from warpmeter.reports.specs.peaks import GpuSpec, Peak

IMPOSSIBLE = 1.02  # of the peak at the measured clock


class PeakAtClock(NamedTuple):
    """A result's peak and its datasheet's figure, both in the result's unit. NaN is unknown."""

    bound: str  # the name of what caps it
    theory: Peak
    value: float  # at `clock_mhz`, or without that at the driver's clock
    clock_mhz: float
    datasheet: float

    @property
    def is_known(self) -> bool:
        return 0 < self.value < math.inf


def _clock_mhz(result: Result, theory: Peak) -> float:
    """The measured clock that the peak follows; NaN if there is none."""
    if theory.clock == "SM":
        return result.clock_mhz if 0 < result.clock_mhz < math.inf else math.nan
    # Memory does not boost, so the driver's clock holds unless NVML read one that fits the result.
    read_mhz = result.sensors.get("memory_clock_mhz")
    if theory.clock != "memory" or not read_mhz:
        return theory.driver_clock_mhz
    is_stale = read_mhz < theory.driver_clock_mhz and result.value > IMPOSSIBLE * theory.per_mhz * read_mhz
    return theory.driver_clock_mhz if is_stale else read_mhz


def _at_clock(result: Result, bound: str, theory: Peak, scale: float = 1) -> PeakAtClock:
    clock_mhz = _clock_mhz(result, theory)
    assumed_mhz = theory.driver_clock_mhz if math.isnan(clock_mhz) else clock_mhz
    return PeakAtClock(
        bound=bound,
        theory=theory,
        value=theory.per_mhz * assumed_mhz * scale,
        clock_mhz=clock_mhz,
        datasheet=theory.datasheet * scale,
    )


def peak_at_clock(result: Result, spec: GpuSpec | None, theory: Peak | None = None) -> PeakAtClock:
    """Find a result's peak. `theory` is for a bound that no single GPU's `spec` knows.

    The bound "roofline" is arithmetic or DRAM, whichever allows less at the kernel's FLOP per byte.
    """

    def theory_of(bound: Bound) -> Peak:
        return spec.peak(bound) if spec else Peak()

    if result.bound.name != "roofline":
        return _at_clock(result, result.bound.name, theory or theory_of(result.bound))
    arithmetic = result.bound.arithmetic or "fp32"
    flop_per_byte = result.evidence.get("flop_per_byte") or math.nan
    roofs = (
        _at_clock(result, arithmetic, theory_of(Bound(arithmetic))),
        _at_clock(result, "dram", theory_of(Bound("dram")), scale=flop_per_byte),
    )
    return min(roofs, key=lambda roof: roof.value if roof.is_known else roof.datasheet)


def share_of_peak_in_words(share: Estimate, bound: str) -> str:
    """Write a share of a peak, as `80% of the DRAM peak`."""
    name = "DRAM" if bound == "dram" else bound.replace("_", " ")
    return f"{percent(share)} of the {name} peak"
