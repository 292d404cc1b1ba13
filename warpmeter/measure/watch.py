"""NVML's readings during a benchmark, less those that earlier work caused."""

from collections.abc import Sequence
from typing import Any

from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.hardware.nvml import Sensors

POWER_LAG_S = 0.2  # NVML takes a reading every 0.1 s, over up to 0.1 s
LOWERED = 0.98  # of the highest clock known


class Watch:
    """Reads a GPU's sensors. A timer calls `poll` once in each sample, while the GPU is at work.

    With any other device, or none, it reads nothing.
    """

    def __init__(self, device: Cpu | Gpu | None) -> None:
        self.sensors = Sensors(device.pci_bus_id) if isinstance(device, Gpu) else None
        self.top_mhz = device.clock_mhz if isinstance(device, Gpu) else 0  # the highest clock known
        self.reads_state = False  # whether `poll` fills `readings` and `throttles`
        self.reads_power = False  # and `watts`
        self.readings: dict[str, Any] = {}
        self.throttles: list[list[str]] = []
        self.watts: list[float | None] = []

    def poll(self) -> None:
        if self.sensors and self.reads_power:
            self.watts.append(self.sensors.power_w())
        if self.sensors and self.reads_state:
            self.readings = self.readings or self.sensors.under_load()
            reasons = self.sensors.throttles()
            if reasons is not None:
                self.throttles.append(reasons)

    def evidence(self, clocks_mhz: Sequence[float]) -> dict[str, Any]:
        """The readings as a result's evidence, given the clocks of its samples.

        NVML names the power cap for a second after its cause, so it counts only beside a lowered clock.
        The other reasons are states of the card, whichever benchmark meets them.
        """
        top_mhz = max([self.top_mhz, *clocks_mhz])
        throttles = [set(reasons) for reasons in self.throttles]
        if not any(mhz < LOWERED * top_mhz for mhz in clocks_mhz):
            throttles = [reasons - {"power_cap"} for reasons in throttles]
        readings = dict(self.readings)
        if throttles:
            readings["throttle"] = sorted(set().union(*throttles))
            readings["throttled_samples"] = len([reasons for reasons in throttles if reasons])
        slowdowns = [reasons for reasons in throttles if "hardware_slowdown" in reasons]
        if slowdowns:
            readings["slowdown_samples"] = len(slowdowns)
        return {"sensors": readings} if readings else {}
