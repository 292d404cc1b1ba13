"""What NVML counts of a GPU's faults, before a run and after it, and the Xid errors in between."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pynvml

from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.nvml import UNANSWERED, Queries, Sensors, field, nvlinks_up
from warpmeter.record.model import Health

MOST_XIDS = 1000
RECOVERY_ACTION = 230  # a field
UNCORRECTED = 1  # a type of memory error
SINCE_DRIVER = 0  # these two are kinds of counter
LIFETIME = 1
# A link's counters, as fields. NVLink 5 has the second of each, and none for replays.
_REPLAYS = (161,)
_RECOVERIES = (162, 215)
_CRC = (163,)
# Of NVLink 5: the errors that its error correction let through, and the bit error rates after it.
_SYMBOL_ERRORS = 221
_ERROR_RATES = (220, 222)
ERROR_RATE_BITS = 1e15  # a rate is stored as the errors in so many bits
_FABRIC_STRUCTURES = ("c_nvmlGpuFabricInfo_v3_t", "c_nvmlGpuFabricInfo_v2_t")


def _link_errors(handle: object, fields: Sequence[int], counter: int) -> int:
    """Sum one counter over all NVLinks, by the first of `fields` that answers. Before Hopper none does."""
    links = nvlinks_up(handle)
    for number in fields:
        with suppress(*UNANSWERED):
            return sum(field(handle, number, link) for link in links)
    return sum(pynvml.nvmlDeviceGetNvLinkErrorCounter(handle, link, counter) for link in links)


def _worst_error_rate(handle: object) -> int:
    """The highest bit error rate of any NVLink. A field has it as m x 10^-e, with 4 bits of m and 8 of e."""
    packed = [field(handle, number, link) for link in nvlinks_up(handle) for number in _ERROR_RATES]
    rates = [(value >> 8 & 0xF) * 10.0 ** -(value & 0xFF) for value in packed]
    return round(max(rates, default=0) * ERROR_RATE_BITS)


def _fabric(handle: object) -> Any:
    """The fabric's state, in the newest form that both the driver and pynvml know."""
    for structure in _FABRIC_STRUCTURES:
        with suppress(*UNANSWERED):
            info = getattr(pynvml, structure)()
            pynvml.nvmlDeviceGetGpuFabricInfoV(handle, pynvml.byref(info))
            return info
    info = pynvml.c_nvmlGpuFabricInfo_t()
    pynvml.nvmlDeviceGetGpuFabricInfo(handle, pynvml.byref(info))
    return info


_READINGS: Queries = {
    "ecc_uncorrected": lambda h: pynvml.nvmlDeviceGetTotalEccErrors(h, UNCORRECTED, SINCE_DRIVER),
    "ecc_uncorrected_ever": lambda h: pynvml.nvmlDeviceGetTotalEccErrors(h, UNCORRECTED, LIFETIME),
    "sram_over_threshold": lambda h: _sram_status(h).bThresholdExceeded,
    "rows_uncorrected": lambda h: pynvml.nvmlDeviceGetRemappedRows(h)[1],
    "rows_pending": lambda h: pynvml.nvmlDeviceGetRemappedRows(h)[2],
    "rows_failed": lambda h: pynvml.nvmlDeviceGetRemappedRows(h)[3],
    "pages_retired": lambda h: sum(len(pynvml.nvmlDeviceGetRetiredPages(h, cause)) for cause in (0, 1)),
    "pages_pending": lambda h: pynvml.nvmlDeviceGetRetiredPagesPendingStatus(h),
    "channel_repair_pending": lambda h: pynvml.nvmlDeviceGetRepairStatus(h)[0],
    "tpc_repair_pending": lambda h: pynvml.nvmlDeviceGetRepairStatus(h)[1],
    "unrepairable_memory": lambda h: pynvml.nvmlDeviceGetUnrepairableMemoryFlag_v1(h),
    "fabric_state": lambda h: _fabric(h).state,
    "fabric_status": lambda h: _fabric(h).status,
    "fabric_health_mask": lambda h: _fabric(h).healthMask,
    "fabric_health": lambda h: _fabric(h).healthSummary,
    "recovery_action": lambda h: field(h, RECOVERY_ACTION),
    "nvlinks_up": lambda h: len(nvlinks_up(h)),
    "nvlink_replays": lambda h: _link_errors(h, _REPLAYS, 0),
    "nvlink_recoveries": lambda h: _link_errors(h, _RECOVERIES, 1),
    "nvlink_crc": lambda h: _link_errors(h, _CRC, 2),
    "nvlink_symbol_errors": lambda h: sum(field(h, _SYMBOL_ERRORS, link) for link in nvlinks_up(h)),
    "nvlink_error_rate": _worst_error_rate,
    "pcie_replays": lambda h: pynvml.nvmlDeviceGetPcieReplayCounter(h),
}


def _sram_status(handle: object) -> Any:
    status = pynvml.c_nvmlEccSramErrorStatus_v1_t()
    pynvml.nvmlDeviceGetSramEccErrorStatus(handle, pynvml.byref(status))
    return status


class HealthWatch:
    """Watches one GPU's counters from now on. NVML keeps the Xid events until they are asked for."""

    def __init__(self, gpu: Gpu) -> None:
        self.sensors = Sensors(gpu.pci_bus_id)
        self.events = None
        self.began = time.monotonic()
        if self.sensors.handle is not None:
            with suppress(*UNANSWERED):
                events = pynvml.nvmlEventSetCreate()
                pynvml.nvmlDeviceRegisterEvents(
                    self.sensors.handle, pynvml.nvmlEventTypeXidCriticalError, events
                )
                self.events = events
        self.health = Health(self._readings())

    def _readings(self) -> dict[str, int]:
        return {name: int(value) for name, value in self.sensors.read(_READINGS).items()}

    def _xids(self) -> tuple[int, ...] | None:
        """The Xid errors so far; None if they could not be watched."""
        if self.events is None:
            return None
        xids: list[int] = []
        try:
            while len(xids) < MOST_XIDS:
                xids.append(int(pynvml.nvmlEventSetWait_v2(self.events, 10).eventData))
        except pynvml.NVMLError as error:
            if error.value != pynvml.NVML_ERROR_TIMEOUT and not xids:
                return None
        return tuple(dict.fromkeys(xids))

    def end(self) -> Health:
        """Read the counters again, and give both readings."""
        seconds = round(time.monotonic() - self.began, 1)
        return replace(self.health, after=self._readings(), xids=self._xids(), seconds=seconds)
