"""The cross-checks with reference tools: their arithmetic, and what they make of the tools' output."""

import sys
from dataclasses import replace

import pytest

from tools.peers import cpu, programs
from tools.peers.__main__ import measure_row
from tools.peers.pairing import CrossCheck, ToolMissing, ValuePairs, take_pairs
from warpmeter.hardware.cpu import describe_cpu

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the reference tools are Linux programs")


def test_sides_take_turns_to_go_first():
    ticks = iter(range(8))
    assert take_pairs(ticks.__next__, ticks.__next__, 4) == [(1, 0), (2, 3), (5, 4), (6, 7)]


@pytest.mark.parametrize(
    ("ours", "verdict"),
    [([101] * 6, "holds"), ([97] * 5 + [101], "within noise"), ([97] * 6, "misses"), ([110] * 6, "misses")],
)
def test_a_row_misses_only_if_its_whole_interval_does(ours, verdict):
    pairs = ValuePairs("tool", "ns", [(value, 100) for value in ours])
    cells = measure_row(CrossCheck("row", lambda _: pairs, min_ratio=1, max_ratio=1.05), count=6)
    assert cells["95% interval"] == f"{min(ours) / 100:.3f} to {max(ours) / 100:.3f}"
    assert (cells["target"], cells["verdict"]) == ("1.00 to 1.05", verdict)


def test_a_missing_tool_is_named_with_its_package(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    programs.likwid_kernels.cache_clear()
    check = next(check for check in cpu.cross_checks() if check.name.endswith("likwid"))
    verdict = measure_row(check, count=6)["verdict"]
    assert verdict == "not measured: likwid-bench is not installed: apt install likwid"


def test_likwids_candidates_are_those_that_the_cpu_can_run(monkeypatch):
    listed = ["stream", "stream_sse", "stream_avx", "stream_avx_fma", "stream_avx512", "stream_sp_avx"]
    monkeypatch.setattr(programs, "likwid_kernels", lambda: listed)
    here = replace(describe_cpu(), arch="x86_64", widths=("scalar", "sse", "avx2"), features=("fma",))
    assert cpu.likwid_candidates(here, "stream") == ["stream_sse", "stream_avx_fma"]
    assert cpu.likwid_candidates(replace(here, features=()), "stream") == ["stream_sse", "stream_avx"]


def test_a_suspended_likwids_rate_is_put_on_the_true_timer(monkeypatch, tmp_path):
    fake = tmp_path / "likwid-bench"
    fake.write_text("#!/bin/sh\nprintf 'Cycle Clock:\\t1000\\nMFlops/s:\\t0.00\\nMByte/s:\\t5000.0\\n'\n")
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(programs, "_true_tick_hz", lambda: 3000)
    monkeypatch.setattr(programs, "_LIKWID_ASLEEP_S", 0.3)
    with programs.likwid(["load"], 16000, 1, 1) as rates:
        assert list(rates) == [15]


def test_perfs_cycles():
    assert programs.perf_mhz("700000000,,cycles:u,200000000,100.00,,\n") == 3500
    with pytest.raises(ToolMissing, match="PMU"):
        programs.perf_mhz("<not supported>,,cycles,0,100.00,,\n")
