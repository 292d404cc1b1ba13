"""Readings from NVML. Any of them may be missing: under MIG, vGPU, WSL and on Jetson many are."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import pynvml

from warpmeter.hardware.devices import SWITCH

# The bits of NVML's reasons for a lowered clock.
THROTTLES = {
    "application_clocks": 0x02,
    "power_cap": 0x04,
    "hardware_slowdown": 0x08,
    "sync_boost": 0x10,
    "thermal": 0x20 | 0x40,
    "power_brake": 0x80,
}

Queries = dict[str, Callable[[Any], Any]]  # by the reading's name; each takes the GPU's handle

# Fields go by number, since an older pynvml lacks some of the names.
POWER_INSTANT = 186
NVLINK_STATE = 165

MOST_NVLINKS = 36
# What is at the far end of an NVLink.
REMOTE_GPU = 0
REMOTE_SWITCH = 2
# The member of a field's union that holds its value, by the value's type.
_VALUE_MEMBERS = {0: "dVal", 1: "uiVal", 2: "ulVal", 3: "ullVal", 4: "sllVal"}
UNANSWERED = (pynvml.NVMLError, AttributeError)  # the second is a call that an older pynvml lacks


def field(handle: object, number: int, scope: int = 0) -> int:
    """Read one of NVML's numbered fields. For a field of an NVLink, `scope` is the link."""
    (found,) = pynvml.nvmlDeviceGetFieldValues(handle, [(number, scope)])
    if found.nvmlReturn:
        raise pynvml.NVMLError(found.nvmlReturn)
    member = _VALUE_MEMBERS.get(found.valueType, "uiVal")
    return int(getattr(found.value, member))


def _power_now_w(handle: object) -> float:
    """Read the board's latest power. `nvmlDeviceGetPowerUsage` would give the mean of the last second."""
    return field(handle, POWER_INSTANT) / 1e3


def _mean_power_w(handle: object) -> float:
    return float(pynvml.nvmlDeviceGetPowerUsage(handle) / 1e3)


def nvlinks_up(handle: object) -> list[int]:
    """The numbers of the NVLinks that are up. Only the field tells one that sleeps from one that is down."""
    states = {}
    for link in range(MOST_NVLINKS):
        with suppress(*UNANSWERED):
            states[link] = pynvml.nvmlDeviceGetNvLinkState(handle, link)
            if not states[link]:
                states[link] = field(handle, NVLINK_STATE, link)
    if not states:
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
    return [link for link, state in states.items() if state]


def _far_end(handle: object, link: int) -> str:
    """What an NVLink leads to: `SWITCH`, a PCI address as CUDA writes it, or nothing if that is unknown."""
    remote_type = None
    with suppress(*UNANSWERED):
        remote_type = pynvml.nvmlDeviceGetNvLinkRemoteDeviceType(handle, link)
    if remote_type == REMOTE_SWITCH:
        return SWITCH
    try:
        pci = pynvml.nvmlDeviceGetNvLinkRemotePciInfo(handle, link)
    except UNANSWERED:
        return ""
    if pci.bus == pci.device == 0xFF:  # a device that this system cannot see has all bits set
        return "" if remote_type == REMOTE_GPU else SWITCH
    return f"{pci.domain:04X}:{pci.bus:02X}:{pci.device:02X}.0"


_BOARD: Queries = {
    "power_limit_w": lambda handle: pynvml.nvmlDeviceGetEnforcedPowerLimit(handle) / 1e3,
    "default_power_limit_w": lambda handle: pynvml.nvmlDeviceGetPowerManagementDefaultLimit(handle) / 1e3,
    "pcie_max_generation": lambda handle: pynvml.nvmlDeviceGetGpuMaxPcieLinkGeneration(handle),
    "pcie_max_width": lambda handle: pynvml.nvmlDeviceGetMaxPcieLinkWidth(handle),
    "mig": lambda handle: pynvml.nvmlDeviceGetMigMode(handle)[0] == pynvml.NVML_DEVICE_MIG_ENABLE,
    "ecc_uncorrected": lambda handle: pynvml.nvmlDeviceGetTotalEccErrors(
        handle, pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, pynvml.NVML_VOLATILE_ECC
    ),
    "utilisation_percent": lambda handle: pynvml.nvmlDeviceGetUtilizationRates(handle).gpu,
    "idle_power_w": _power_now_w,
    "pcie_board_generation": lambda handle: pynvml.nvmlDeviceGetMaxPcieLinkGeneration(handle),
    "nvlinks": lambda handle: tuple(_far_end(handle, link) for link in nvlinks_up(handle)),
    "display": lambda handle: bool(pynvml.nvmlDeviceGetDisplayActive(handle)),
    "vbios": lambda handle: pynvml.nvmlDeviceGetVbiosVersion(handle),
}
_SERIAL: Queries = {"serial": lambda handle: pynvml.nvmlDeviceGetSerial(handle)}
_UNDER_LOAD: Queries = {
    "temperature_c": lambda handle: pynvml.nvmlDeviceGetTemperature(handle, pynvml.NVML_TEMPERATURE_GPU),
    "memory_clock_mhz": lambda handle: pynvml.nvmlDeviceGetClockInfo(handle, pynvml.NVML_CLOCK_MEM),
    "pcie_generation": lambda handle: pynvml.nvmlDeviceGetCurrPcieLinkGeneration(handle),
    "pcie_width": lambda handle: pynvml.nvmlDeviceGetCurrPcieLinkWidth(handle),
}
_REASONS: Queries = {"reasons": lambda handle: pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(handle)}


@cache
def _initialise() -> None:
    """Initialise NVML, once."""
    pynvml.nvmlInit()


def driver_version() -> str | None:
    """The NVIDIA driver's version, or None where NVML does not say."""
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
        """Make each query, and give the readings of those that NVML answers."""
        if self.handle is None:
            return {}
        readings = {}
        for name, query in queries.items():
            with suppress(*UNANSWERED):
                readings[name] = query(self.handle)
        return readings

    def board(self, serial: bool = False) -> dict[str, Any]:
        """Read what describes the board before a run, and its serial number only if asked."""
        return self.read(_BOARD | _SERIAL if serial else _BOARD)

    def under_load(self) -> dict[str, Any]:
        """Read what changes with the load: the temperature, the memory clock and the PCIe link."""
        return self.read(_UNDER_LOAD)

    def power_w(self) -> float | None:
        """The board's latest power reading, which is up to 0.2 s old."""
        return self.read({"power_w": _power_now_w}).get("power_w")

    def mean_power_w(self) -> float | None:
        """The board's mean power over the last second."""
        return self.read({"power_w": _mean_power_w}).get("power_w")

    def throttles(self) -> list[str] | None:
        """Why the clock is held down just now; None where NVML does not say."""
        reasons = self.read(_REASONS).get("reasons")
        if reasons is None:
            return None
        return [name for name, bits in THROTTLES.items() if reasons & bits]
