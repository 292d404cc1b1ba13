"""NVML. It sees every card, whatever CUDA_VISIBLE_DEVICES says, and counts them the other way round."""

import ctypes
import re
from functools import cache

import pynvml

from tests.mock_driver.cards import POWER_CAP, Fabric
from tests.mock_driver.mock import Refusal, driver, plan, power, put, put_bytes
from tests.mock_driver.mock.driver import WORD, pci_address

UNINITIALIZED = 1
INVALID_ARGUMENT = 2
NOT_SUPPORTED = 3
LINK_ERRORS = {
    pynvml.NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY: "NvLinkReplay",
    pynvml.NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY: "NvLinkRecovery",
    pynvml.NVML_FI_DEV_NVLINK_ERROR_DL_CRC: "NvLinkCrc",
}
NVLINK_5_ERRORS = {  # a card has either these or those
    pynvml.NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS: "NvLinkRecovery",
    pynvml.NVML_FI_DEV_NVLINK_COUNT_EFFECTIVE_BER: "NvLinkEffectiveBer",
    pynvml.NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS: "NvLinkSymbolErrors",
    pynvml.NVML_FI_DEV_NVLINK_COUNT_SYMBOL_BER: "NvLinkSymbolBer",
}
FABRIC_STRUCTURES = {
    pynvml.nvmlGpuFabricInfo_v2: pynvml.c_nvmlGpuFabricInfo_v2_t,
    pynvml.nvmlGpuFabricInfo_v3: pynvml.c_nvmlGpuFabricInfo_v3_t,
}
GPU_SENSOR = 0
MEMORY_CLOCK = 2


class Nvml:
    def __init__(self):
        self.initialised = False
        self.events = []  # the Xids that wait in each event set

    def _card(self, handle, query):
        """The card behind a handle. Refuses a query that the card does not support."""
        card = plan().cards[-handle]
        if re.search(card.unsupported, query):
            raise Refusal(NOT_SUPPORTED)
        return card

    def nvmlInitWithFlags(self, flags: int):
        self.initialised = True

    def nvmlSystemGetDriverVersion(self, out, length: int):
        put_bytes(out, b"580.0.0\0")

    def nvmlDeviceGetHandleByPciBusId(self, address, out):
        if not self.initialised:
            raise Refusal(UNINITIALIZED, "nvmlInit has not been called")
        known = [pci_address(index) for index in range(len(plan().cards))]
        put(out, len(known) - known.index(ctypes.string_at(address).decode()), WORD)

    def nvmlDeviceGetEnforcedPowerLimit(self, handle, out):
        put(out, round(1000 * self._card(handle, "EnforcedPowerLimit").power_limit_w))

    def nvmlDeviceGetPowerManagementDefaultLimit(self, handle, out):
        card = self._card(handle, "PowerManagementDefaultLimit")
        put(out, round(1000 * (card.default_power_limit_w or card.power_limit_w)))

    def _count(self, handle, name, query=""):
        """A counter of `Card.counts`: its first value, and its second once a kernel has run."""
        before, after = self._card(handle, query or name).counts.get(name, (0, 0))
        has_run = plan().log.stat().st_size > 0
        return after if has_run else before

    def _link_is_up(self, handle, link):
        """Whether this NVLink is up."""
        card = self._card(handle, "NvLink")
        if link >= card.nvlinks:
            raise Refusal(INVALID_ARGUMENT if card.nvlinks else NOT_SUPPORTED)
        return link < card.nvlinks_up

    def _field(self, handle, number, scope):
        if number == pynvml.NVML_FI_DEV_POWER_INSTANT and not scope:
            card = self._card(handle, "PowerInstant")
            return round(1000 * power.of(card).watts(driver.instance().clocks.host_ns))
        if number == pynvml.NVML_FI_DEV_NVLINK_GET_STATE:
            return self._link_is_up(handle, scope)
        if number == pynvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION:
            return self._count(handle, "RecoveryAction")
        link_errors = NVLINK_5_ERRORS if plan().cards[-handle].arch >= 100 else LINK_ERRORS
        if number in link_errors:
            if self._link_is_up(handle, scope) and scope == 0:  # all errors are on the first link
                return self._count(handle, link_errors[number])
            return 0
        raise Refusal(NOT_SUPPORTED)

    def nvmlDeviceGetFieldValues(self, handle, count: int, address):
        """The call succeeds, and each field has a status of its own."""
        for field in (pynvml.c_nvmlFieldValue_t * count).from_address(address):
            try:
                field.value.uiVal = self._field(handle, field.fieldId, field.scopeId)
                field.valueType = pynvml.NVML_VALUE_TYPE_UNSIGNED_INT
                field.nvmlReturn = 0
            except Refusal as refusal:
                field.nvmlReturn = refusal.status

    def nvmlDeviceGetNvLinkState(self, handle, link: int, out):
        put(out, self._link_is_up(handle, link))

    def nvmlDeviceGetNvLinkErrorCounter(self):
        raise Refusal(NOT_SUPPORTED)  # from Hopper on, only the fields have them

    def nvmlDeviceGetNvLinkRemoteDeviceType(self, handle, link: int, out):
        put(out, pynvml.NVML_NVLINK_DEVICE_TYPE_SWITCH if self._link_is_up(handle, link) else 0)

    def nvmlDeviceGetRemappedRows(self, handle, corrected, uncorrected, pending, failed):
        if plan().cards[-handle].arch < 80:
            raise Refusal(NOT_SUPPORTED)
        for out, name in ((corrected, ""), (uncorrected, "rows"), (pending, "pending"), (failed, "failed")):
            put(out, self._count(handle, name, "EccRemappedRows"))

    def nvmlDeviceGetPcieReplayCounter(self, handle, out):
        put(out, self._count(handle, "PcieReplay"))

    def _retirement_count(self, handle, name):
        """A counter of retired pages. From Ampere on, cards remap rows instead."""
        if plan().cards[-handle].arch >= 80:
            raise Refusal(NOT_SUPPORTED)
        return self._count(handle, name, "EccRetiredPages")

    def nvmlDeviceGetRetiredPages(self, handle, cause: int, count, addresses):
        put(count, self._retirement_count(handle, ("pages_single_bit", "pages_double_bit")[cause]))

    def nvmlDeviceGetRetiredPagesPendingStatus(self, handle, out):
        put(out, self._retirement_count(handle, "pages_pending"))

    def nvmlDeviceGetSramEccErrorStatus(self, handle, out):
        status = pynvml.c_nvmlEccSramErrorStatus_v1_t.from_address(out)
        status.bThresholdExceeded = self._count(handle, "SramEccThreshold")

    def nvmlDeviceGetRepairStatus(self, handle, out):
        status = pynvml.c_nvmlRepairStatus_t.from_address(out)
        status.bChannelRepairPending = self._count(handle, "channel", "RepairStatus")
        status.bTpcRepairPending = self._count(handle, "tpc", "RepairStatus")

    def nvmlDeviceGetUnrepairableMemoryFlag(self, handle, out):
        status = pynvml.c_nvmlUnrepairableMemory_v1_t.from_address(out)
        status.unrepairableMemory = self._count(handle, "UnrepairableMemory")

    def _fill_fabric(self, handle, info, query):
        """Fill in as much as this structure has. A card without a fabric answers too, with the state 0."""
        fabric = self._card(handle, query).fabric or Fabric(state=0, health_summary=0)
        info.state = fabric.state
        info.status = fabric.status
        if hasattr(info, "healthMask"):
            info.healthMask = fabric.health_mask
        if hasattr(info, "healthSummary"):
            info.healthSummary = fabric.health_summary

    def nvmlDeviceGetGpuFabricInfo(self, handle, out):
        self._fill_fabric(handle, pynvml.c_nvmlGpuFabricInfo_t.from_address(out), "FabricInfo")

    def nvmlDeviceGetGpuFabricInfoV(self, handle, out):
        version = ctypes.c_uint.from_address(out).value
        self._fill_fabric(handle, FABRIC_STRUCTURES[version].from_address(out), f"FabricInfoV{version >> 24}")

    def nvmlDeviceGetDisplayActive(self, handle, out):
        put(out, self._card(handle, "DisplayActive").display)

    def nvmlDeviceGetVbiosVersion(self, handle, out, length: int):
        self._card(handle, "VbiosVersion")
        put_bytes(out, b"96.00.00.00.01\0")

    def nvmlDeviceGetSerial(self, handle, out, length: int):
        put_bytes(out, b"16500%04d%04d\0" % (self._card(handle, "Serial").serial, len(plan().cards) - handle))

    def nvmlEventSetCreate(self, out):
        self.events.append([])
        put(out, len(self.events), WORD)

    def nvmlDeviceRegisterEvents(self, handle, kinds, events):
        card = self._card(handle, "RegisterEvents")
        if kinds & pynvml.nvmlEventTypeXidCriticalError:
            self.events[events - 1] += card.xids

    def nvmlEventSetWait(self, events, out, timeout_ms: int):
        if not self.events[events - 1]:
            raise Refusal(pynvml.NVML_ERROR_TIMEOUT)
        pynvml.c_nvmlEventData_t.from_address(out).eventData = self.events[events - 1].pop(0)

    def nvmlDeviceGetPowerUsage(self, handle, out):
        card = self._card(handle, "PowerUsage")
        put(out, round(1000 * power.of(card).watts(driver.instance().clocks.host_ns)))

    def nvmlDeviceGetCurrPcieLinkGeneration(self, handle, out):
        put(out, self._card(handle, "PcieLinkGeneration").pcie[0])

    def nvmlDeviceGetCurrPcieLinkWidth(self, handle, out):
        put(out, self._card(handle, "PcieLinkWidth").pcie[1])

    def nvmlDeviceGetGpuMaxPcieLinkGeneration(self, handle, out):
        card = self._card(handle, "PcieLinkGeneration")
        put(out, card.gpu_generation if card.board_generation else card.pcie[0])

    def nvmlDeviceGetMaxPcieLinkGeneration(self, handle, out):
        card = self._card(handle, "PcieLinkGeneration")
        put(out, card.board_generation or card.pcie[0])

    def nvmlDeviceGetMaxPcieLinkWidth(self, handle, out):
        card = self._card(handle, "PcieLinkWidth")
        put(out, card.max_pcie_width or card.pcie[1])

    def nvmlDeviceGetMigMode(self, handle, current, pending):
        card = self._card(handle, "MigMode")
        for out in (current, pending):
            put(out, " MIG " in card.name)

    def nvmlDeviceGetTotalEccErrors(self, handle, kind: int, counter: int, out):
        if not plan().cards[-handle].ecc:
            raise Refusal(NOT_SUPPORTED)
        put(out, self._count(handle, {(1, 0): "Ecc", (1, 1): "EccEver"}[kind, counter]), WORD)

    def nvmlDeviceGetUtilizationRates(self, handle, out):
        put(out, self._card(handle, "UtilizationRates").busy_percent)

    def nvmlDeviceGetTemperature(self, handle, sensor: int, out):
        put(out, {GPU_SENSOR: self._card(handle, "Temperature").temperature_c}[sensor])

    def nvmlDeviceGetClockInfo(self, handle, clock: int, out):
        put(out, {MEMORY_CLOCK: self._card(handle, "ClockInfo").memory_clock_mhz}[clock])

    def nvmlDeviceGetCurrentClocksThrottleReasons(self, handle, out):
        card = self._card(handle, "ThrottleReasons")
        reasons = card.throttles
        if driver.instance().clocks.host_ns < power.of(card).capped_until_ns:
            reasons |= POWER_CAP
        put(out, reasons, WORD)


instance = cache(Nvml)
