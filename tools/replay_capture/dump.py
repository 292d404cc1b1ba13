"""The GPUs of an `nvidia-smi -q -x` dump, as cards of the mock driver.

Drivers have renamed several elements, so a reading may have more than one path. What a dump gives as N/A, or
not at all, the mock NVML does not answer.
"""

import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import pynvml

from tests.mock_driver.cards import H100, MIB, Card, Fabric
from warpmeter.errors import InputError, refuse_special_file
from warpmeter.reports.specs.catalog import Datasheet
from warpmeter.reports.specs.matching import find_datasheet

LINK = "pci/pci_gpu_link_info"
BUSY_STATES = ("P0", "P1", "P2")  # in the others, an idle card lowers its link's and its memory's speed
WORDS = {"Yes": 1, "No": 0, "Enabled": 1, "Disabled": 0}
# By the end of an element's name.
THROTTLES = {
    "applications_clocks_setting": pynvml.nvmlClocksThrottleReasonApplicationsClocksSetting,
    "sw_power_cap": pynvml.nvmlClocksThrottleReasonSwPowerCap,
    "hw_slowdown": pynvml.nvmlClocksThrottleReasonHwSlowdown,
    "sync_boost": pynvml.nvmlClocksThrottleReasonSyncBoost,
    "sw_thermal_slowdown": pynvml.nvmlClocksThrottleReasonSwThermalSlowdown,
    "hw_thermal_slowdown": pynvml.nvmlClocksThrottleReasonHwThermalSlowdown,
    "hw_power_brake_slowdown": pynvml.nvmlClocksThrottleReasonHwPowerBrakeSlowdown,
}
# By the mock's name for a counter: the query that gives it, and its elements, which are summed.
COUNTERS = {
    "Ecc": ("^Ecc$", "ecc_errors/volatile/", r"[sd]ram_uncorrectable.*|double_bit/total"),
    "EccEver": ("^EccEver$", "ecc_errors/aggregate/", r"[sd]ram_uncorrectable.*|double_bit/total"),
    "SramEccThreshold": ("SramEccThreshold", "ecc_errors/aggregate/", "sram_threshold_exceeded"),
    "rows": ("RemappedRows", "remapped_rows/", "remapped_row_unc"),
    "pending": ("RemappedRows", "remapped_rows/", "remapped_row_pending"),
    "failed": ("RemappedRows", "remapped_rows/", "remapped_row_failure"),
    "pages_single_bit": ("RetiredPages", "retired_pages/", "multiple_single_bit_retirement/retired_count"),
    "pages_double_bit": ("RetiredPages", "retired_pages/", "double_bit_retirement/retired_count"),
    "pages_pending": ("RetiredPages", "retired_pages/", "pending_retirement|pending_blacklist"),
    "channel": ("RepairStatus", "ecc_errors/", "channel_repair_pending"),
    "tpc": ("RepairStatus", "ecc_errors/", "tpc_repair_pending"),
    "UnrepairableMemory": ("UnrepairableMemory", "ecc_errors/", "unrepairable_memory"),
    "PcieReplay": ("PcieReplay", "pci/", "replay_counter"),
}
FABRIC_STATES = {"not started": 1, "in progress": 2, "completed": 3}
FABRIC_SUMMARIES = {"healthy": 1, "unhealthy": 2, "limited capacity": 3}
# Each field of the fabric's health: the word for a sound one, its lowest bit, and its value if so and if not.
FABRIC_HEALTH = {
    "bandwidth": ("full", 0, 2, 1),
    "route_recovery_in_progress": ("false", 2, 2, 1),
    "route_unhealthy": ("false", 4, 2, 1),
    "access_timeout_recovery": ("false", 6, 2, 1),
    "incorrect_configuration": ("none", 8, 1, 2),
    "partition_assigned": ("true", 12, 1, 2),
}
NO_ANSWER = re.compile(r"|N/A|.*(not supported|deprecated|insufficient permissions).*", re.IGNORECASE)


def _leaves(element: Element, prefix: str = "") -> dict[str, str]:
    """The text of each element that has an answer, by its path. Of several with one path, the first."""
    leaves: dict[str, str] = {}
    for child in element:
        text = (child.text or "").strip()
        if len(child):
            leaves = _leaves(child, f"{prefix}{child.tag}/") | leaves
        elif not NO_ANSWER.fullmatch(text):
            leaves.setdefault(f"{prefix}{child.tag}", text)
    return leaves


class Readings:
    """What a dump says of one GPU."""

    def __init__(self, gpu: Element) -> None:
        self.texts = _leaves(gpu)

    def text(self, path: str) -> str:
        return self.texts.get(path, "")

    def matching(self, pattern: str) -> list[str]:
        """The texts at the paths that match."""
        return [text for path, text in self.texts.items() if re.fullmatch(pattern, path)]

    def numbers(self, pattern: str) -> list[float]:
        """The numbers at the paths that match, as in "700.00 W" or "16x". Yes is 1, and No is 0."""
        numbers: list[float] = []
        for text in self.matching(pattern):
            if text in WORDS:
                numbers.append(WORDS[text])
            elif match := re.match(r"\d+(\.\d+)?", text):
                numbers.append(float(match[0]))
        return numbers

    def number(self, *paths: str) -> int:
        """The number at the first path that has one, or else 0."""
        return next((round(number) for path in paths for number in self.numbers(path)), 0)

    @property
    def is_busy(self) -> bool:
        return self.text("performance_state") in BUSY_STATES


def _fabric(gpu: Readings) -> Fabric | None:
    state = gpu.text("fabric/state").lower()
    if not state:
        return None
    mask = 0
    for name, (sound_word, shift, if_sound, if_not) in FABRIC_HEALTH.items():
        if word := gpu.text(f"fabric/health/{name}").lower():
            mask |= (if_sound if word == sound_word else if_not) << shift
    summary = gpu.text("fabric/health/summary").lower()
    has_succeeded = gpu.text("fabric/status") in ("", "Success")
    return Fabric(
        state=FABRIC_STATES.get(state, pynvml.NVML_GPU_FABRIC_STATE_NOT_STARTED),
        status=0 if has_succeeded else pynvml.NVML_ERROR_UNKNOWN,
        health_mask=mask,
        health_summary=FABRIC_SUMMARIES.get(summary, FABRIC_SUMMARIES["unhealthy"]) if summary else 0,
    )


def _throttles(gpu: Readings) -> int:
    bits = 0
    for name, bit in THROTTLES.items():
        for kind in ("event", "throttle"):
            if gpu.text(f"clocks_{kind}_reasons/clocks_{kind}_reason_{name}") == "Active":
                bits |= bit
    return bits


def _needs_recovery(gpu: Readings) -> bool:
    """Whether the driver asks for a reset or a reboot, in any of the places where nvidia-smi says so."""
    if gpu.text("gpu_recovery_action") not in ("", "None") or any(gpu.numbers("gpu_reset_status/.*")):
        return True
    return any(re.search("requires reset|GPU is lost", text) for text in gpu.texts.values())


def _with_counters(card: Card, gpu: Readings) -> Card:
    """The card with the dump's counters, which stay as they are during the run."""
    counts = {"RecoveryAction": int(_needs_recovery(gpu))}
    answered = set()
    garbled = set()
    for name, (query, folder, elements) in COUNTERS.items():
        if numbers := gpu.numbers(f"{folder}({elements})"):
            counts[name] = int(sum(numbers))
            answered.add(query)
        if len(numbers) < len(gpu.matching(f"{folder}({elements})")):  # as "Unknown Error"
            garbled.add(query)
    unanswered = ({query for query, _, _ in COUNTERS.values()} - answered) | garbled
    return replace(
        card,
        counts={name: (count, count) for name, count in counts.items()},
        unsupported="|".join([card.unsupported, *sorted(unanswered)]),
    )


def _with_link(card: Card, gpu: Readings) -> Card:
    """The card with its PCIe link, as that would be under load."""
    board_generation = gpu.number(f"{LINK}/pcie_gen/max_link_gen")
    generation = gpu.number(f"{LINK}/pcie_gen/current_link_gen") if gpu.is_busy else board_generation
    width = gpu.number(f"{LINK}/link_widths/current_link_width")
    if not generation or not width:
        return replace(card, unsupported=f"{card.unsupported}|PcieLink")
    return replace(
        card,
        pcie=(generation, width),
        max_pcie_width=gpu.number(f"{LINK}/link_widths/max_link_width"),
        board_generation=board_generation,
        gpu_generation=gpu.number(f"{LINK}/pcie_gen/max_device_link_gen") or board_generation,
    )


def _with_power(card: Card, gpu: Readings) -> Card:
    limit_w = gpu.number(
        "gpu_power_readings/current_power_limit",
        "power_readings/enforced_power_limit",
        "power_readings/power_limit",
    )
    default_w = gpu.number("(gpu_)?power_readings/default_power_limit")
    if not limit_w or not default_w:
        return replace(card, unsupported=f"{card.unsupported}|Power")
    return replace(card, power_limit_w=limit_w, default_power_limit_w=default_w)


def _with_clocks(card: Card, gpu: Readings, datasheet: Datasheet) -> Card:
    """The card with the clocks that it would hold under load."""
    boost_mhz = round(datasheet.boost_mhz or 0)
    top_mhz = gpu.number("max_clocks/sm_clock") or boost_mhz
    held_mhz = min(top_mhz, boost_mhz or top_mhz)
    if card.throttles & THROTTLES["applications_clocks_setting"]:
        held_mhz = gpu.number("applications_clocks/graphics_clock") or held_mhz
    memory_mhz = gpu.number("max_clocks/mem_clock")
    if gpu.text("performance_state") == "P0":
        memory_mhz = min(memory_mhz, gpu.number("clocks/mem_clock") or memory_mhz)
    return replace(
        card, clock_mhz=max(held_mhz, min(top_mhz, boost_mhz)), held_mhz=held_mhz, memory_clock_mhz=memory_mhz
    )


def _datasheet(gpu: Readings) -> Datasheet:
    """The card's datasheet, for what a dump lacks: its SMs, its bus and its compute capability."""
    name = gpu.text("product_name")
    size_bytes = gpu.number("fb_memory_usage/total") * MIB
    if not size_bytes:
        raise InputError(
            f"the dump does not give the memory of {name[:80]!r}; make it with `nvidia-smi -q -x`"
        )
    attributes = {
        "name": name,
        "memory_bytes": size_bytes,
        "memory_clock_mhz": gpu.number("max_clocks/mem_clock"),
    }
    datasheet = find_datasheet(attributes)
    if not datasheet or not datasheet.cc or not datasheet.sms:
        raise InputError(f"we have no datasheet for {name[:80]!r}, and a dump does not give a card's SMs")
    return datasheet


def _card(gpu: Readings, count: int) -> Card:
    """One of `count` GPUs. A dump has no NVLinks, so a module among others gets those of its datasheet."""
    datasheet = _datasheet(gpu)
    major, minor = map(int, str(datasheet.cc).split("."))
    card = replace(
        H100,
        name=gpu.text("product_name"),
        cc=(major, minor),
        sms=datasheet.sms,
        bus_bits=datasheet.bus_bits or 0,
        memory_bytes=(gpu.number("fb_memory_usage/total") - gpu.number("fb_memory_usage/reserved")) * MIB,
        used_bytes=gpu.number("fb_memory_usage/used") * MIB,
        ecc=bool(gpu.number("ecc_mode/current_ecc")),
        display=bool(gpu.number("display_active")),
        temperature_c=gpu.number("temperature/gpu_temp"),
        throttles=_throttles(gpu),
        fabric=_fabric(gpu),
        nvlinks=datasheet.nvlinks if count > 1 else 0,
    )
    if gpu.number("mig_mode/current_mig"):
        sms = gpu.number("mig_devices/.*/multiprocessor_count") or card.sms
        card = replace(card, name=f"{card.name} MIG instance", sms=sms)
    card = _with_clocks(card, gpu, datasheet)
    return _with_counters(_with_link(_with_power(card, gpu), gpu), gpu)


def read_cards(file: Path) -> list[Card]:
    """The dump's GPUs. Raises `InputError` for a file that is no dump."""
    refuse_special_file(file)
    try:
        root = ElementTree.fromstring(file.read_bytes())
    except ElementTree.ParseError as error:
        raise InputError(f"{file}: no XML ({error}); make it with `nvidia-smi -q -x`") from None
    if root.tag != "nvidia_smi_log":
        raise InputError(f"{file}: no output of `nvidia-smi -q -x`")
    gpus = [Readings(gpu) for gpu in root.findall("gpu")]
    return [_card(gpu, len(gpus)) for gpu in gpus]
