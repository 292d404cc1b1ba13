"""A GPU's health on synthetic nodes: its counters, its power, its heat and its link. Nothing was measured."""

from dataclasses import replace

import pytest

from tests.reports.analysis.nodes import (
    CAPPED,
    ONE_H100,
    copies,
    cublas,
    fp32,
    node,
    problems,
    unmeasured,
    verdict_of,
)
from tests.support.cards import H100, card, row, run_of
from tests.support.fleets import CLEAN, memory_test
from tests.support.stored_runs import ON_GPU
from tests.support.synthetic import sustained
from warpmeter.hardware.devices import Board
from warpmeter.kernels.memory.gpu import testable_bytes as bytes_to_test
from warpmeter.record.model import Health
from warpmeter.reports.analysis.verdict import Outcome
from warpmeter.reports.specs.catalog import all_datasheets

GIB = 1 << 30


def watched(before=(), after=(), xids=(), count=2, others=(), **more):
    """Make a run of healthy cards. All have the readings `others`, and the last also the other arguments."""
    run = node(count=count, **more)
    usual = CLEAN | dict(others)
    health = {gpu.device: Health(before=usual, after=usual, xids=(), seconds=60) for gpu in run.gpus}
    before = usual | dict(before)
    health[run.gpus[-1].device] = Health(before=before, after=before | dict(after), xids=xids, seconds=60)
    return replace(run, health=health)


def text_of(run, name):
    """The text of the last GPU's check of this name."""
    return [check.text for check in verdict_of(run).checks if check.name == name][-1]


@pytest.mark.parametrize(
    ("run", "found"),
    [
        (watched(), {}),
        (watched(after={"ecc_uncorrected": 1}), {"ecc": "low"}),
        (watched({"ecc_uncorrected_ever": 3}), {"ecc": "warning"}),
        (watched({"ecc_uncorrected_ever": 3}, {"ecc_uncorrected_ever": 4}), {"ecc": "low"}),
        (watched({"sram_over_threshold": 1}), {"ecc": "low"}),
        (watched({"rows_uncorrected": 9}), {}),
        (watched({"rows_uncorrected": 512}), {"repairs": "low"}),
        (watched({"rows_failed": 1}), {"repairs": "low"}),
        (watched({"rows_pending": 0}, {"rows_pending": 1}), {"repairs": "low"}),
        (watched({"pages_pending": 1}), {"repairs": "low"}),
        (watched({"pages_retired": 63}), {"repairs": "low"}),
        (watched({"nvlink_replays": 900, "pcie_replays": 5000}), {}),
        (watched({"nvlink_crc": 0}, {"nvlink_crc": 6000, "pcie_replays": 110}), {}),
        (watched({"nvlink_crc": 0}, {"nvlink_crc": 6001}), {"link_errors": "low"}),
        (watched(after={"pcie_replays": 111}), {"link_errors": "low"}),
        (watched(xids=(13, 31)), {"xid": "warning"}),
        (watched(xids=(13, 79)), {"xid": "low"}),
        (watched(xids=(45, 149)), {"xid": "low"}),
        (watched(xids=(999,)), {"xid": "low"}),
        (watched({"channel_repair_pending": 1}), {"repairs": "low"}),
        (watched({"tpc_repair_pending": 0}, {"tpc_repair_pending": 1}), {"repairs": "low"}),
        (watched({"unrepairable_memory": 1}), {"repairs": "low"}),
        (watched({"nvlink_symbol_errors": 40, "nvlink_error_rate": 1000}), {}),
        (watched({"nvlink_symbol_errors": 40}, {"nvlink_symbol_errors": 41}), {"link_errors": "low"}),
        (watched({"nvlink_error_rate": 2000}), {"link_errors": "low"}),
        (watched(others={"fabric_state": 0, "fabric_status": 3}), {}),
        (
            watched(
                {"fabric_state": 3, "fabric_health": 1, "fabric_health_mask": 0b01_0001_10101010}, count=1
            ),
            {},
        ),
        (watched({"fabric_state": 2}, count=1), {"fabric": "low"}),
        (watched({"fabric_state": 3, "fabric_status": 999}, count=1), {"fabric": "low"}),
        (watched({"fabric_state": 3}, {"fabric_health": 3}, count=1), {"fabric": "low"}),
        (watched({"fabric_state": 3, "fabric_health_mask": 1}, count=1), {"fabric": "low"}),
        (watched({"fabric_state": 3, "fabric_health_mask": 5 << 8}, count=1), {"fabric": "low"}),
        (watched(after={"recovery_action": 1}), {"xid": "low"}),
        (watched(xids=None), {"unread": "unknown"}),
        (watched({"nvlinks_up": 16}), {"nvlink": "low"}),
        (watched({"nvlinks_up": 0}), {"nvlink": "low"}),
        (watched(after={"nvlinks_up": 17}, count=1), {"nvlink": "low"}),
        # A virtual machine with part of a board has fewer links, and a whole board has them all.
        (watched(others={"nvlinks_up": 6}, count=4), {}),
        (watched(others={"nvlinks_up": 0}, count=1), {}),
        (watched(others={"nvlinks_up": 0}, count=4), {"nvlink": "warning"}),
        (watched(others={"nvlinks_up": 12}, count=8), {"nvlink": "low"}),
        (
            watched(
                {"nvlinks_up": 0}, others={"nvlinks_up": 12}, count=3, gpu=replace(H100, name="In a slot")
            ),
            {},
        ),
    ],
)
def test_each_reading_is_held_to_its_limit(run, found):
    assert {name: status for name, (status, _) in problems(run).items()} == found
    assert verdict_of(run).accepted == ("low" not in found.values())


def test_a_gpu_that_stopped_answering_fails_and_one_that_never_did_is_listed():
    run = watched(count=1)
    assert problems(replace(run, health={"gpu0": Health(before=CLEAN, after={}, xids=())}))["xid"] == (
        "low",
        "GPU fault",
    )
    silent = replace(run, health={"gpu0": Health(before={}, after={})})
    assert problems(silent) == {"unread": ("unknown", "")}
    assert verdict_of(silent).accepted
    for subject in ("ECC errors", "remapped rows", "NVLink state", "Xid"):
        assert subject in text_of(silent, "unread")


def a100_problems(limit_w, clock_mhz):
    """What is wrong with the fp32 and the power of an A100 that is capped at this default limit."""
    board = Board(power_limit_w=limit_w, default_power_limit_w=limit_w)
    gpu = card("NVIDIA A100-SXM4-40GB", "8.0", 108, 1410, 1215, 5120, board=board)
    peak = row("fma/peak", 108 * 128 * clock_mhz / 1e3 * 0.99, clock_mhz, dtype="fp32", sensors=CAPPED)
    return {
        name: found for name, found in problems(run_of([gpu], [peak])).items() if name in ("fp32", "power")
    }


def test_a_low_default_limit_fails_only_beside_a_low_rate():
    assert a100_problems(240, 795) == {"fp32": ("low", "power cap"), "power": ("warning", "power cap")}
    assert a100_problems(240, 1400) == {"power": ("warning", "power cap")}
    assert a100_problems(400, 795) == {}


def test_every_model_in_a_slot_or_on_a_board_has_its_rated_power():
    lacking = {datasheet.name for datasheet in all_datasheets() if not datasheet.power_w}
    assert lacking == {"Jetson AGX Orin 64GB", "NVIDIA GB10", "NVIDIA GH200 480GB", "NVIDIA GH200 144G HBM3e"}


def slowed(result=None, samples=1, celsius=38, **more):
    """Give a result, by default a healthy fp32, the sensors of a hardware slowdown."""
    sensors = {"throttle": ["hardware_slowdown"], "throttled_samples": samples, "temperature_c": celsius}
    return replace(result or fp32(), evidence={"sensors": sensors | more})


@pytest.mark.parametrize(
    ("rows", "found"),
    [
        ([slowed()], set()),
        ([slowed(samples=9, slowdown_samples=1, throttle=["hardware_slowdown", "power_cap"])], set()),
        ([slowed(samples=2)], {"heat"}),
        ([slowed(celsius=86)], {"heat"}),
        ([slowed(throttle=["hardware_slowdown", "thermal"])], {"heat"}),
        ([slowed(fp32(900))], {"fp32"}),
        ([slowed(row(f"latency/level{index}", 1)) for index in range(3)], {"heat"}),
    ],
)
def test_one_sample_of_a_hardware_slowdown_on_a_cool_gpu_is_no_fault(rows, found):
    assert problems(node(*rows)).keys() == found


@pytest.mark.parametrize(
    ("board", "generation", "width", "gbps", "found"),
    [
        (4, 4, 16, 27, None),
        (4, 4, 16, 12, ("low", "host")),
        (4, 3, 16, 13, ("low", "narrow link")),
        (4, 4, 8, 13, ("low", "narrow link")),
        (5, 4, 16, 27, ("low", "narrow link")),
        (1, 1, 16, 3.3, ("low", "narrow link")),
        (None, 4, 16, 27, ("unknown", "unmeasured")),
        (None, 1, 16, 3.3, ("low", "narrow link")),
    ],
)
def test_a_link_is_held_to_what_the_board_allows(board, generation, width, gbps, found):
    run = node(*copies(gbps, generation, width), board={"pcie_board_generation": board})
    assert problems(run).get("pcie") == found
    assert ("--waive pcie" in text_of(run, "pcie")) == (found == ("low", "narrow link") and width == 16)


T4 = card("Tesla T4", "7.5", 40, 1590, 5001, 256, board=Board(pcie_max_generation=3, pcie_max_width=16))
GB200 = card("NVIDIA GB200", "10.0", 152, 2062, 3996, 7936)


@pytest.mark.parametrize(
    ("gpu", "widths", "statuses"),
    [
        (T4, [8], ["warning"]),
        (T4, [8, 8], ["warning", "warning"]),
        (T4, [16, 8], ["as expected", "low"]),
        (GB200, [1, 1], ["unknown", "unknown"]),
        (GB200, [16, 8], ["unknown", "low"]),
    ],
)
def test_outside_sxm_a_narrow_link_fails_only_beside_a_wider_one(gpu, widths, statuses):
    gpus = [replace(gpu, device=f"gpu{index}") for index in range(len(widths))]
    results = []
    for each, width in zip(gpus, widths, strict=True):
        results += [replace(copy, device=each.device) for copy in copies(0.8 * width, 3, width)]
    checks = verdict_of(run_of(gpus, results)).checks
    assert [check.status for check in checks if check.name == "pcie"] == statuses


@pytest.mark.parametrize(("gbps", "found"), [(40, {}), (35, {"pcie": "warning"}), (31, {"pcie": "low"})])
def test_a_slow_host_warns_until_it_has_lost_a_generation(gbps, found):
    assert {name: status for name, (status, _) in problems(node(*copies(gbps))).items()} == found


def test_uneven_copies_are_a_warning():
    assert problems(ON_GPU)["pcie"] == ("warning", "uneven")
    assert verdict_of(ON_GPU).accepted
    assert "Warning: pcie" in verdict_of(ON_GPU).summary
    assert not problems(node(copies(48)[0]))


def load(late=1.0, dram_gbps=3050):
    """Sixty seconds of cuBLAS, the last twenty at `late` times the clock."""
    trace = sustained().evidence["trace"] | {"dram_gbps": [3050] * 400 + [dram_gbps] * 200}
    shares = [1] * 400 + [late] * 200
    return replace(
        cublas(1),
        family="sustain",
        name="load",
        params={"kernel": "cublas"},
        label="",
        check="sustain",
        samples_s=tuple(1 / (690e3 * share) for share in shares),
        clocks_mhz=tuple(1390 * share for share in shares),
        evidence={"trace": trace},
    )


def test_a_sustained_load_is_judged_by_its_end_and_by_dram_too():
    assert not problems(node(load()))
    assert "It drew 700 W of its limit of 700 W" in text_of(node(load()), "sustain")
    assert problems(node(load(late=0.5))) == {"sustain": ("low", "power cap")}
    assert problems(node(load(dram_gbps=1900))) == {"sustain": ("low", "unexplained")}
    for impossible in (None, 9000):
        assert problems(node(load(dram_gbps=impossible))) == {"sustain": ("unknown", "unmeasured")}


def test_one_front_ends_wrong_output_refuses_the_node_although_the_other_is_fine():
    run = node(replace(unmeasured(fp32(), "failed"), frontend="numba"), expect=ONE_H100)
    assert problems(run)["errors"] == ("low", "failed")
    assert not verdict_of(run).accepted


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ({}, Outcome.ACCEPTED),
        ({"share": 0.91}, Outcome.ACCEPTED),
        ({"share": 0.5}, Outcome.NOT_FULLY_CHECKED),
        ({"share": 0.02}, Outcome.NOT_FULLY_CHECKED),
        ({"status": "failed"}, Outcome.RETURNED),
        ({"status": "failed", "experimental": "it"}, Outcome.NOT_FULLY_CHECKED),
        ({"status": "skipped", "experimental": "it"}, Outcome.NOT_FULLY_CHECKED),
    ],
)
def test_the_memory_is_never_called_sound_untested(fields, outcome):
    assert verdict_of(node(memory_test(H100, **fields), expect=ONE_H100)).outcome is outcome


@pytest.mark.parametrize(("size_gib", "found"), [(79.2, set()), (77, set()), (64, {"capacity"})])
def test_the_memorys_size_is_held_to_the_datasheet(size_gib, found):
    gpu = replace(H100, memory_bytes=int(size_gib * GIB))
    assert problems(node(gpu=gpu, expect=ONE_H100)).keys() == found


@pytest.mark.parametrize(
    ("gpu", "release", "most_bytes"),
    [
        (H100, "6.8.0", 4 * GIB - (256 << 20)),
        (H100, "5.15.153.1-microsoft-standard-WSL2", 2 * GIB),
        (replace(H100, integrated=True), "6.8.0", GIB),
        (replace(H100, board=Board(display=True)), "6.8.0", 2 * GIB),
        (replace(H100, board=Board(utilisation_percent=80)), "6.8.0", 2 * GIB),
    ],
)
def test_the_memory_test_leaves_half_where_others_need_it(monkeypatch, gpu, release, most_bytes):
    monkeypatch.setattr("platform.release", lambda: release)
    monkeypatch.setattr("platform.system", lambda: "Linux")
    monkeypatch.setattr("warpmeter.hardware.host.memory_bytes", lambda: (8 * GIB, 2 * GIB))
    assert bytes_to_test(gpu, 4 * GIB) == most_bytes
