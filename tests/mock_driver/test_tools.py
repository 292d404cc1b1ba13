"""The GPU's rows of `nox -s peers`."""

from pytest import approx

from tests.mock_driver.cards import H100
from tests.mock_driver.machine import MockMachine, needs_tools

needs_tools()


def test_the_gpus_peer_rows_recover_what_was_planted(tmp_path):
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
    rows = {(name[2:], peer): (float(ours), float(theirs)) for name, peer, ours, theirs, *_ in lines}
    ours, theirs = rows.pop(("GPU time of one kernel, cupyx.profiler", "cupyx.profiler"))
    assert ours == approx(theirs, 0.002) and ours > 1
    for dtype, lanes in (("fp32", 128), ("fp64", 64)):
        for frontend in ("cupy", "numba"):
            planted = 1e3 * H100.gflops(dtype) / H100.held_mhz, 2 * lanes * H100.sms
            assert rows.pop((f"GPU FMA {dtype}, {frontend}", "the limit")) == approx(planted, 0.002)
    assert [peer for _, peer in rows] == [
        "cupy's sum",
        "cudaMemset",
        "cudaMemcpy",
    ] and "install torch" in output
    assert [ours for ours, _ in rows.values()] == approx([H100.dram_gbps] * 3, 0.005)
    one = 2**31 / 1e6  # a buffer of 2 GiB in the synthetic millisecond
    assert [theirs for _, theirs in rows.values()] == approx([one, H100.dram_gbps, H100.dram_gbps], 0.01)
