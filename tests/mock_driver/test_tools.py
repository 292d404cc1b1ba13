"""The GPU's rows of `nox -s peers`."""

import pytest
from pytest import approx

from tests.mock_driver.cards import H100
from tests.mock_driver.machine import MockMachine, needs_tools

pytestmark = pytest.mark.slow


needs_tools()


def test_the_gpus_rows_beside_reference_tools_recover_the_synthetic_speeds(tmp_path):
    machine = MockMachine(
        tmp_path,
        H100,
        environment={"CUPY_ACCELERATORS": ""},  # CUB would go through CUDA's runtime
        missing=("cuda.bench", "torch"),
        opaque=dict.fromkeys(["cupy_sum"], 1e-3),
    )
    output = machine.python("-m", "tools.peers", "GPU", "--pairs", "6").ends_with(1).output
    assert "not measured: nvbench is not installed" in output
    lines = [line.split(" | ") for line in output.splitlines()[2:] if "not measured" not in line]
    rows = {(name[2:], tool): (float(ours), float(theirs)) for name, tool, ours, theirs, *_ in lines}
    ours, theirs = rows.pop(("GPU time of one kernel, cupyx.profiler", "cupyx.profiler"))
    assert ours == approx(theirs, 0.002)
    assert ours > 1
    for dtype, lanes in (("fp32", 128), ("fp64", 64)):
        for frontend in ("cupy", "numba"):
            synthetic = 1e3 * H100.gflops(dtype) / H100.held_mhz, 2 * lanes * H100.sms
            assert rows.pop((f"GPU FMA {dtype}, {frontend}", "theoretical peak")) == approx(synthetic, 0.002)
    assert [tool for _, tool in rows] == [
        "cupy's sum",
        "cudaMemset",
        "cudaMemcpy",
    ]
    assert "install torch" in output
    assert [ours for ours, _ in rows.values()] == approx([H100.dram_gbps] * 3, 0.005)
    sum_gbps = 2**31 / 1e6  # a buffer of 2 GiB in the synthetic millisecond
    assert [theirs for _, theirs in rows.values()] == approx([sum_gbps, H100.dram_gbps, H100.dram_gbps], 0.01)
