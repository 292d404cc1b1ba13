"""Verdicts on made-up nodes, each with one synthetic fault."""

import json
from dataclasses import replace

import pytest

from tests.support.cards import H100, card, row, run_of
from warpmeter.errors import InputError
from warpmeter.hardware.devices import Board, UserDatasheet
from warpmeter.record import Bound
from warpmeter.reports.analysis import analyse
from warpmeter.reports.analysis.verdict import check_waivers, parse_expectation

BOARD = {
    "power_limit_w": 700,
    "default_power_limit_w": 700,
    "pcie_max_generation": 5,
    "pcie_board_generation": 5,
    "pcie_max_width": 16,
    "ecc_uncorrected": 0,
    "mig": False,
}
CAPPED = {"throttle": ["power_cap"]}
ONE = "1x H100 80GB HBM3"


def verdict_of(run):
    return analyse(run).verdict


def fp32(clock_mhz=1980, efficiency=0.99, **more):
    return row("fma/peak", 132 * 256 * clock_mhz / 1e3 * efficiency, clock_mhz, dtype="fp32", **more)


def cublas(share, **more):
    return row("tensor/cublas", 989400 * share, dtype="fp16", **more)


def dram(gbps, **more):
    return row("bandwidth/dram", gbps, unit="GB/s", op="read", **more)


def copies(gbps, generation=5, width=16):
    link = {"pcie_generation": generation, "pcie_width": width}
    return [
        row("transfer/copy", gbps, unit="GB/s", sensors=link, direction=way, memory="pinned", bytes=64 << 20)
        for way in ("to_device", "to_host")
    ]


def unmeasured(result, status="skipped"):
    return replace(result, status=status, reason="no luck", samples_s=(), clocks_mhz=(), headline=True)


HEALTHY = [
    fp32(sensors={"temperature_c": 55}),
    row("fma/peak", 33000, 1980, dtype="fp64"),
    dram(3100),
    row("tensor/mma", 650e3, 1980, dtype="fp16"),
    cublas(0.68, sensors=CAPPED),
    *copies(55),
]


def node(*changed, count=1, board=(), gpu=H100, **more):
    """Healthy cards, of which the last has the rows `changed`."""
    gpus, results = [], []
    for index in range(count):
        device = f"gpu{index}"
        gpus.append(replace(gpu, device=device, uuid=f"GPU-{index}", board=Board(**BOARD | dict(board))))
        rows = {result.id: result for result in [*HEALTHY, *(changed if index == count - 1 else ())]}
        results += [replace(result, device=device) for result in rows.values()]
    return run_of(gpus, results, **more)


def amiss(run, untested=False):
    """All that is not as expected. These nodes have no test of their memory or links."""
    return {
        check.name: (check.status, check.cause)
        for check in verdict_of(run).checks
        if check.status != "as expected"
        and (check.cause != "not checked" or check.name == "unread" or untested)
    }


def check_of(name, gpu, *results):
    return next(check for check in verdict_of(run_of([gpu], results)).checks if check.name == name)


def test_a_healthy_node_is_accepted():
    verdict = verdict_of(node(count=8, expect="8x H100 80GB HBM3"))
    names = {"fp32", "fp64", "dram", "tensor", "pcie", "power", "heat", "ecc", "twins", "memory"}
    assert {(check.device, check.name) for check in verdict.checks if check.device} == {
        (f"gpu{index}", name) for index in range(8) for name in names
    }
    written = json.loads(json.dumps(verdict.as_json(), allow_nan=False))
    assert written["accepted"] is True
    assert {c["name"] for c in written["checks"] if c["status"] != "as expected"} == {
        "memory",
        "interconnect",
        "allreduce",
    }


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
        (node(dram(2500)), {"dram": "unexplained"}),
        (node(dram(1900, sensors={"memory_clock_mhz": 1593})), {"dram": "clock"}),
        (
            node(dram(1900, sensors={"memory_clock_mhz": 1593}), gpu=replace(H100, name="H800")),
            {"dram": "clock"},
        ),
        (node(*copies(27, width=8)), {"pcie": "narrow link"}),
        (node(*copies(27, generation=4)), {"pcie": "narrow link"}),
        (node(copies(20)[1]), {"pcie": "host"}),
        (node(board={"ecc_uncorrected": 2}), {"ecc": "memory errors"}),
        (node(sheets=(UserDatasheet(name=H100.name, fp32_tflops=90),)), {"fp32": "clock"}),
        (
            node(
                replace(
                    row("sustain/peak", 50000, 1500), evidence={"trace": {"throttle": [None, ["thermal"]]}}
                )
            ),
            {"sustain": "heat", "heat": "heat"},
        ),
    ],
)
def test_each_fault_gets_its_cause(run, causes):
    assert amiss(run) == {name: ("low", cause) for name, cause in causes.items()}
    assert verdict_of(run).accepted == (not causes)


def test_a_cap_at_a_limit_that_nvml_hides_is_unknown():
    run = node(fp32(1500, sensors=CAPPED), board={"power_limit_w": None})
    assert amiss(run) == {"fp32": ("unknown", "power cap")}
    assert verdict_of(run).accepted


@pytest.mark.parametrize(("ecc", "status"), [(True, "as expected"), (False, "low")])
def test_ecc_on_gddr_is_allowed_for(ecc, status):
    assert check_of("dram", card("Tesla T4", "7.5", 40, 1590, 5001, 256, ecc=ecc), dram(240)).status == status


def test_a_slice_is_low_unless_it_was_ordered():
    gpu = card("NVIDIA A100 80GB PCIe MIG 1g.10gb", "8.0", 14, 1410, 1512, 640)
    peak = row("fma/peak", 2500, 1410, dtype="fp32")
    assert check_of("fp32", gpu, peak).status == "as expected"
    assert {"14", "108"} <= set(check_of("slice", gpu).text.split())
    assert check_of("slice", replace(gpu, name="NVIDIA A100 80GB PCIe")).cause == "a slice"
    assert amiss(run_of([gpu], [peak]))["slice"] == ("low", "a slice")
    assert "slice" not in amiss(run_of([gpu], [peak], expect=gpu.name))


def test_what_cannot_be_known_is_not_called_low():
    future, unlisted = card("Z1", "14.2", 99, 2000, 5000, 512), replace(H100, name="NVIDIA H900")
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
        (unmeasured(fp32(), "failed"), "fp32"),
        (fp32(efficiency=1.5), "fp32"),
        (unmeasured(copies(1)[0]), "pcie"),
        (unmeasured(row("latency/level", 1, level="DRAM")), "latency"),
    ],
)
def test_an_unmeasured_headline_refuses_the_node_unless_waived(result, name):
    run = node(result, expect=ONE)
    assert amiss(run) == {name: ("unknown", "unmeasured")}
    assert not verdict_of(run).accepted
    assert verdict_of(replace(run, waived=(name,))).accepted


def test_a_link_needs_both_directions_and_a_run_every_peak():
    run = node(expect=ONE)
    assert amiss(replace(run, results=run.results[:-1])) == {"pcie": ("unknown", "unmeasured")}
    assert amiss(replace(run, results=run.results[:1])).keys() == {"fp64", "dram", "tensor", "pcie"}


def test_the_table_and_the_verdict_go_by_the_same_row():
    larger = replace(copies(60)[0], params=copies(60)[0].params | {"bytes": 256 << 20}, label="", check="")
    faster = replace(cublas(0.91), name="wgmma", library=False, clocks_mhz=(1830,) * 3)
    analysis = analyse(node(copies(30)[0], larger, faster))
    checks = {check.name: check for check in analysis.verdict.checks}
    for label, name, value in (("copy to device", "pcie", 30), ("tensor fp16", "tensor", 0.91 * 989400)):
        leader = analysis.headlines["gpu0"][label]
        assert leader.result.value == pytest.approx(value) and checks[name].text.startswith(str(leader))
    assert (checks["pcie"].status, checks["tensor"].status) == ("low", "as expected")


@pytest.mark.parametrize(("gbps", "causes"), [(370, {}), (200, {"novel": ("low", "unexplained")})])
def test_a_new_family_is_held_to_its_own_peak(gbps, causes):
    copy = replace(row("novel/copy", gbps, unit="GB/s"), bound=Bound("peer_link", rate=450), check="novel")
    assert amiss(node(copy)) == causes
    check_waivers(["gpu0:novel"], ["novel"])
    assert verdict_of(node(copy, waived=("gpu0:novel",))).accepted


def test_one_front_end_is_enough_and_a_run_cut_short_is_not():
    assert verdict_of(node(replace(unmeasured(fp32()), frontend="numba"), expect=ONE)).accepted
    assert not verdict_of(node(expect=ONE, complete=False)).accepted


def test_a_figure_that_the_hardware_lacks_is_no_failure():
    gpu = card("NVIDIA GeForce GTX 1660", "7.5", 22, 1785, 4001, 192)
    assert "tensor" not in amiss(run_of([gpu], [unmeasured(cublas(1))]))
    assert "tensor" in amiss(run_of([replace(gpu, name="Tesla T4")], [unmeasured(cublas(1))]))


@pytest.mark.parametrize(
    ("expect", "wrong"),
    [
        *(
            (text, set())
            for text in ("2x H100 80GB HBM3", "2 \u00d7 nvidia h100 80gb hbm3", "H100 80GB HBM3")
        ),
        ("8x H100 80GB HBM3", {"count"}),
        ("1xH100 80GB HBM3", {"count"}),
        ("2x H100 PCIe", {"model"}),
        ("2 H100", {"model"}),
        ("1x H100 80GB HBM3, 1x H200", {"model"}),
    ],
)
def test_the_count_and_the_model(expect, wrong):
    assert amiss(node(count=2, expect=expect)).keys() == wrong


def test_no_gpu():
    assert verdict_of(run_of([], [])).checks == ()
    assert amiss(run_of([], [], expect=ONE)) == {"count": ("low", "wrong count")}


def test_a_card_that_lags_its_twins_is_named():
    run = node(fp32(1800), count=4)
    (lagging,) = (check for check in verdict_of(run).checks if check.fails)
    assert (lagging.name, lagging.device, lagging.cause) == ("twins", "gpu3", "clock")
    assert all(fact in lagging.text for fact in ("90.9%", "GPU-3", "0000:01:00.0"))
    assert not amiss(node(fp32(1900), cublas(0.62, sensors=CAPPED), count=4))
    assert not amiss(replace(run, gpus=(*run.gpus[:3], replace(run.gpus[3], name="NVIDIA H800"))))


@pytest.mark.parametrize(
    ("waived", "accepted"), [("twins", True), ("GPU3:Twins", True), ("gpu2:twins", False), ("fp64", False)]
)
def test_a_waiver_covers_only_its_check(waived, accepted):
    check_waivers([waived], [])
    assert verdict_of(node(fp32(1800), count=4, waived=(waived,))).accepted == accepted


def test_a_waived_figure_does_not_come_back_as_a_lagging_twin():
    assert verdict_of(node(*copies(27, width=8), count=4, waived=("gpu3:pcie",))).accepted


def test_a_sheet_file_that_fits_no_card_is_pointed_out():
    assert amiss(node(sheets=(UserDatasheet(name="H100", fp32_tflops=60),))) == {"sheet": ("unknown", "")}


@pytest.mark.parametrize("text", ["", "8", "8x", "0x T4", "-1x T4", "1.5x T4", "T4 x8", "1x T4, 1x Tesla T4"])
def test_a_bad_expectation_is_refused(text):
    with pytest.raises(InputError, match='as in "8x H100'):
        parse_expectation(text)


@pytest.mark.parametrize("name", ["", "fp33", "gpu:fp32", "gpu0:count", "cpu:fp32"])
def test_a_bad_waiver_is_refused(name):
    with pytest.raises(InputError, match="names no check"):
        check_waivers([name], ["fma"])
