"""Which datasheet a name means: as drivers report it, and as people type it."""

import pytest

from tests.support.cards import card
from warpmeter.reports.specs.catalog import all_datasheets, datasheets_named, is_laptop
from warpmeter.reports.specs.lookup import cards_meant
from warpmeter.reports.specs.matching import find_datasheet


@pytest.mark.parametrize(
    "name",
    [
        "NVIDIA GeForce RTX 4090 Laptop GPU",
        "NVIDIA RTX PRO 5000 Blackwell Generation Laptop GPU",
        "GeForce RTX 2080 with Max-Q Design",
        "rtx 3080 max-q",
        "RTX 3060 Mobile",
        "NVIDIA GeForce MX450",
        "NVIDIA GeForce MX570 A",
        "GeForce GTX 960M",
        "NVIDIA GeForce RTX 2050",
        "NVIDIA GeForce GTX 1650 Ti",
        "NVIDIA GeForce RTX 2070 Super",
        "Quadro RTX 3000",
        "Quadro T1000",
        "NVIDIA T500",
    ],
)
def test_a_laptops_gpu_is_known_by_its_name(name):
    assert is_laptop(name)


def test_no_card_with_a_datasheet_is_taken_for_a_laptops():
    names = [datasheet.name for datasheet in all_datasheets()]
    names += ["NVIDIA A10M", "NVIDIA T1000", "RTX 2070 Super", "rtx pro 6000 max-q", "GRID M60-8Q"]
    assert list(filter(is_laptop, names)) == []


# The names in the README of NVIDIA/open-gpu-kernel-modules 595.71.05, but for laptops' and embedded GPUs.
DRIVERS_NAMES = """
TITAN RTX, Quadro RTX 4000, Quadro RTX 5000, Quadro RTX 6000, Quadro RTX 8000, T400, T400 4GB, T400E, T600,
T1000, T1000 8GB, DGX Display, Matrox D-Series D2450, Matrox D-Series D2480, GTX 1630, GTX 1650,
GTX 1650 SUPER, GTX 1660, GTX 1660 SUPER, GTX 1660 Ti, RTX 2060, RTX 2060 SUPER, RTX 2070, RTX 2070 SUPER,
RTX 2080, RTX 2080 SUPER, RTX 2080 Ti, CMP 30HX, CMP 50HX, CMP 70HX, CMP 90HX, A100-SXM4-40GB,
A100-SXM4-80GB, A100-SXM-64GB, A100-PCIE-40GB, A100 80GB PCIe, A100-PG509-200, PG509-210, PG506-232, A30,
A800-SXM4-40GB, A800-SXM4-80GB, A800 80GB PCIe, A800 80GB PCIe LC, A800 40GB Active, AX800, A2, A10, A10G,
A10M, A16, A40, RTX A400, RTX A1000, RTX A2000, RTX A2000 12GB, RTX A4000, RTX A4000H, RTX A4500, RTX A5000,
RTX A5500, RTX A6000, RTX 3050, RTX 3050 OEM, RTX 3060, RTX 3060 Ti, RTX 3070, RTX 3070 Ti, RTX 3080,
RTX 3080 Ti, RTX 3090, RTX 3090 Ti, H20, H20-3e, H20 NVL16, H100, H100 80GB HBM3, H100 PCIe, H100 NVL, H200,
H200 NVL, H800, H800 PCIe, H800 NVL, GH200 120GB, GH200 480GB, GH200 144G HBM3e, L2, L4, L20, L40, L40S,
RTX 2000 Ada Generation, RTX 2000E Ada Generation, RTX 4000 Ada Generation, RTX 4000 SFF Ada Generation,
RTX 4500 Ada Generation, RTX 5000 Ada Generation, RTX 5880 Ada Generation, RTX 6000 Ada Generation, RTX 4060,
RTX 4060 Ti, RTX 4070, RTX 4070 SUPER, RTX 4070 Ti, RTX 4070 Ti SUPER, RTX 4080, RTX 4080 SUPER, RTX 4090,
RTX 4090 D, B200, GB200, B300 SXM6 AC, GB300, GB10, DRIVE P2021, RTX 5050, RTX 5060, RTX 5060 Ti, RTX 5070,
RTX 5070 Ti, RTX 5080, RTX 5090, RTX 5090 D, RTX 5090 D v2, RTX 6000D, RTX PRO 2000 Blackwell,
RTX PRO 4000 Blackwell, RTX PRO 4000 Blackwell SFF Edition, RTX PRO 4500 Blackwell,
RTX PRO 4500 Blackwell Server Edition, RTX PRO 5000 Blackwell, RTX PRO 5000 72GB Blackwell,
RTX PRO 6000 Blackwell Workstation Edition, RTX PRO 6000 Blackwell Max-Q Workstation Edition,
RTX PRO 6000 Blackwell Server Edition
"""


def test_the_drivers_names_have_a_datasheet_unless_no_figures_were_found():
    names = [name.strip() for name in DRIVERS_NAMES.split(",")]
    assert {name for name in names if not datasheets_named(name)} == {
        *("CMP 30HX", "CMP 50HX", "CMP 70HX", "CMP 90HX"),  # their arithmetic is throttled
        *("DGX Display", "Matrox D-Series D2450", "Matrox D-Series D2480", "DRIVE P2021"),
        *("A100-SXM-64GB", "A100-PG509-200", "PG509-210", "PG506-232", "H100"),  # built for one customer
        *("AX800", "H20 NVL16", "T400E", "RTX 2000E Ada Generation"),
    }


# The driver's name, attributes and memory in GiB; then the datasheet's GB and GB/s.
@pytest.mark.parametrize(
    ("device", "gib", "wanted"),
    [
        (("NVIDIA GeForce RTX 4060 Ti", "8.9", 34, 2535, 9001, 128), 7.6, (8, 288)),
        (("NVIDIA GeForce RTX 4060 Ti", "8.9", 34, 2595, 9001, 128), 15.6, (16, 288)),
        (("NVIDIA GeForce RTX 3060 Ti", "8.6", 38, 1665, 7001, 256), 7.8, (8, 448)),
        (("NVIDIA GeForce RTX 3060 Ti", "8.6", 38, 1665, 9501, 256), 7.8, (8, 608.3)),
        (("NVIDIA GeForce RTX 3080", "8.6", 70, 1710, 9501, 384), 11.7, (12, 912.4)),
        (("NVIDIA GeForce RTX 4090", "8.9", 128, 2520, 10501, 384), 47.4, (24, 1008)),  # a modified board
        (("Quadro RTX 8000", "7.5", 72, 1620, 6501, 384), 44.5, (48, 624)),
        (("GeForce GTX 1650", "7.5", 14, 1590, 6001, 128), 3.8, (4, 192)),
        (("GeForce GTX 1650", "7.5", 14, 1560, 4001, 128), 3.8, None),  # in a laptop
        (("NVIDIA GeForce RTX 2060", "7.5", 30, 1200, 7001, 192), 5.8, None),  # in a laptop
        (("NVIDIA GB200", "10.0", 152, 2062, 3996, 7936), 184.3, (186, 8000)),
        (("NVIDIA B300 SXM6 AC", "10.3", 148, 2032, 3996, 7680), 267.7, (270, 7700)),
    ],
)
def test_a_devices_attributes_pick_among_the_cards_of_its_name(device, gib, wanted):
    datasheet = find_datasheet(vars(card(*device, memory_bytes=int(gib * 2**30))))
    found = (datasheet.memory_gb, datasheet.memory_gbps) if datasheet else None
    assert found == wanted


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("4070", "GeForce RTX 4070"),
        ("rtx4070ti", "GeForce RTX 4070 Ti"),
        ("4070 Ti Super", "GeForce RTX 4070 Ti SUPER"),
        ("5090D", "GeForce RTX 5090 D"),
        ("3050", "GeForce RTX 3050"),
        ("B200", "B200"),
        ("GB200 NVL72", "GB200"),
        ("B300", "B300 SXM6 AC"),
        ("GH200", "GH200 480GB"),
        ("GH200 144GB", "GH200 144G HBM3e"),
        ("H20 SXM", "H20"),
        ("H20 141GB", "H20-3e"),
        ("H800", "H800"),
        ("H800 SXM", "H800"),
        ("RTX 4000 Ada", "RTX 4000 Ada Generation"),
        ("RTX 6000 Ada", "RTX 6000 Ada Generation"),
        ("RTX PRO 4000", "RTX PRO 4000 Blackwell"),
        ("RTX PRO 6000 Workstation", "RTX PRO 6000 Blackwell Workstation Edition"),
    ],
)
def test_a_models_usual_name_means_no_other_model(text, name):
    assert {datasheet.name for datasheet in cards_meant(text)} == {f"NVIDIA {name}"}


@pytest.mark.parametrize("text", ["RTX 4060 Ti 16GB", "3060 12 GB", "RTX 3060 Ti GDDR6X"])
def test_a_variant_means_one_of_the_cards_of_its_name(text):
    assert len(cards_meant(text)) == 1
