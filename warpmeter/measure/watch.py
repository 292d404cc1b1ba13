"""NVML's readings during a benchmark, less those that earlier work caused."""

from collections.abc import Sequence
from typing import Any

from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.hardware.nvml import Sensors

POWER_LAG_S = 0.2  # NVML takes a reading every 0.1 s, over up to 0.1 s
LOWERED = 0.98  # of the highest clock known


class Watch:
    """`poll` is called once in each sample, while the GPU is at work."""

    def __init__(self, device: Cpu | Gpu) -> None:
        self.sensors = Sensors(device.pci_bus_id) if isinstance(device, Gpu) else None
        self.top_mhz = device.clock_mhz if isinstance(device, Gpu) else 0
        self.sampling = self.metering = False
        self.readings: dict[str, Any] = {}
        self.throttles: list[list[str]] = []
        self.watts: list[float | None] = []

    def poll(self) -> None:
        if self.sensors and self.metering:
            self.watts.append(self.sensors.power_w())
        if self.sensors and self.sampling:
            self.readings = self.readings or self.sensors.under_load()
            if (reasons := self.sensors.throttles()) is not None:
                self.throttles.append(reasons)

    def evidence(self, clocks_mhz: Sequence[float]) -> dict[str, Any]:
        """NVML names the power cap for a second after its cause, so it counts only beside a lowered clock.

        The other reasons are states of the card, whichever benchmark meets them.
        """
        top_mhz = max([self.top_mhz, *clocks_mhz])
        stale = set() if any(mhz < LOWERED * top_mhz for mhz in clocks_mhz) else {"power_cap"}
        readings = dict(self.readings)
        if throttles := [set(reasons) - stale for reasons in self.throttles]:
            readings["throttle"] = sorted(set().union(*throttles))
            readings["throttled_samples"] = sum(map(bool, throttles))
            if slowed := sum("hardware_slowdown" in reasons for reasons in throttles):
                readings["slowdown_samples"] = slowed
        return {"sensors": readings} if readings else {}
