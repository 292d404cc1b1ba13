"""Real machines' readings, through the mock NVML and the verdict.

The figures are those of five healthy machines' `nvidia-smi -q -x`, as NVIDIA/k8s-test-infra publishes them.
The V100's are its datasheet's.
"""

import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.mock_driver.machine import ROOT, needs_tools
from tools.replay_capture.dump import read_cards
from warpmeter.errors import InputError

needs_tools()

LINK = "pci/pci_gpu_link_info"
WIDTH = f"{LINK}/link_widths/current_link_width"
REMAPPING = {
    "remapped_rows/remapped_row_unc": "0",
    "remapped_rows/remapped_row_pending": "No",
    "remapped_rows/remapped_row_failure": "No",
    "ecc_errors/aggregate/sram_threshold_exceeded": "No",
}
ON_SWITCHES = REMAPPING | {
    "fabric/state": "Completed",
    "fabric/status": "Success",
    "fabric/health/summary": "N/A",
    "ecc_errors/channel_repair_pending": "No",
    "ecc_errors/tpc_repair_pending": "No",
}


def readings(name, total_mib, reserved_mib, sm_mhz, memory_mhz, power_w, generation):
    return {
        "product_name": name,
        "performance_state": "P0",
        "display_active": "Disabled",
        "gpu_recovery_action": "None",
        "fb_memory_usage/total": f"{total_mib} MiB",
        "fb_memory_usage/reserved": f"{reserved_mib} MiB",
        "fb_memory_usage/used": "0 MiB",
        "max_clocks/sm_clock": f"{sm_mhz} MHz",
        "max_clocks/mem_clock": f"{memory_mhz} MHz",
        "temperature/gpu_temp": "33 C",
        "gpu_power_readings/current_power_limit": f"{power_w}.00 W",
        "gpu_power_readings/default_power_limit": f"{power_w}.00 W",
        f"{LINK}/pcie_gen/max_link_gen": str(generation),
        f"{LINK}/pcie_gen/current_link_gen": str(generation),
        f"{LINK}/link_widths/max_link_width": "16x",
        WIDTH: "16x",
        "pci/replay_counter": "0",
        "clocks_event_reasons/clocks_event_reason_gpu_idle": "Active",
        "ecc_mode/current_ecc": "Enabled",
        "ecc_errors/volatile/dram_uncorrectable": "0",
        "ecc_errors/aggregate/dram_uncorrectable": "0",
        "fabric/state": "N/A",
    }


MACHINES = {
    "1x T4": readings("Tesla T4", 15360, 448, 1590, 5001, 70, 3)
    | {
        WIDTH: "8x",
        "remapped_rows": "N/A",
        "retired_pages/double_bit_retirement/retired_count": "0",
        "retired_pages/pending_retirement": "No",
    },
    "1x V100-SXM2-16GB": readings("Tesla V100-SXM2-16GB", 16384, 239, 1530, 877, 300, 3)
    | {"retired_pages/pending_retirement": "No"},
    "1x A100 SXM 40GB": readings("NVIDIA A100-SXM4-40GB", 40960, 518, 1410, 1215, 400, 4) | REMAPPING,
    "8x H100 SXM": readings("NVIDIA H100 80GB HBM3", 81559, 480, 1980, 2619, 700, 5)
    | ON_SWITCHES
    | {"pci/replay_counter": "150"},
    "8x B200": readings("NVIDIA B200", 183359, 728, 1965, 3996, 1000, 5)
    | ON_SWITCHES
    | {"fabric/health/summary": "Healthy", "fabric/health/access_timeout_recovery": "False"},
    "4x GB200": readings("NVIDIA GB200", 189471, 742, 2062, 3996, 1200, 5)
    | ON_SWITCHES
    | {f"{LINK}/pcie_gen/max_device_link_gen": "6", "fabric/health/bandwidth": "Full"},
}


def write_dump(file, order, changes=()):
    """Write the dump of a machine whose last GPU has these readings changed."""
    count = int(order.partition("x")[0])
    root = ElementTree.Element("nvidia_smi_log")
    for index in range(count):
        gpu = ElementTree.SubElement(root, "gpu")
        for path, text in (MACHINES[order] | dict(changes if index == count - 1 else ())).items():
            element = gpu
            for tag in path.split("/"):
                child = element.find(tag)
                element = ElementTree.SubElement(element, tag) if child is None else child
            element.text = text
    ElementTree.ElementTree(root).write(file)
    return file


def replay(file, order):
    command = [sys.executable, "-m", "tools.replay_capture", file, "--expect", order]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


@pytest.mark.slow
@pytest.mark.parametrize("order", MACHINES)
def test_a_healthy_machine_is_accepted_with_no_waiver(tmp_path, order):
    done = replay(write_dump(tmp_path / "dump.xml", order), order)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Every speed is synthetic" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("order", "path", "text", "status", "check"),
    [
        ("1x T4", "retired_pages/pending_retirement", "Yes", 1, "gpu0 repairs"),
        ("1x T4", "ecc_errors/volatile/sram_uncorrectable", "Unknown Error", 2, "gpu0 ecc"),
        ("1x T4", "ecc_mode/current_ecc", "Disabled", 2, "gpu0 ecc"),
        ("1x A100 SXM 40GB", WIDTH, "8x", 1, "gpu0 pcie"),
        (
            "1x A100 SXM 40GB",
            "clocks_event_reasons/clocks_event_reason_hw_slowdown",
            "Active",
            1,
            "gpu0 heat",
        ),
        ("1x A100 SXM 40GB", "fb_memory_usage/total", "32768 MiB", 1, "gpu0 capacity"),
        ("8x H100 SXM", "fabric/state", "In Progress", 1, "gpu7 fabric"),
        ("8x B200", "ecc_errors/channel_repair_pending", "Yes", 1, "gpu7 repairs"),
        ("4x GB200", "fabric/health/bandwidth", "Degraded", 1, "gpu3 fabric"),
        ("4x GB200", "gpu_recovery_action", "Reset", 1, "gpu3 xid"),
    ],
)
def test_one_faulty_field_is_enough(tmp_path, order, path, text, status, check):
    done = replay(write_dump(tmp_path / "dump.xml", order, {path: text}), order)
    assert done.returncode == status, done.stdout + done.stderr
    assert f"\n{check}, " in done.stdout


def test_an_idle_cards_link_is_taken_at_the_speed_that_it_has_under_load(tmp_path):
    idle = {
        "performance_state": "P8",
        f"{LINK}/pcie_gen/current_link_gen": "1",
        "clocks/mem_clock": "405 MHz",
    }
    (card,) = read_cards(write_dump(tmp_path / "dump.xml", "1x T4", idle))
    assert (card.pcie, card.memory_clock_mhz) == ((3, 8), 5001)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("==============NVSMI LOG==============", "no XML"),
        ("<html/>", "no output of"),
        (
            "<nvidia_smi_log><gpu><product_name>Z1</product_name></gpu></nvidia_smi_log>",
            "does not give the memory of 'Z1'",
        ),
    ],
)
def test_what_is_no_usable_dump_is_refused(tmp_path, content, said):
    (tmp_path / "dump.xml").write_text(content)
    with pytest.raises(InputError, match=said):
        read_cards(tmp_path / "dump.xml")
