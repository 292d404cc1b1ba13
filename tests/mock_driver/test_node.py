"""Whole nodes on the mock driver: the links between GPUs, their health, and their memory."""

import json
import re
import time
from contextlib import suppress
from dataclasses import replace

import psutil
import pytest
from pytest import approx

from tests.mock_driver.cards import B200, GIB, LINKED, MIB, MIG, TINY, Fabric
from tests.mock_driver.machine import MockMachine, needs_tools, once
from tests.mock_driver.mock import nccl
from warpmeter.reports.analysis import analyse

pytestmark = pytest.mark.slow


needs_tools()

SPEEDS = "--waive=fp32,fp64,dram,tensor,pcie,divergence,launch,latency"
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


def accept(machine, count, *more):
    return machine.run("--quick", "--only=interconnect", f"--expect={count}x Tiny Hopper", SPEEDS, *more)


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
    assert found["gpu2", "unread"].text.endswith("the VBIOS.")
    assert found["gpu2", "xid"].is_unchecked
    assert ("gpu0", "unread") not in found
    assert "118 MiB of the 128" in found["gpu0", "memory"].text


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
def test_a_healthy_node_lacks_only_the_all_reduce_whatever_joins_it_without_nccl(tmp_path, card, link):
    outcome = accept(MockMachine(tmp_path, card, card, missing=NO_NCCL), 2).ends_with(2)
    found = checks(outcome)
    assert [key for key, check in found.items() if check.is_unchecked] == [("", "allreduce")]
    assert {r.evidence["link"] for r in outcome.run.results if r.name == "peer"} == {link}
    assert {found[device, "interconnect"].status for device in ("gpu0", "gpu1")} == {"as expected"}
    assert found["", "allreduce"].text.startswith("Not checked: NCCL is not installed")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (1, ""),
        (2, "slow link"),
        ("wrong sum", "corrupt data"),
        ("no start", "unmeasured"),
        ("no shared memory", "unmeasured"),
        ("no fabric", "failed"),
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
    assert ("--shm-size" in check.text) == (cause == "unmeasured")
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
    assert "62 MiB of the 12" in checks(outcome)["gpu0", "memory"].text


def test_a_bug_in_the_search_for_wrong_words_returns_no_gpu(tmp_path):
    outcome = accept(MockMachine(tmp_path, LINKED, faults={"find_wrong": "illegal address"}), 1).ends_with(2)
    assert checks(outcome)["gpu0", "memory"].is_unchecked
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


@pytest.mark.parametrize(
    ("changes", "waiver", "status"),
    [
        ({}, "heat", 0),
        ({"used_bytes": 3 * GIB}, "heat", 2),
        ({"used_bytes": 3 * GIB}, "unchecked", 0),
        ({"ecc": False}, "heat", 2),
        ({"fabric": Fabric(state=2)}, "unchecked", 1),
        ({"fabric": Fabric(state=2), "unsupported": "FabricInfoV"}, "heat", 1),
        ({"fabric": Fabric(health_mask=1), "unsupported": "FabricInfoV3"}, "heat", 1),
        ({"counts": {"tpc": (1, 1)}}, "tpc", 2),  # which names no check
        ({"counts": {"tpc": (1, 1)}}, "repairs", 0),
    ],
)
def test_the_exit_status_and_the_junit_file_agree(tmp_path, changes, waiver, status):
    machine = MockMachine(tmp_path, replace(TINY, **changes))
    accept(machine, 1, f"--waive={waiver}", "--junit=junit.xml").ends_with(status)
    problems = set(re.findall("<(failure|error) ", (tmp_path / "junit.xml").read_text()))
    assert problems == [set(), {"failure"}, {"error"}][status]


def test_a_port_that_goes_down_fails_and_congestion_does_not(tmp_path):
    port = {"link_layer": "InfiniBand", "state": "4: ACTIVE", "rate": "400 Gb/sec (4X NDR)"}
    port |= {"counters/port_xmit_wait": ("0", "9000000"), "counters/link_downed": "2"}
    files = {f"mlx5_{index}/ports/1/{name}": text for index in range(2) for name, text in port.items()}
    outcome = accept(MockMachine(tmp_path / "steady", TINY, infiniband=files), 1).ends_with(0)
    assert outcome.run.network.before["mlx5_1/1"].rate_gbits == 400
    files["mlx5_1/ports/1/counters/link_downed"] = ("2", "3")
    outcome = accept(MockMachine(tmp_path / "flapping", TINY, infiniband=files), 1).ends_with(1)
    assert checks(outcome)["", "network"].text.startswith("link_downed of mlx5_1/1 grew by 1")


def test_error_802_names_the_fabric_manager_on_the_fleets_page_too(tmp_path):
    machine = MockMachine(tmp_path, TINY, TINY, init_status=802)
    order = "--expect=2x Tiny Hopper"
    assert "fabric manager" in " ".join(
        machine.run("--quick", "--only=launch", order).ends_with(1).output.split()
    )
    machine.python("-m", "warpmeter", "report", "run", order, "--out=fleet").ends_with(1)
    assert "fabric manager" in (tmp_path / "fleet/report.md").read_text()


def peak_resident_bytes(process):
    """Watch a process and its children until it ends."""
    root = psutil.Process(process.pid)
    peak_bytes = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [root, *root.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in family))
        time.sleep(0.05)
    return peak_bytes


def test_eight_b200s_do_a_large_all_reduce_in_little_of_the_hosts_memory(tmp_path):
    worn = replace(B200, counts={"NvLinkEffectiveBer": (3 << 8 | 9,) * 2})  # 3e-9
    machine = MockMachine(tmp_path, *[B200] * 7, worn)
    process = machine.start_run("--only=interconnect", "--device=0,1,2,3,4,5,6,7", "-k", "all_reduce")
    assert peak_resident_bytes(process) < 4 * GIB
    outcome = machine.finish(process).ends_with(0)
    assert max(outcome.table["bytes"]) == GIB
    assert failures(outcome) == {("gpu7", "link_errors"): "link errors"}
    assert checks(outcome)["gpu0", "fabric"].status == "as expected"
