"""Verdicts on synthetic nodes, each with one synthetic fault."""

import json
from dataclasses import replace

import pytest

from tests.reports.analysis.nodes import (
    CAPPED,
    ONE_H100,
    copies,
    cublas,
    dram,
    fp32,
    node,
    problems,
    unmeasured,
    verdict_of,
)
from tests.support.cards import H100, card, row, run_of
from warpmeter.errors import InputError
from warpmeter.hardware.devices import UserDatasheet
from warpmeter.record import Bound
from warpmeter.reports.analysis import analyse
from warpmeter.reports.analysis.verdict import Outcome, check_waivers, parse_expectation
from warpmeter.reports.compare.finding import State


def check_of(name, gpu, *results):
    """The check of this name, in a run of one GPU with these results."""
    return next(check for check in verdict_of(run_of([gpu], results)).checks if check.name == name)


def test_a_healthy_node_is_accepted():
    verdict = verdict_of(node(count=8, expect="8x H100 80GB HBM3"))
    names = {"fp32", "fp64", "dram", "tensor", "pcie", "power", "heat", "twins", "interconnect"}
    names |= {"ecc", "repairs", "link_errors", "xid", "nvlink", "capacity", "memory"}
    assert {(check.device, check.name) for check in verdict.checks if check.device} == {
        (f"gpu{index}", name) for index in range(8) for name in names
    }
    written = json.loads(json.dumps(verdict.as_json(), allow_nan=False))
    assert (written["accepted"], written["outcome"]) == (True, "accepted")
    assert {check["state"] for check in written["checks"]} == {"passed"}


@pytest.mark.parametrize(
    ("run", "causes"),
    [
        (node(fp32(1500, sensors=CAPPED)), {}),
        (node(cublas(0.45, sensors=CAPPED)), {}),
        (node(fp32(500, sensors=CAPPED)), {"fp32": "power cap"}),
        (node(cublas(0.3, sensors=CAPPED)), {"tensor": "power cap"}),
        (node(cublas(0.45)), {"tensor": "unexplained"}),
        (node(board={"power_limit_w": 400}), {"power": "power cap"}),
        (
            node(fp32(1500, sensors=CAPPED), board={"power_limit_w": 400}),
            {"fp32": "power cap", "power": "power cap"},
        ),
        (node(fp32(1500)), {"fp32": "clock"}),
        (node(fp32(1500, sensors={"throttle": ["application_clocks"]})), {"fp32": "clock"}),
        (node(fp32(1500, sensors={"throttle": ["thermal", "power_cap"]})), {"fp32": "heat", "heat": "heat"}),
        (node(fp32(1950, sensors={"throttle": ["thermal"]})), {"heat": "heat"}),
        (
            node(fp32(600, sensors={"throttle": ["power_brake", "hardware_slowdown"]})),
            {"fp32": "power brake", "power": "power brake"},
        ),
        (node(fp32(efficiency=0.5, flags=("shared",))), {"fp32": "shared GPU"}),
        (node(fp32(efficiency=0.8)), {"fp32": "unexplained"}),
        (node(row("bandwidth/dram", 1000, unit="GB/s", op="triad")), {"dram": "unexplained"}),
        (node(row("tensor/cublas", 300e3, dtype="fp8")), {"tensor": "unexplained"}),
        (node(dram(2500)), {"dram": "unexplained"}),
        (node(dram(1900, sensors={"memory_clock_mhz": 1593})), {"dram": "clock"}),
        (
            node(dram(1900, sensors={"memory_clock_mhz": 1593}), gpu=replace(H100, name="H800")),
            {"dram": "clock"},
        ),
        (node(*copies(27, width=8)), {"pcie": "narrow link"}),
        (node(*copies(27, generation=4)), {"pcie": "narrow link"}),
        (node(copies(20)[1]), {"pcie": "host"}),
        (replace(node(board={"ecc_uncorrected": 2}), health={}), {"ecc": "memory errors"}),
        (node(sheets=(UserDatasheet(name=H100.name, fp32_tflops=90),)), {"fp32": "clock"}),
        (
            node(
                replace(
                    row("sustain/load", 50000, 1500, kernel="fp32"),
                    evidence={"trace": {"throttle": [None, ["thermal"]]}},
                )
            ),
            {"sustain": "heat", "heat": "heat"},
        ),
    ],
)
def test_each_fault_gets_its_cause(run, causes):
    assert problems(run) == {name: ("low", cause) for name, cause in causes.items()}
    assert verdict_of(run).accepted == (not causes)


def test_a_cap_at_a_limit_that_nvml_hides_is_unknown():
    run = node(fp32(1500, sensors=CAPPED), board={"power_limit_w": None})
    assert problems(run) == {"fp32": ("unknown", "power cap")}
    assert verdict_of(run).outcome is Outcome.NOT_FULLY_CHECKED


@pytest.mark.parametrize(("ecc", "status"), [(True, "as expected"), (False, "low")])
def test_ecc_on_gddr_is_allowed_for(ecc, status):
    assert check_of("dram", card("Tesla T4", "7.5", 40, 1590, 5001, 256, ecc=ecc), dram(240)).status == status


def test_a_slice_is_low_unless_it_was_ordered():
    gpu = card("NVIDIA A100 80GB PCIe MIG 1g.10gb", "8.0", 14, 1410, 1512, 640)
    peak = row("fma/peak", 2500, 1410, dtype="fp32")
    assert check_of("fp32", gpu, peak).status == "as expected"
    assert {"14", "108"} <= set(check_of("slice", gpu).text.split())
    assert check_of("slice", replace(gpu, name="NVIDIA A100 80GB PCIe")).cause == "a slice"
    assert problems(run_of([gpu], [peak]))["slice"] == ("low", "a slice")
    assert "slice" not in problems(run_of([gpu], [peak], expect=gpu.name))


def test_what_cannot_be_known_is_not_called_low():
    future = card("Z1", "14.2", 99, 2000, 5000, 512)
    unlisted = replace(H100, name="NVIDIA H900")
    assert check_of("fp32", future, fp32()).status == "unknown"
    assert check_of("fp64", unlisted, row("fma/peak", 1000, 1980, dtype="fp64")).status == "unknown"
    assert check_of("fp32", unlisted, fp32(efficiency=0.5)).status == "low"


def test_a_published_figure_out_of_the_cards_reach_is_not_held_against_it():
    h20 = card("NVIDIA H20", "9.0", 78, 1980, 2619, 6144)
    check = check_of("fp32", h20, row("fma/peak", 39200, 1980, dtype="fp32"))
    assert check.status == "as expected"


@pytest.mark.parametrize(
    ("result", "name"),
    [
        (unmeasured(fp32()), "fp32"),
        (unmeasured(row("bandwidth/dram", 1, op="triad")), "dram"),
        (unmeasured(row("tensor/cublas", 1, dtype="fp8")), "tensor"),
        (fp32(efficiency=1.5), "fp32"),
        (unmeasured(copies(1)[0]), "pcie"),
        (unmeasured(row("latency/level", 1, level="DRAM")), "latency"),
    ],
)
def test_an_unmeasured_headline_is_unchecked_unless_waived(result, name):
    run = node(result, expect=ONE_H100)
    run = replace(run, results=tuple(each for each in run.results if each.frontend == "cupy"))
    assert problems(run) == {name: ("unknown", "unmeasured")}
    assert verdict_of(run).outcome is Outcome.NOT_FULLY_CHECKED
    assert verdict_of(replace(run, waived=(name,))).accepted
    assert verdict_of(replace(run, waived=("unchecked",))).accepted


def test_each_check_has_a_state_that_decides_whether_it_fails():
    results = [fp32(efficiency=0.5), dram(2000), unmeasured(row("fma/peak", 1, dtype="fp64")), copies(40)[0]]
    verdict = verdict_of(node(*results, expect=ONE_H100, waived=("dram",)))
    checks = {check.name: check for check in verdict.checks}
    assert checks["tensor"].state is State.PASSED
    assert checks["fp32"].state is State.FAILED
    assert checks["fp64"].state is State.UNCHECKED
    assert checks["dram"].state is State.WAIVED
    assert checks["pcie"].state is None  # a warning
    assert {name for name, check in checks.items() if check.fails} == {"fp32"}
    assert verdict.outcome is Outcome.RETURNED
    assert replace(checks["fp64"], cause="other words").is_unchecked
    keys = ["name", "device", "status", "state", "text", "cause", "waived", "measured", "expected"]
    assert all(list(check) == keys for check in verdict.as_json()["checks"])


def test_a_link_needs_both_directions_and_a_run_every_peak():
    run = node(expect=ONE_H100)
    one_way = tuple(result for result in run.results if result.label != "copy to host")
    assert problems(replace(run, results=one_way)) == {"pcie": ("unknown", "unmeasured")}
    only_fp32 = tuple(result for result in run.results if result.label == "fp32")
    lacking = {"fp64", "dram", "tensor", "pcie", "divergence", "launch", "latency", "memory"}
    assert problems(replace(run, results=only_fp32)).keys() == lacking


def test_the_table_and_the_verdict_go_by_the_same_row():
    larger = replace(copies(60)[0], params=copies(60)[0].params | {"bytes": 256 << 20}, label="", check="")
    faster = replace(cublas(0.91), name="wgmma", library=False, clocks_mhz=(1830,) * 3)
    run = node(copies(30)[0], larger, faster)
    analysis = analyse(
        replace(run, results=tuple(each for each in run.results if each.label != "tensor fp8"))
    )
    checks = {check.name: check for check in analysis.verdict.checks}
    for label, name, value in (("copy to device", "pcie", 30), ("tensor fp16", "tensor", 0.91 * 989400)):
        leader = analysis.headlines["gpu0"][label]
        assert leader.result.value == pytest.approx(value)
        assert checks[name].text.startswith(str(leader))
    assert (checks["pcie"].status, checks["tensor"].status) == ("low", "as expected")


@pytest.mark.parametrize(("gbps", "causes"), [(370, {}), (200, {"novel": ("low", "unexplained")})])
def test_a_new_family_is_held_to_its_own_peak(gbps, causes):
    copy = replace(row("novel/copy", gbps, unit="GB/s"), bound=Bound("peer_link", rate=450), check="novel")
    assert problems(node(copy)) == causes
    check_waivers(["gpu0:novel"], ["novel"])
    assert verdict_of(node(copy, waived=("gpu0:novel",))).accepted


def test_one_front_end_is_enough_and_a_run_cut_short_is_not():
    assert verdict_of(node(replace(unmeasured(fp32()), frontend="numba"), expect=ONE_H100)).accepted
    assert not verdict_of(node(expect=ONE_H100, complete=False)).accepted


def test_a_figure_that_the_hardware_lacks_is_no_failure():
    gpu = card("NVIDIA GeForce GTX 1660", "7.5", 22, 1785, 4001, 192)
    assert "tensor" not in problems(run_of([gpu], [unmeasured(cublas(1))]))
    assert "tensor" in problems(run_of([replace(gpu, name="Tesla T4")], [unmeasured(cublas(1))]))


@pytest.mark.parametrize(
    ("expect", "wrong"),
    [
        ("2x H100 80GB HBM3", set()),
        ("2 \u00d7 nvidia h100 80gb hbm3", set()),
        ("H100 80GB HBM3", set()),
        ("8x H100 80GB HBM3", {"count"}),
        ("1xH100 80GB HBM3", {"count"}),
        ("2x H100 PCIe", {"model"}),
        ("2 H100", {"model"}),
        ("1x H100 80GB HBM3, 1x H200", {"model"}),
    ],
)
def test_the_count_and_the_model(expect, wrong):
    assert problems(node(count=2, expect=expect)).keys() == wrong


def test_no_gpu():
    assert verdict_of(run_of([], [])).checks == ()
    assert problems(run_of([], [], expect=ONE_H100)) == {"count": ("low", "wrong count")}


def test_a_card_that_lags_identical_ones_is_named():
    run = node(fp32(1800), count=4)
    (lagging,) = (check for check in verdict_of(run).checks if check.fails)
    assert (lagging.name, lagging.device, lagging.cause) == ("twins", "gpu3", "clock")
    assert all(fact in lagging.text for fact in ("fp32 is 10% slower", "GPU-3", "0000:01:00.0"))
    assert not problems(node(fp32(1900), cublas(0.62, sensors=CAPPED), count=4))
    assert not problems(replace(run, gpus=(*run.gpus[:3], replace(run.gpus[3], name="NVIDIA H800"))))


@pytest.mark.parametrize(
    ("waived", "accepted"), [("twins", True), ("GPU3:Twins", True), ("gpu2:twins", False), ("fp64", False)]
)
def test_a_waiver_covers_only_its_check(waived, accepted):
    check_waivers([waived], [])
    assert verdict_of(node(fp32(1800), count=4, waived=(waived,))).accepted == accepted


def test_a_waived_figure_does_not_come_back_as_a_lag_behind_identical_gpus():
    assert verdict_of(node(*copies(27, width=8), count=4, waived=("gpu3:pcie",))).accepted


def test_a_datasheet_file_that_fits_no_card_is_pointed_out():
    assert problems(node(sheets=(UserDatasheet(name="H100", fp32_tflops=60),))) == {"sheet": ("unknown", "")}


@pytest.mark.parametrize("text", ["", "8", "8x", "0x T4", "-1x T4", "1.5x T4", "T4 x8", "1x T4, 1x Tesla T4"])
def test_a_bad_expectation_is_refused(text):
    with pytest.raises(InputError, match='as in "8x H100'):
        parse_expectation(text)


@pytest.mark.parametrize("name", ["", "fp33", "gpu:fp32", "gpu0:count", "cpu:fp32"])
def test_a_bad_waiver_is_refused(name):
    with pytest.raises(InputError, match="names no check"):
        check_waivers([name], ["fma"])
