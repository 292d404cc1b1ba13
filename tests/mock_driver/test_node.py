"""Whole nodes on the mock driver: the links between GPUs, their health, and their memory."""

import json
import re
from dataclasses import replace

import pytest
from pytest import approx

from tests.mock_driver.cards import GIB, LINKED, MIB, MIG, TINY
from tests.mock_driver.machine import MockMachine, needs_tools, once
from tests.mock_driver.mock import nccl
from warpmeter.reports.analysis import analyse

pytestmark = pytest.mark.slow


needs_tools()

SPEEDS = "--waive=fp32,fp64,dram,tensor,pcie"
NO_NCCL = ("cupy_backends.cuda.libs.nccl",)
STUCK = 3_000_000
FAULTY = {
    1: {"slow_to": {6: 0.8}},
    2: {"counts": {"pending": (0, 1), "PcieReplay": (1000, 1003)}, "unsupported": "Events|Vbios"},
    3: {"dead_nvlinks": 2},
    4: {"stuck_word": STUCK, "xids": (79,), "counts": {"NvLinkRecovery": (5, 6), "Ecc": (0, 1)}},
    7: {"peer_access": False},
}
EIGHT = [replace(LINKED, **FAULTY.get(index, {})) for index in range(8)]


def accept(machine, count, families="interconnect"):
    return machine.run("--quick", f"--only={families}", f"--expect={count}x Tiny Hopper", SPEEDS)


def checks(outcome):
    return {(check.device, check.name): check for check in analyse(outcome.run).verdict.checks}


def failures(outcome):
    """The cause of each check that fails, by device and name."""
    return {key: check.cause for key, check in checks(outcome).items() if check.fails}


@pytest.fixture
def eight(tmp_path_factory):
    return once(tmp_path_factory, "eight", lambda folder: accept(MockMachine(folder, *EIGHT), 8)).ends_with(1)


def test_every_pair_is_measured_both_ways_with_its_kind_of_link(eight):
    copies = [result for result in eight.run.results if result.bound.name == "peer_link"]
    assert len({result.id for result in copies}) == 8 * 7 + 8 * 7 // 2
    for result in copies:
        a, b = map(int, re.findall(r"\d", result.params["pair"]))
        slowest = EIGHT[a].peer_gbps(EIGHT[b], access=7 not in (a, b))
        if (a, b) == (1, 6):
            slowest *= 0.8
        assert result.value == approx(result.params["ways"] * slowest, 0.05), result.id
        assert (result.device, result.evidence["link"]) == (f"gpu{a}", "host" if 7 in (a, b) else "nvlink")
        assert result.evidence["nvlinks"] == (10 if 3 in (a, b) else 12)
    assert "| one way | gpu0 |  | 254 NV12 |" in eight.report
    assert (eight.folder / "run/plots/peers-2.png").exists()


def test_host_copies_at_once_are_summed(eight):
    rates = eight.table.groupby("name")["value"].apply(list)
    assert rates["host"] == approx([2 * LINKED.link_gbps] * 8, 0.02)
    assert rates["host_all"] == approx([8 * LINKED.link_gbps] * 2, 0.02)


def test_the_all_reduce_counts_what_each_link_of_the_ring_carries(eight):
    rates = eight.table.query("name == 'all_reduce'").set_index("bytes")["value"]
    ring_gbps = nccl.EFFICIENCY * EIGHT[0].peer_gbps(EIGHT[7], access=False)
    carried_bytes = 16 * MIB * 2 * 7 / 8
    assert rates[16 * MIB] == approx(carried_bytes / (nccl.LATENCY_NS + carried_bytes / ring_gbps), 0.02)


def test_each_fault_is_laid_on_its_own_gpu(eight):
    assert failures(eight) == {
        ("gpu1", "interconnect"): "slow link",
        ("gpu2", "repairs"): "worn memory",
        ("gpu3", "nvlink"): "dead link",
        ("gpu4", "ecc"): "memory errors",
        ("gpu4", "link_errors"): "link errors",
        ("gpu4", "memory"): "memory errors",
        ("gpu4", "xid"): "GPU fault",
        ("gpu7", "interconnect"): "no peer access",
    }
    found = checks(eight)
    assert all(found[key].measured and found[key].expected for key in failures(eight))
    assert f"byte {4 * STUCK:,} of the test) holds 0x00000200, not 0x00000000" in found["gpu4", "memory"].text
    assert found["gpu2", "unread"].text.endswith("Xid events and the VBIOS.")
    assert ("gpu0", "unread") not in found
    assert "118 MiB of the free 128" in found["gpu0", "memory"].text


def test_the_fleets_page_names_the_gpus_by_serial_number(eight, tmp_path):
    arguments = eight.folder / "run", "--expect=8x Tiny Hopper", SPEEDS, "--out=fleet"
    MockMachine(tmp_path).python("-m", "warpmeter", "report", *arguments).ends_with(1)
    page = re.sub(r"(</?td[^>]*>)+", " | ", (tmp_path / "fleet/report.html").read_text())
    assert re.search(r"run \| gpu3 \| 1650000000003 \| nvlink \| dead link \| .*\b10\b.*\b12\b", page)
    assert "96.00.00.00.01" in page
    assert not json.loads((tmp_path / "fleet/verdict.json").read_text())["accepted"]


@pytest.mark.parametrize(
    ("card", "link"),
    [
        (LINKED, "nvlink"),
        (replace(LINKED, unsupported="NvLink"), "nvlink"),
        (replace(LINKED, nvlinks=0), "pcie"),
        (replace(LINKED, nvlinks=0, peer_access=False), "host"),
    ],
)
def test_a_healthy_node_is_accepted_whatever_joins_it_and_without_nccl(tmp_path, card, link):
    outcome = accept(MockMachine(tmp_path, card, card, missing=NO_NCCL), 2).ends_with(0)
    found = checks(outcome)
    assert {r.evidence["link"] for r in outcome.run.results if r.name == "peer"} == {link}
    assert {found[device, "interconnect"].status for device in ("gpu0", "gpu1")} == {"as expected"}
    assert found["", "allreduce"].text.startswith("Not checked: NCCL is not installed")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (1, ""),
        (2, "slow link"),
        ("wrong sum", "corrupt data"),
        ("no start", "not checked"),
        ("no fabric", "unmeasured"),
    ],
)
def test_the_all_reduce_is_verified_and_judged(tmp_path, fault, cause):
    roomy = replace(LINKED, memory_bytes=GIB)
    inherited = {"NCCL_COMM_ID": "elsewhere:1", "NCCL_P2P_DISABLE": "1"}
    machine = MockMachine(tmp_path, roomy, roomy, faults={"nccl": fault}, environment=inherited)
    outcome = machine.run("--only=interconnect", "--device=0,1", "-k", "all_reduce or bench_peer")
    outcome.ends_with(1 if fault in ("wrong sum", "no fabric") else 0)
    check = checks(outcome)["", "allreduce"]
    assert (check.cause, check.fails) == (cause, fault in (2, "wrong sum", "no fabric"))
    if fault == 1:
        rates = outcome.table.query("name == 'all_reduce'").set_index("bytes")["value"]
        assert rates[256 * MIB] == approx(nccl.EFFICIENCY * 12 * 22, 0.03)
        assert rates[4096] == approx(4096 / nccl.LATENCY_NS, 0.03)
        assert "4 KiB takes 20" in outcome.report


def test_a_copy_that_arrives_damaged_fails(tmp_path):
    outcome = accept(MockMachine(tmp_path, LINKED, replace(LINKED, damages_copies=True), missing=NO_NCCL), 2)
    assert list(failures(outcome.ends_with(1)).values()) == ["corrupt data"]
    assert set(outcome.table.query("name == 'peer'")["pair"]) == {"gpu0-gpu1"}


def test_one_hang_between_gpus_ends_the_other_pairs(tmp_path):
    cards = replace(LINKED, slow_to={1: 0}), LINKED, LINKED
    limit = {"WARPMETER_TIMEOUT": "4"}
    machine = MockMachine(tmp_path, *cards, environment=limit)
    outcome = machine.run("--only=interconnect", "--device=0,1,2", "-k", "bench_peer").ends_with(1)
    first, *others = outcome.reasons("failed").values()
    assert first.startswith("hung")
    assert len(others) == 5
    assert all(r.startswith("not tried") for r in others)


def test_with_one_gpu_the_rows_that_need_two_are_skipped(tmp_path):
    outcome = accept(MockMachine(tmp_path, replace(LINKED, display=True)), 1).ends_with(0)
    assert set(outcome.table["name"]) == {"host", "patterns"}
    skipped = outcome.reasons("skipped")
    assert len(skipped) == 10
    assert all("needs two" in reason for reason in skipped.values())
    assert "62 MiB of the free 12" in checks(outcome)["gpu0", "memory"].text


def test_a_bug_in_the_search_for_wrong_words_rejects_no_gpu(tmp_path):
    outcome = accept(MockMachine(tmp_path, LINKED, faults={"find_wrong": "illegal address"}), 1).ends_with(0)
    assert checks(outcome)["gpu0", "memory"].cause == "not checked"
    assert "Not checked: memory" in outcome.report


def test_gpus_and_slices_are_chosen_by_uuid(tmp_path):
    slices = [replace(MIG, link_gbps=gbps) for gbps in (20, 22)]
    machine = MockMachine(tmp_path, TINY, replace(TINY, link_gbps=50), *slices)
    ours = "ab000000-0000-0000-0000-00000000000"  # a UUID, less its last digit
    copies = "--quick", "--only=transfer"
    assert f"give one of GPU-{ours}0" in machine.run(*copies, "--device=GPU-ab00").ends_with(2).output
    assert "names no GPU" in machine.run(*copies, f"--device=MIG-{ours}9").ends_with(2).output
    outcome = machine.run(*copies, f"--device=GPU-{ours.upper()}1", f"--device=MIG-{ours}3").ends_with(0)
    assert [gpu.uuid for gpu in outcome.run.gpus] == [f"GPU-{ours}1", f"MIG-{ours}3"]
    assert list(outcome.table["value"]) == approx([50, 50, 22, 22], 0.01)
    assert not any(gpu.board.serial for gpu in outcome.run.gpus)
    fenced = MockMachine(tmp_path / "fenced", *slices, environment={"CUDA_VISIBLE_DEVICES": f"MIG-{ours}0"})
    assert "names no GPU" in fenced.run(*copies, f"--device=MIG-{ours}1").ends_with(2).output
