"""Readings from NVML. Any of them may be missing: under MIG, vGPU, WSL and on Jetson many are."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import pynvml

from warpmeter.hardware.devices import SWITCH

THROTTLES = {
    "application_clocks": 0x02,
    "power_cap": 0x04,
    "hardware_slowdown": 0x08,
    "sync_boost": 0x10,
    "thermal": 0x20 | 0x40,
    "power_brake": 0x80,
}

Queries = dict[str, Callable[[Any], Any]]


# Fields go by number, since an older pynvml lacks some of the names.
POWER_INSTANT, NVLINK_STATE = 186, 165
MOST_NVLINKS, REMOTE_SWITCH = 36, 2
REMOTE_GPU = 0
_VALUE_TYPES = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal")
UNANSWERED = pynvml.NVMLError, AttributeError  # the second is a call that an older pynvml lacks


def field(handle: object, number: int, scope: int = 0) -> int:
    (found,) = pynvml.nvmlDeviceGetFieldValues(handle, [(number, scope)])
    if found.nvmlReturn:
        raise pynvml.NVMLError(found.nvmlReturn)
    return int(getattr(found.value, dict(enumerate(_VALUE_TYPES)).get(found.valueType, "uiVal")))


def _power_now_w(handle: object) -> float:
    """`nvmlDeviceGetPowerUsage` would give the mean of the last second."""
    return field(handle, POWER_INSTANT) / 1e3


def nvlinks_up(handle: object) -> list[int]:
    """Their numbers. Only the field tells a link that sleeps from one that is down."""
    states = {}
    for link in range(MOST_NVLINKS):
        with suppress(*UNANSWERED):
            states[link] = pynvml.nvmlDeviceGetNvLinkState(handle, link)
            states[link] = states[link] or field(handle, NVLINK_STATE, link)
    if not states:
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
    return [link for link, state in states.items() if state]


def _far_end(handle: object, link: int) -> str:
    """As CUDA writes a PCI address. A switch that this system cannot see has all bits set."""
    hidden = SWITCH
    with suppress(*UNANSWERED):
        if (kind := pynvml.nvmlDeviceGetNvLinkRemoteDeviceType(handle, link)) == REMOTE_SWITCH:
            return SWITCH
        hidden = "" if kind == REMOTE_GPU else SWITCH
    with suppress(*UNANSWERED):
        pci = pynvml.nvmlDeviceGetNvLinkRemotePciInfo(handle, link)
        return (
            hidden if pci.bus == pci.device == 0xFF else f"{pci.domain:04X}:{pci.bus:02X}:{pci.device:02X}.0"
        )
    return ""


_BOARD: Queries = {
    "power_limit_w": lambda h: pynvml.nvmlDeviceGetEnforcedPowerLimit(h) / 1e3,
    "default_power_limit_w": lambda h: pynvml.nvmlDeviceGetPowerManagementDefaultLimit(h) / 1e3,
    "pcie_max_generation": lambda h: pynvml.nvmlDeviceGetGpuMaxPcieLinkGeneration(h),
    "pcie_max_width": lambda h: pynvml.nvmlDeviceGetMaxPcieLinkWidth(h),
    "mig": lambda h: pynvml.nvmlDeviceGetMigMode(h)[0] == pynvml.NVML_DEVICE_MIG_ENABLE,
    "ecc_uncorrected": lambda h: pynvml.nvmlDeviceGetTotalEccErrors(
        h, pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, pynvml.NVML_VOLATILE_ECC
    ),
    "utilisation_percent": lambda h: pynvml.nvmlDeviceGetUtilizationRates(h).gpu,
    "idle_power_w": _power_now_w,
    "pcie_board_generation": lambda h: pynvml.nvmlDeviceGetMaxPcieLinkGeneration(h),
    "nvlinks": lambda h: tuple(_far_end(h, link) for link in nvlinks_up(h)),
    "display": lambda h: bool(pynvml.nvmlDeviceGetDisplayActive(h)),
    "vbios": lambda h: pynvml.nvmlDeviceGetVbiosVersion(h),
}
_SERIAL: Queries = {"serial": lambda h: pynvml.nvmlDeviceGetSerial(h)}
_UNDER_LOAD: Queries = {
    "temperature_c": lambda h: pynvml.nvmlDeviceGetTemperature(h, pynvml.NVML_TEMPERATURE_GPU),
    "memory_clock_mhz": lambda h: pynvml.nvmlDeviceGetClockInfo(h, pynvml.NVML_CLOCK_MEM),
    "pcie_generation": lambda h: pynvml.nvmlDeviceGetCurrPcieLinkGeneration(h),
    "pcie_width": lambda h: pynvml.nvmlDeviceGetCurrPcieLinkWidth(h),
}
_REASONS: Queries = {"reasons": lambda h: pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(h)}


@cache
def _initialise() -> None:
    pynvml.nvmlInit()


def driver_version() -> str | None:
    with suppress(pynvml.NVMLError):
        _initialise()
        return str(pynvml.nvmlSystemGetDriverVersion())
    return None


class Sensors:
    """One GPU's readings. NVML's index is not CUDA's, so the card is found by its PCI address."""

    def __init__(self, pci_bus_id: str) -> None:
        self.handle = None
        with suppress(pynvml.NVMLError):
            _initialise()
            self.handle = pynvml.nvmlDeviceGetHandleByPciBusId(pci_bus_id)

    def read(self, queries: Queries) -> dict[str, Any]:
        readings = {}
        for name, query in queries.items() if self.handle is not None else ():
            with suppress(*UNANSWERED):
                readings[name] = query(self.handle)
        return readings

    def board(self, serial: bool = False) -> dict[str, Any]:
        return self.read(_BOARD | (_SERIAL if serial else {}))

    def under_load(self) -> dict[str, Any]:
        return self.read(_UNDER_LOAD)

    def power_w(self) -> float | None:
        """The board's latest reading, which is up to 0.2 s old."""
        return self.read({"power_w": _power_now_w}).get("power_w")

    def mean_power_w(self) -> float | None:
        """Over the last second."""
        return self.read({"w": lambda h: pynvml.nvmlDeviceGetPowerUsage(h) / 1e3}).get("w")

    def throttles(self) -> list[str] | None:
        """Why the clock is held down just now; None where NVML does not say."""
        reasons = self.read(_REASONS).get("reasons")
        return None if reasons is None else [name for name, bits in THROTTLES.items() if reasons & bits]
