"""Each row of the datasheets against its own arithmetic, and the models with reduced rates."""

from dataclasses import replace

import pytest

from warpmeter.reports.specs.catalog import all_datasheets, datasheets_named, find_architecture
from warpmeter.reports.specs.matching import find_datasheet
from warpmeter.reports.specs.peaks import gflops

# Gbit/s on each pin of the memory bus, from the slowest to the fastest memory of a generation.
PIN_GBPS = {
    "5.2": (7, 7), "6.0": (1.4, 1.45), "6.1": (10, 11), "7.0": (1.75, 2.2), "7.5": (8, 15.5),
    "8.0": (2.4, 3.2), "8.6": (12, 21), "8.7": (6.4, 6.4), "8.9": (12.5, 23), "9.0": (3.1, 6.4),
    "10.0": (8, 8), "10.3": (8, 8), "12.0": (18, 30), "12.1": (8.5, 8.5),
}  # fmt: skip
# Printed figures that their own SMs and clock do not give, as a share of what those give.
KNOWN_DEVIATIONS = {
    ("NVIDIA H20", "fp32"): 1.11,
    ("NVIDIA H20", "fp64"): 1.08,
    ("NVIDIA H800", "fp64"): 0.96,
    ("NVIDIA B300 SXM6 AC", "fp64"): 1.04,
}


def missing_columns(datasheet, architecture):
    needed = ["sms", "bus_bits", "boost_mhz", "fp32_tflops", "memory_gb", "memory_gbps", "source"]
    if architecture.rates.get("tensor_fp16"):
        needed.append("tensor_tflops")
    return {column for column in needed if not getattr(datasheet, column)}


def rate_agrees(datasheet, architecture, unit):
    """Whether the rate of this unit, if the row states one, is what its SMs and its clock give."""
    stated_tflops = getattr(datasheet, "tensor_tflops" if unit == "tensor_fp16" else f"{unit}_tflops")
    if not stated_tflops:
        return True
    peak_tflops = gflops(architecture.rates.get(unit, 0), datasheet.sms, datasheet.boost_mhz) / 1e3
    peak_tflops *= KNOWN_DEVIATIONS.get((datasheet.name, unit), 1)
    # From Hopper on, a data centre's tensor figures assume a clock below the boost clock.
    below_boost = architecture.memory == "hbm" and float(datasheet.cc) >= 9 and unit.startswith("tensor")
    least_share = 0.86 if below_boost else 0.97
    return least_share * peak_tflops <= stated_tflops <= 1.03 * peak_tflops


def memory_size_fits_bus(datasheet, architecture):
    """Whether chips that exist give this size on this bus.

    A GDDR chip has 32 pins and 1, 2 or 3 GB, and two may share them. An HBM stack has 1024 and 4 to 36 GB.
    """
    gb_for_32_pins = datasheet.memory_gb * 32 / datasheet.bus_bits
    if architecture.memory == "gddr":
        return gb_for_32_pins in (1, 2, 4, 3, 6)
    if architecture.memory == "hbm":
        return 4 <= gb_for_32_pins * 32 <= 36.5
    return True


def faults(datasheet):
    """The figures of a row that are missing, or that the rest of it contradicts."""
    architecture = find_architecture(datasheet.cc, datasheet.name)
    if missing := missing_columns(datasheet, architecture):
        return missing
    filled = {column for column, value in vars(datasheet).items() if value}
    found = datasheet.provenance.keys() - filled
    for unit in ("fp32", "fp64", "tensor_fp16", "tensor_fp8", "tensor_fp4", "tensor_fp64"):
        if not rate_agrees(datasheet, architecture, unit):
            found.add(unit)
    slowest, fastest = PIN_GBPS[datasheet.cc]
    if not 0.99 * slowest <= datasheet.memory_gbps * 8 / datasheet.bus_bits <= 1.01 * fastest:
        found.add("memory_gbps")
    if not memory_size_fits_bus(datasheet, architecture):
        found.add("memory_gb")
    return found


@pytest.mark.parametrize("datasheet", all_datasheets(), ids=lambda datasheet: datasheet.label)
def test_a_row_is_whole_agrees_with_itself_and_is_found(datasheet):
    assert faults(datasheet) == set()
    assert find_datasheet(vars(datasheet)) is datasheet


@pytest.mark.parametrize(
    ("name", "mistake", "caught"),
    [
        ("RTX 4070 Ti", {"sms": 56}, {"fp32", "tensor_fp16"}),
        ("RTX 4070 Ti", {"boost_mhz": 2310}, {"fp32", "tensor_fp16"}),
        ("RTX 4070 Ti", {"tensor_tflops": 160.4}, {"tensor_fp16"}),  # with fp16 sums
        ("RTX 4070 Ti", {"bus_bits": 128}, {"memory_gbps"}),
        ("RTX 4070 Ti", {"memory_gb": 16}, {"memory_gb"}),
        ("RTX 4070 Ti", {"source": "", "memory_gb": None}, {"source", "memory_gb"}),
        ("RTX 4070 Ti", {"provenance": {"fp64_tflops": "derived"}}, {"fp64_tflops"}),
        ("GTX 1660", {"tensor_tflops": 20}, {"tensor_fp16"}),
        ("H800", {"fp64_tflops": 33.5}, {"fp64"}),
        ("GB200", {"tensor_fp8_tflops": 10000}, {"tensor_fp8"}),  # sparse
        ("GB200", {"memory_gb": 372}, {"memory_gb"}),  # of two GPUs
        ("B300 SXM6 AC", {"memory_gbps": 8000}, {"memory_gbps"}),
    ],
)
def test_the_arithmetic_catches_a_wrong_row(name, mistake, caught):
    (datasheet,) = datasheets_named(name)
    assert faults(replace(datasheet, **mistake)) == caught


@pytest.mark.parametrize(
    ("cc", "name", "unit", "rate", "confirmed"),
    [
        ("7.5", "GeForce GTX 1660 Ti", "tensor_fp16", 0, False),
        ("7.5", "T1200 Laptop GPU", "tensor_fp16", 0, False),
        ("7.5", "Quadro T2000", "tensor_fp16", 0, False),
        ("7.5", "GeForce MX450", "tensor_fp16", 0, False),
        ("7.5", "MX550", "tensor_fp16", 0, False),
        ("7.5", "Tesla T4", "tensor_fp16", 512, True),
        ("7.5", "NVIDIA TITAN RTX", "tensor_fp16", 512, True),
        ("8.0", "NVIDIA A800-SXM4-80GB", "fp64", 32, True),
        ("8.6", "NVIDIA CMP 90HX", "fp32", 128, False),
        ("8.9", "NVIDIA L20", "tensor_fp16", 256, False),
        ("8.9", "NVIDIA L2", "tensor_fp16", 512, False),
        ("8.9", "NVIDIA RTX 4000 Ada Generation", "tensor_fp16", 512, True),
        ("9.0", "NVIDIA H800 PCIe", "tensor_fp64", 2, False),
        ("9.0", "NVIDIA H800", "tensor_fp16", 2048, True),
        ("9.0", "NVIDIA H20-3e", "tensor_fp16", 512, False),
        ("9.0", "NVIDIA H200", "fp64", 64, True),
        ("12.0", "NVIDIA GeForce RTX 5090 D v2", "tensor_fp4", 1451, False),
        ("12.0", "NVIDIA GeForce RTX 5090 D", "tensor_fp16", 256, True),
        ("12.0", "NVIDIA RTX 6000D", "tensor_fp16", 192, False),
        ("12.0", "NVIDIA RTX PRO 6000 Blackwell Server Edition", "tensor_fp16", 512, True),
    ],
)
def test_a_model_has_its_own_rates_and_a_doubtful_one_proves_no_fault(cc, name, unit, rate, confirmed):
    architecture = find_architecture(cc, name)
    assert (architecture.rates[unit], unit not in architecture.unconfirmed) == (rate, confirmed)
