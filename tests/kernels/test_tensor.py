"""The tensor cores' types, and what reports make of their rows. Nothing here was measured."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from tests.support.gate_runs import PEAK, SUITE, Project, ours
from tests.support.stored_runs import ON_GPU
from tests.support.synthetic import make_run, numbers, settled, with_todays_tensors
from warpmeter.kernels.tensor.dtypes import TYPES
from warpmeter.reports.analysis import analyse
from warpmeter.reports.compare.runs import judge_result
from warpmeter.reports.specs.catalog import UNITS, read_table
from warpmeter.reports.views.families import questions

QUICK = make_run(quick=True, cpu=False, expect="H100 80GB HBM3")
NUMPY = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
    "int8": np.int8,
    "fp8": ml_dtypes.float8_e4m3fn,
    "fp4": ml_dtypes.float4_e2m1fn,
    "fp64": np.float64,
}


def decoded(dtype, words):
    """The numbers in these words, as ml_dtypes and NumPy read them."""
    if dtype == "fp4":  # of which NumPy keeps one in each byte
        words = np.stack([words.view(np.uint8) & 15, words.view(np.uint8) >> 4], axis=1).ravel()
    return words.view(NUMPY[dtype]).astype(float)


@pytest.mark.parametrize("dtype", TYPES)
def test_a_types_numbers_are_encoded_as_another_library_reads_them(dtype):
    kind = TYPES[dtype]
    values = [-4, -3, -1, 0, 1, 2, 3, 6]
    assert list(decoded(dtype, kind.words(values))) == values
    kept, forced = kind.random_bits(zeros=False)
    words = np.frombuffer(np.random.default_rng(0).bytes(8000), kind.words(values).dtype)
    operands = decoded(dtype, words & kept | forced)
    assert np.isfinite(operands).all() and len(set(operands)) >= 15 and 0.4 < (operands < 0).mean() < 0.6
    assert kind.random_bits(zeros=True) == (0, 0)


def test_every_type_has_a_peak_wherever_it_has_a_kernel():
    assert {f"tensor_{dtype}" for dtype in TYPES} == {unit for unit in UNITS if unit.startswith("tensor")}
    for row in read_table("architectures"):
        for dtype, kind in TYPES.items():
            if any(int(row["cc"].replace(".", "")) in archs for archs in kind.mma):
                assert row.get(f"tensor_{dtype}") != "0", (row["cc"], dtype)


def gone(row, status="failed"):
    return replace(row, status=status, reason="no luck", samples_s=(), clocks_mhz=())


def tensor_check(*changed):
    analysis = analyse(with_todays_tensors(QUICK, *changed))
    (check,) = (check for check in analysis.verdict.checks if check.name == "tensor")
    return check, [notice.kind for notice in analysis.notices]


WGMMA, CUBLAS, MMA = (settled(name, "fp16", 0.65, 1500) for name in ("wgmma", "cublas", "mma"))


@pytest.mark.parametrize(
    ("changed", "status", "by", "noticed"),
    [
        ([], "as expected", "wgmma", False),
        ([gone(WGMMA)], "as expected", "cublas", True),
        ([settled("wgmma", "fp16", 0.78, 1830)], "as expected", "cublas", True),  # the fastest, and yet short
        # What is wrong with the GPU shows in the proven kernels too.
        ([WGMMA, settled("cublas", "fp16", 0.4, 1390)], "low", "cublas", True),
        ([settled(name, "fp16", 0.95, 400) for name in ("wgmma", "cublas")], "low", "cublas", True),
        ([settled(name, "fp16", 0.95, 480) for name in ("wgmma", "cublas")], "low", "cublas", True),
        (
            [WGMMA, settled("cublas", "fp16", 0.5, 1700), settled("mma", "fp16", 0.33, 1830)],
            "low",
            "mma",
            True,
        ),
        ([WGMMA, gone(CUBLAS, "skipped"), settled("mma", "fp16", 0.5, 1830)], "low", "mma", True),
    ],
)
def test_the_verdict_goes_by_wgmma_unless_that_goes_wrong(changed, status, by, noticed):
    check, notices = tensor_check(*changed)
    assert (check.status, "experimental" in notices) == (status, noticed) and "failed" not in notices
    assert f" by {by}," in check.text


def test_a_gpu_with_no_kernel_to_go_by_is_not_accepted():
    check, _ = tensor_check(WGMMA, gone(CUBLAS, "skipped"), gone(MMA, "skipped"))
    assert check.is_unchecked and check.cause == "unmeasured"


def test_each_type_needs_a_kernel_that_passed():
    assert tensor_check(gone(WGMMA), gone(CUBLAS, "skipped"))[0].status == "as expected"  # by mma.sync
    assert tensor_check(gone(settled("wgmma", "fp8", 1, 1500)))[0].is_unchecked


@pytest.mark.parametrize(("sensors", "status"), [({}, "unknown"), ({"throttle": []}, "low")])
def test_a_fallen_clock_is_excused_only_where_nvml_is_silent(sensors, status):
    row = settled("mma", "fp16", 0.66, 1400)
    row = replace(row, evidence=row.evidence | {"sensors": sensors})
    assert tensor_check(gone(WGMMA), gone(CUBLAS, "skipped"), row)[0].status == status


def test_a_gpu_fails_if_its_wgmma_failed_and_ran_on_an_identical_one():
    run = with_todays_tensors(make_run(gpus=2, quick=True, cpu=False), settled("wgmma", "fp16", 0.99, 1830))
    second = [replace(r, device="gpu1") for r in run.results if r.family == "tensor" and r.device == "gpu0"]
    second = [gone(row) if row.experimental else row for row in second]
    checks = analyse(replace(run, results=(*run.results, *second))).verdict.checks
    assert {(check.device, check.name) for check in checks if check.fails} == {("gpu1", "tensor")}


def test_the_real_h100s_mma_sync_is_at_its_own_ceiling():
    analysis = analyse(replace(ON_GPU, results=tuple(r for r in ON_GPU.results if r.name != "cublas")))
    assert analysis.verdict.accepted
    for row in analysis.rows.where(name="mma"):
        assert row.of_ceiling.value == pytest.approx(0.997, abs=0.003)


def test_the_answer_and_its_plot_have_the_three_rates_and_the_cause():
    rows = analyse(with_todays_tensors(QUICK)).rows.where(family="tensor")
    section = questions("tensor")[0].answer(rows)
    assert {795, 989, 970, 1830, 1500} <= numbers(section.answer[0])
    assert "power limit" in section.answer[0]
    written = [text.get_text() for text in section.figures[0].axes[0].texts]
    assert written[:3] == ["989", "970", "795: clock -18%"]
    assert {1678, 1979} <= numbers(*written) and {1678, 1979, 450} <= numbers(*section.details)


def test_a_sustained_rate_is_not_compared_with_an_older_runs():
    old, new = (analyse(run).headlines["gpu0"]["tensor fp16"] for run in (ON_GPU, with_todays_tensors(QUICK)))
    finding = judge_result(new.result, old.result)
    assert (finding.change, finding.verdict) == (None, "defined differently")


@pytest.mark.parametrize("change", [{"status": "failed", "samples_s": ()}, {"samples_s": (1.0,) * 3}])
@pytest.mark.parametrize(("experimental", "status"), [("wgmma", 0), ("", 1)])
def test_an_experimental_kernel_does_not_fail_the_gate(tmp_path, monkeypatch, change, experimental, status):
    project, declared = Project(tmp_path, monkeypatch), {"experimental": experimental}
    project.add(ours(day, rows={PEAK: declared}) for day in range(8))
    assert project.check(ours(9, rows={PEAK: declared | change})).status == status
    assert project.check(ours(9, ids=SUITE[1:])).status == status
