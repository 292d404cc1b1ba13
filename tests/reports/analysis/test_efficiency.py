"""Results beside their datasheets and theoretical peaks."""

import math
from dataclasses import replace

import pytest

from tests.support.cards import H100, card, declared, row, run_of
from warpmeter.hardware.devices import UserDatasheet
from warpmeter.record import Bound
from warpmeter.reports.analysis import analyse
from warpmeter.reports.analysis.dataframe import tidy

GEN5 = {"pcie_generation": 5, "pcie_width": 16}


def compared(gpu, result, **more):
    """The result's row of `results.csv`, in a run of this GPU."""
    return tidy(analyse(run_of([gpu], [result], **more))).iloc[0]


@pytest.mark.parametrize(
    ("result", "datasheet", "peak", "datasheet_clock_mhz"),
    [
        (row("fma/peak", 59000, 1782, dtype="fp32"), 66900, 60217.3, 1980),
        (row("fma/peak", 30000, 1980, dtype="fp64"), 33500, 33454.1, 1980),
        (row("tensor/cublas", 700e3, 1600, dtype="fp16"), 989400, 865075.2, 1830),
        (row("tensor/mma", 300e3, 1980, dtype="tf32"), 494700, 535265.3, 1830),
        (row("tensor/mma", 1300e3, 1980, "GOP/s", dtype="int8"), 1978800, 2141061.1, 1830),
        (row("bandwidth/dram", 3100, 1980, "GB/s", op="read"), 3350, 3352.3, 2619),
        (row("bandwidth/dram", 1900, 1980, "GB/s", sensors={"memory_clock_mhz": 1593}), 3350, 2039.0, 2619),
        (row("bandwidth/dram", 3100, 1980, "GB/s", sensors={"memory_clock_mhz": 405}), 3350, 3352.3, 2619),
        (row("divergence/paths", 2000, 1980, paths=32), 66900, 66908.2, 1980),
        (row("sustain/load", 60000, 1800, kernel="fp32"), 66900, 60825.6, 1980),
    ],
)
def test_the_gap_is_split_into_its_factors(result, datasheet, peak, datasheet_clock_mhz):
    found = compared(H100, result)
    assert (found.sheet, found.limit) == pytest.approx((datasheet, peak), abs=0.06)
    assert found.sheet_clock_mhz == datasheet_clock_mhz
    assert (found.sm_factor, found.clock_factor) == pytest.approx((1, peak / datasheet), rel=0.002)
    assert (found.efficiency, found.share_of_limit) == pytest.approx([result.value / peak] * 2, rel=0.002)
    assert not found.invalid


def test_a_users_datasheet_with_more_sms_shows_as_a_factor():
    mine = (UserDatasheet(name="H100 80GB HBM3", sms=144, fp32_tflops=72.99),)
    found = compared(H100, row("fma/peak", 0.98 * 66908 * 0.9, 1782, dtype="fp32"), sheets=mine)
    factors = (found.sm_factor, found.clock_factor, found.efficiency)
    assert factors == pytest.approx((132 / 144, 0.9, 0.98), rel=1e-3)
    assert found.provenance == "yours"


@pytest.mark.parametrize(
    ("result", "invalid"),
    [
        (row("fma/peak", 72000, 2150, dtype="fp32"), False),  # over the datasheet, by boost
        (row("fma/peak", 66908 * 1.019, 1980, dtype="fp32"), False),
        (row("fma/peak", 66908 * 1.021, 1980, dtype="fp32"), True),
        (row("fma/peak", 80000, dtype="fp32"), False),  # the driver's clock is no ceiling
        (row("fma/peak", 150000, dtype="fp32"), True),
        (row("bandwidth/dram", 3500, 1980, "GB/s"), True),
        (row("bandwidth/cache", 9000, 1980, "GB/s"), False),
        (row("transfer/copy", 55, 1980, "GB/s", sensors=GEN5), False),
        (row("transfer/copy", 70, 1980, "GB/s", sensors=GEN5), True),
        (row("bench_gemm.py/gemm", 600e3), False),
        (row("bench_gemm.py/hot", 9000, unit="GB/s"), False),
        (replace(row("fma/peak", 1, device="cpu"), samples_s=(0.0,)), True),
        (replace(row("launch/gap", 1, unit="ns"), samples_s=(0.0,)), True),
        (replace(row("launch/gap", 1, unit="ns"), samples_s=(math.nan,)), True),
        (row("novel/product", 800e3, 1980), False),
        (row("transfer/peer", 370, unit="GB/s", sensors=GEN5), False),
        (replace(row("novel/copy", 370, unit="GB/s"), bound=Bound("peer_link", rate=450)), False),
        (replace(row("novel/copy", 470, unit="GB/s"), bound=Bound("peer_link", rate=450)), True),
        (replace(row("novel/sine", 4100, 1980), bound=Bound("sfu", per_sm_cycle=16)), False),
        (replace(row("novel/sine", 4300, 1980), bound=Bound("sfu", per_sm_cycle=16)), True),
    ],
)
def test_only_the_impossible_is_invalid(result, invalid):
    assert compared(H100, result).invalid == invalid


def test_a_users_rows_stand_against_fp32_and_dram():
    in_bytes = compared(H100, row("bench_saxpy.py/saxpy", 1676.16, unit="GB/s"))
    in_flop = compared(H100, row("bench_saxpy.py/saxpy", 6690.816))
    assert in_bytes.share_of_limit == pytest.approx(0.5)
    assert in_flop.share_of_limit == pytest.approx(0.1)


@pytest.mark.parametrize(("flop_per_byte", "peak"), [(0.125, 3352.32 / 8), (100, 66908.16)])
def test_a_users_kernel_stands_under_its_roofline(flop_per_byte, peak):
    kernel = declared(
        replace(row("bench_a.py/a", 0.8 * peak, 1980), evidence={"flop_per_byte": flop_per_byte})
    )
    assert compared(H100, kernel).share_of_limit == pytest.approx(0.8)


def test_a_card_with_no_datasheet_has_its_own_peak():
    gpu = card("NVIDIA GeForce RTX 4060 Laptop GPU", "8.9", 34, 2535, 9001, 128)
    found = compared(gpu, row("tensor/mma", 46000, 2700, dtype="fp16"))
    assert found.limit == pytest.approx(34 * 512 * 2.7)  # a GeForce's half rate
    assert found[["sheet", "sm_factor", "clock_factor", "efficiency"]].isna().all()


@pytest.mark.parametrize(
    ("gpu", "result"),
    [
        (card("NVIDIA Z1", "14.2", 99, 2000, 5000, 512), row("fma/peak", 9e6, 2000, dtype="fp32")),
        (card("NVIDIA Z1", "14.2", 99, 2000, 5000, 512), row("bandwidth/dram", 9000, unit="GB/s")),
        (card("Orin", "8.7", 16, 1300, 1300, 128), row("bandwidth/dram", 180, unit="GB/s")),
        (replace(H100, name="NVIDIA GH200 480GB"), row("transfer/copy", 400, unit="GB/s", sensors=GEN5)),
        (replace(H100, sms=0, clock_mhz=0), row("fma/peak", 100, dtype="fp32")),
        (H100, row("fma/peak", 100, 3000, device="cpu", dtype="fp32")),
    ],
)
def test_unknown_stays_unknown(gpu, result):
    found = compared(gpu, result)
    assert math.isnan(found.limit)
    assert not found.invalid


@pytest.mark.parametrize("name", ["limit", "burst", "power_w"])
def test_a_parameter_named_like_a_column_of_ours_gets_a_prefix(name):
    found = compared(H100, row("bench_a.py/a", 1, **{name: 7}))
    assert found[f"param_{name}"] == 7
    assert list(found.index).count(name) == 1
    assert found[name] != 7


def test_a_run_without_results_has_the_same_columns():
    assert list(tidy(analyse(run_of([], [])))) == list(compared(H100, row("fma/peak", 1)).index)
