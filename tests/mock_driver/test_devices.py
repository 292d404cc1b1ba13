"""`warpmeter run` on cards with synthetic speeds and clocks, which the report must recover."""

from dataclasses import replace

import pytest
from pytest import approx

from tests.mock_driver import cards
from tests.mock_driver.cards import CAPPED_T4, H100, LAPTOP, MIG, ORIN, UNHEARD_OF
from tests.mock_driver.machine import ROOT, MockMachine, needs_tools, once
from tests.mock_driver.mock.cublas import EFFICIENCY
from tests.mock_driver.mock.power import DRAWN
from warpmeter.hardware.devices import Board
from warpmeter.record.model import SHARED_CHECKS
from warpmeter.reports.analysis import analyse

pytestmark = pytest.mark.slow


needs_tools()

NODE = (MIG, CAPPED_T4, LAPTOP, ORIN, UNHEARD_OF)
FRONTENDS = ("cupy", "numba")
CLOSE = 0.005  # a launch has a fixed cost, and the timer ticks coarsely


@pytest.fixture
def h100(tmp_path_factory):
    def run(folder):
        return MockMachine(folder, H100).run("--quick", "--device", "0", "--require-gpu")

    return once(tmp_path_factory, "h100", run).ends_with(0)


@pytest.fixture
def node(tmp_path_factory):
    def run(folder):
        devices = [f"--device={index}" for index in range(len(NODE))]
        return MockMachine(folder, *NODE).run("--quick", "--only=fma,bandwidth", *devices, "--expect=5x T4")

    return once(tmp_path_factory, "node", run).ends_with(1)


def row(outcome, card, key):
    index = NODE.index(card) if card in NODE else 0
    return outcome.table.loc[f"gpu{index}/{key}"]


def failed_checks(outcome, card):
    checks = analyse(outcome.run).verdict.checks
    return {c.name: c for c in checks if c.device == f"gpu{NODE.index(card)}" and c.status == "low"}


def test_a_quick_run_measures_every_headline_through_both_front_ends(h100):
    assert h100.reasons("failed") == {}
    assert all("needs two" in why for why in h100.reasons("skipped").values())
    assert set(h100.table["frontend"]) == set(FRONTENDS)
    assert not h100.table["flags"].str.contains("invalid|not audited|unsettled").any()
    assert set(h100.table.query("flags.str.contains('throttled')")["name"]) == {"wgmma", "cublas"}
    assert all((h100.folder / "run" / name).stat().st_size for name in ("report.html", "results.csv"))
    passed = {check.name for check in analyse(h100.run).verdict.checks if check.status == "as expected"}
    assert passed >= set(SHARED_CHECKS)
    assert all(result.wall_s > 0 for result in h100.run.results if result.status == "ok")


@pytest.mark.parametrize("frontend", FRONTENDS)
def test_the_h100s_synthetic_figures_are_recovered(h100, frontend):
    def value(family, name, params):
        return row(h100, H100, f"{family}/{name}/{frontend}/{params}")["value"]

    for dtype in ("fp32", "fp64"):
        assert value("fma", "peak", f"dtype={dtype}") == approx(H100.gflops(dtype), CLOSE)
    for op in ("read", "triad"):
        assert value("bandwidth", "dram", f"op={op}") == approx(H100.dram_gbps, CLOSE)
    for level in ("shared", "L1", "L2", "DRAM"):
        wanted_ns = 1e3 * H100.latency_cycles[level] / H100.held_mhz
        assert value("latency", "level", f"level={level}") == approx(wanted_ns, CLOSE)
    one, all_lanes = (value("divergence", "paths", f"paths={paths}/split=lane") for paths in (1, 32))
    assert one / all_lanes == approx(32, CLOSE)


def test_the_tensor_cores_burst_and_sustained_rates_are_recovered(h100):
    capped = H100.capped_mhz / H100.held_mhz
    for name, dtype, share, clock in (
        ("wgmma", "fp16", 1, capped),
        ("wgmma", "fp8", 1, capped),
        ("cublas", "fp16", EFFICIENCY, capped),
        ("mma", "fp16", 2 / 3, 1),
    ):
        tensor = row(h100, H100, f"tensor/{name}/cupy/dtype={dtype}")
        burst = share * H100.gflops(f"tensor_{dtype}")
        assert list(tensor[["burst", "value"]]) == approx([burst, burst * clock], CLOSE)
        clocks = tensor[["burst_clock_mhz", "clock_mhz"]]
        assert list(clocks) == approx([H100.held_mhz, H100.held_mhz * clock], CLOSE)
        assert tensor["share_of_ceiling"] == approx(H100.efficiency * (1 if name == "mma" else share), CLOSE)
    assert analyse(h100.run).headlines["gpu0"]["tensor fp16"].result.name == "wgmma"
    assert "the power limit cut the clock from 1,830 to 1,400 MHz" in h100.report


def test_each_headline_gets_its_own_power_although_the_sensor_lags(h100):
    kinds = {"peak": "other", "dram": "dram", "mma": "other", "wgmma": "tensor", "cublas": "tensor"}
    metered = h100.table.dropna(subset="power_w")
    assert list(metered.index) == list(h100.table.query("name in @kinds").index)
    watts = metered["name"].map(kinds).map(DRAWN) * H100.power_limit_w
    assert list(metered["power_w"]) == approx(list(watts))
    assert list(metered["work_per_joule"]) == approx(list(metered["value"] / watts), CLOSE)
    assert set(metered["idle_power_w"]) == {70}
    assert "Idle, it draws 70 W" in h100.page


def test_copies_are_recovered(h100):
    copies = h100.table.query("family == 'transfer'")["value"]
    assert list(copies) == approx([H100.link_gbps] * 2, CLOSE)


def test_numbas_dispatcher_loads_the_code_that_was_compiled_without_it(h100):
    from warpmeter.kernels._cuda.backends import NUMBA
    from warpmeter.kernels._cuda.build import Build, audit, image_of
    from warpmeter.kernels.launch.gpu import TOUCH

    (enqueue,) = [r for r in h100.run.results if (r.name, r.frontend) == ("enqueue", "numba")]
    build = Build(TOUCH[1], NUMBA, TOUCH[1].target(H100.arch))
    assert enqueue.evidence["code_hash"] == audit(build, image_of(build))["code_hash"]


@pytest.mark.parametrize("card", NODE, ids=lambda card: card.name)
def test_each_card_of_a_mixed_node_gets_its_own_figures(node, card):
    assert node.reasons("failed") == node.reasons("skipped") == {}
    for frontend in FRONTENDS:
        for dtype in ("fp32", "fp64"):
            peak = row(node, card, f"fma/peak/{frontend}/dtype={dtype}")
            assert peak["value"] == approx(card.gflops(dtype), CLOSE)
            assert peak["clock_mhz"] == approx(card.held_mhz, CLOSE)
        assert row(node, card, f"bandwidth/dram/{frontend}/op=triad")["value"] == approx(card.dram_gbps, 0.01)
    assert not node.table["invalid"].any()
    assert card.name in node.report


def test_a_capped_clock_is_told_apart_from_work_per_cycle(node):
    peak = row(node, CAPPED_T4, "fma/peak/cupy/dtype=fp32")
    assert peak["sheet"] == 8100
    assert peak["sm_factor"] == 1
    assert peak["clock_factor"] == approx(CAPPED_T4.held_mhz / 1590, CLOSE)
    assert peak["efficiency"] == approx(CAPPED_T4.efficiency, 0.01)  # the datasheet rounds 8,141 to 8,100
    assert peak["share_of_limit"] == approx(CAPPED_T4.efficiency, CLOSE)
    assert f"{CAPPED_T4.held_mhz:,} MHz" in node.report
    throttled = node.table[node.table["flags"].str.contains("throttled")]
    assert set(throttled["device"]) == {"gpu1"}


def test_a_slice_is_held_to_its_own_sms(node):
    peak = row(node, MIG, "fma/peak/cupy/dtype=fp32")
    assert peak["share_of_limit"] == approx(MIG.efficiency, CLOSE)
    assert node.run.gpus[0].uuid.startswith("MIG-")
    assert node.run.gpus[0].board.mig
    assert "slice" in failed_checks(node, MIG)
    # The power would be the whole board's.
    assert peak[["power_w", "idle_power_w", "work_per_joule"]].isna().all()


def test_boost_far_past_the_drivers_clock_is_no_fault(node):
    peak = row(node, LAPTOP, "fma/peak/cupy/dtype=fp32")
    assert peak["share_of_limit"] == approx(LAPTOP.efficiency, CLOSE)


def test_an_integrated_gpu_has_no_bus_limit_and_runs_without_nvmls_readings(node):
    assert row(node, ORIN, "bandwidth/dram/cupy/op=read")[["limit"]].isna().all()
    assert node.run.gpus[NODE.index(ORIN)].board == Board()
    assert not any({"sensors", "energy"} & r.evidence.keys() for r in node.run.results if r.device == "gpu3")


def test_an_unknown_architecture_gets_figures_and_no_limit(node):
    peak = row(node, UNHEARD_OF, "fma/peak/cupy/dtype=fp32")
    assert peak[["limit", "sheet"]].isna().all()
    assert "not audited" in peak["flags"]


def test_a_node_of_other_cards_than_expected_is_refused(node):
    assert "Not accepted: node model: " in node.output
    failed = {check.name for check in analyse(node.run).verdict.checks if check.fails}
    assert "model" in failed
    assert "count" not in failed


def test_all_cards_hold_their_load_together_and_the_slow_one_is_named(tmp_path):
    hot = replace(cards.TINY, held_mhz=1200, capped_mhz=600, throttles=cards.THERMAL)
    # The hidden card comes first, so that CUDA's numbers, NVML's and the plan's all differ.
    machine = MockMachine(tmp_path, LAPTOP, hot, cards.TINY, environment={"CUDA_VISIBLE_DEVICES": "2,1"})
    arguments = "--quick", "--only=transfer", "--device=all", "--sustain=1", "--expect=2x Tiny Hopper"
    outcome = machine.run(*arguments).ends_with(1)
    assert outcome.run.devices == ("gpu0", "gpu1", "cpu")
    assert outcome.reasons("failed") == {}
    held = {result.device: result for result in outcome.run.results if result.family == "sustain"}
    assert held.keys() == {"gpu0", "gpu1"}
    for device, card, reasons in (("gpu0", cards.TINY, []), ("gpu1", hot, ["thermal"])):
        capped = EFFICIENCY * card.gflops("tensor_fp16") * card.capped_mhz / card.held_mhz
        trace = held[device].evidence["trace"]
        assert 1 / held[device].samples_s[-1] == approx(capped, 0.02)
        assert trace["dram_gbps"][-1] == approx(card.dram_gbps, CLOSE)
        assert trace["time_s"][-1] >= 1
        assert trace["throttle"][-1] == ["power_cap", *reasons]
    assert "W of its limit of 700 W" in outcome.page
    low = {check.device for check in analyse(outcome.run).verdict.checks if check.status == "low"}
    assert low == {"gpu1"}


@pytest.mark.parametrize(("name", "kernel"), [("Tiny Turing", "mma"), ("Tiny GTX 1650", "fp32")])
def test_without_cublas_or_tensor_cores_the_load_is_our_own_and_its_output_is_watched(tmp_path, name, kernel):
    card = replace(cards.TINY_TURING, name=name, l2_bytes=cards.MIB)
    machine = MockMachine(
        tmp_path, card, missing=("cupy_backends.cuda.libs.cublas",), faults={"stream": "flips a bit"}
    )
    outcome = machine.run("--quick", "--only=transfer", "--device=0", "--sustain=1").ends_with(1)
    assert "same launch again" in outcome.reasons("failed")[f"gpu0/sustain/load/cupy/kernel={kernel}"]


def test_the_example_of_a_users_own_kernel(tmp_path):
    example = ROOT / "examples/bench_saxpy.py"
    machine = MockMachine(tmp_path, H100, sources={"saxpy": example.read_text().split('"""')[1]})
    outcome = machine.run(example).ends_with(0)
    (saxpy,) = outcome.run.results
    assert (saxpy.device, saxpy.unit) == ("gpu0", "GFLOP/s")
    assert saxpy.value == approx(H100.dram_gbps * 2 / 12, 0.02)
    assert saxpy.clock_mhz == approx(H100.held_mhz, CLOSE)
    assert "saxpy cupy" in outcome.logged("verified")
