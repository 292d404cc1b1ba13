"""A kernel that has not passed on hardware may go wrong in any way, and no healthy GPU is returned."""

from dataclasses import replace

import pytest

from tests.mock_driver.cards import H100, TINY
from tests.mock_driver.machine import MockMachine, needs_tools
from warpmeter.reports.analysis import analyse

pytestmark = pytest.mark.slow


needs_tools()

OTHER_CHECKS = "--waive=fp32,fp64,dram,pcie,divergence,launch,latency"
NO_CUBLAS = ("cupy_backends.cuda.libs.cublas",)


def tensor_checks(outcome):
    return [check for check in analyse(outcome.run).verdict.checks if check.name == "tensor"]


def accept(machine, count=1, *more):
    return machine.run("--only=tensor", f"--expect={count}x Tiny Hopper", OTHER_CHECKS, *more)


@pytest.mark.parametrize(
    ("fault", "said"),
    [("illegal address", "ILLEGAL_ADDRESS"), ("crash", "SIGSEGV"), (2, "fell short"), (0.25, "invalid")],
)
def test_an_experimental_kernels_fault_is_a_notice_and_the_verdict_falls_back(tmp_path, fault, said):
    outcome = accept(MockMachine(tmp_path, TINY, faults={"warpgroup": fault}), 1, "--quick").ends_with(0)
    (check,) = tensor_checks(outcome)
    assert check.status == "as expected"
    assert "by cublas" in check.text
    assert said in " ".join(outcome.output.split())


def test_after_one_hang_the_kernels_other_rows_are_skipped_on_that_gpu(tmp_path):
    # This run compiles, which must not count towards the time limit.
    MockMachine(tmp_path / "warm", TINY).run("--only=tensor", "--device=0").ends_with(0)
    limit = {"WARPMETER_TIMEOUT": "8"}
    machine = MockMachine(tmp_path, TINY, replace(TINY), faults={"warpgroup": "hang"}, environment=limit)
    outcome = machine.run("--only=tensor", "--device=0,1").ends_with(0)
    assert list(outcome.reasons("failed")) == [f"gpu{index}/tensor/wgmma/cupy/dtype=fp16" for index in (0, 1)]
    assert len(outcome.logged("fault")) == 2
    assert sum("wgmma hung" in reason for reason in outcome.reasons("skipped").values()) == 5 + 5
    assert {"gpu0/tensor/cublas/cupy/dtype=fp8", "gpu1/tensor/mma/cupy/dtype=fp64"} <= set(
        outcome.table.index
    )
    assert [check.status for check in tensor_checks(outcome)] == ["as expected"] * 2


@pytest.mark.parametrize(
    ("faults", "status", "by"),
    [
        ({}, 0, "wgmma"),
        ({"warpgroup": "crash"}, 0, "cublas"),  # in fp8, which cuBLASLt measures
        ({"products": 1.4}, 1, "mma"),  # a GPU that is slow in both is not excused
    ],
)
def test_hopper_is_judged_without_cublas(tmp_path, faults, status, by):
    machine = MockMachine(tmp_path, H100, faults=faults, missing=NO_CUBLAS)
    outcome = machine.run("--quick", "--only=tensor", f"--expect={H100.name}", OTHER_CHECKS).ends_with(status)
    assert "cuBLAS is not installed" in outcome.reasons("skipped")["gpu0/tensor/cublas/cupy/dtype=fp16"]
    assert f" by {by}," in tensor_checks(outcome)[0].text


def test_a_proven_kernels_fault_still_fails_the_run(tmp_path):
    machine = MockMachine(tmp_path, TINY, faults={r"\.products<fp16": "crash"})
    assert "SIGSEGV" in machine.run("--quick", "--only=tensor", "--device=0").ends_with(1).output


def test_zeros_keep_the_clock_that_random_operands_lose(tmp_path):
    outcome = MockMachine(tmp_path, TINY).run("--only=tensor", "--device=0").ends_with(0)
    zeros, random = (
        outcome.table.loc[f"gpu0/tensor/{key}"]
        for key in ("zeros/cupy/dtype=fp16/kernel=wgmma", "wgmma/cupy/dtype=fp16")
    )
    assert zeros["value"] / random["value"] == pytest.approx(TINY.held_mhz / TINY.capped_mhz, 0.005)
    assert "On zeros, wgmma sustains" in outcome.page
    # NVML still names the power cap of the row before, while the clock is at its top.
    assert "throttled" in random["flags"]
    assert "throttled" not in zeros["flags"]
    assert outcome.table["burst"].notna().all()
    assert outcome.reasons("failed") == {}
    assert set(outcome.reasons("skipped")) == {f"gpu0/tensor/mma/cupy/dtype={t}" for t in ("fp8", "fp4")}
