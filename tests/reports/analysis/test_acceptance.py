"""What becomes of a node, alone and among others: accepted, returned, or not fully checked."""

from dataclasses import replace

import pytest

from tests.reports.analysis.nodes import ONE_H100, cublas, node, problems, unmeasured, verdict_of
from tests.support.cards import H100, card, row
from tests.support.fleets import fleet_of, memory_test, without_family
from tests.support.synthetic import scaled
from warpmeter.record.model import WRONG_OUTPUT, Health, Network, Port
from warpmeter.reports.analysis import analyse
from warpmeter.reports.analysis.acceptance import judge_order
from warpmeter.reports.analysis.verdict import Outcome

ACCEPTED, RETURNED, NOT_FULLY_CHECKED = Outcome


def judged(runs, waived=(), wanted=None):
    by_label = {f"node{index}": run for index, run in enumerate(runs)}
    return judge_order(by_label, expect=ONE_H100, wanted=wanted, waived=waived)


def outcomes(runs, **more):
    return [machine.outcome for machine in judged(runs, **more).machines]


@pytest.mark.parametrize(
    ("run", "names"),
    [
        (replace(node(), health={}), {"ecc", "repairs", "xid"}),
        (replace(node(), health={"gpu0": Health({}, {})}), {"ecc", "repairs", "xid"}),
        (node(gpu=replace(H100, ecc=False)), {"ecc"}),
        (without_family(node(), "memory"), {"memory"}),
        (without_family(node(), "latency"), {"latency"}),
    ],
)
def test_what_was_not_checked_says_how_to_mend_or_waive_it(run, names):
    run = replace(run, expect=ONE_H100)
    verdict = verdict_of(run)
    unchecked = [check for check in verdict.checks if check.is_unchecked]
    assert {check.name for check in unchecked} == names
    assert all(f"--waive {check.name}" in check.text for check in unchecked)
    assert verdict.outcome is NOT_FULLY_CHECKED
    waived = verdict_of(replace(run, waived=("unchecked",)))
    assert waived.outcome is ACCEPTED
    assert waived.summary.startswith(f"Accepted, with {len(names)} check")


def test_a_desktop_card_needs_no_ecc():
    gpu = card("NVIDIA GeForce RTX 4090", "8.9", 128, 2520, 10501, 384)
    run = replace(node(gpu=gpu, expect="RTX 4090"), health={})
    assert problems(run).keys().isdisjoint({"ecc", "repairs", "xid"})


def test_waiving_the_unchecked_covers_no_node_that_is_missing_or_cut_short():
    healthy, partial = fleet_of(2)
    runs = [healthy, replace(partial, complete=False), "truncated"]
    assert outcomes(runs, waived=["unchecked"]) == [ACCEPTED, RETURNED, RETURNED]
    assert judged([healthy], waived=["unchecked"], wanted=2).outcome is RETURNED


def test_a_failure_outranks_what_is_unchecked():
    runs = fleet_of(3)
    runs[0] = replace(runs[0], health={})
    assert judged(runs).outcome is NOT_FULLY_CHECKED
    runs[1] = scaled(runs[1], 0.5, lambda result: result.family == "bandwidth")
    cluster = judged(runs)
    assert cluster.outcome is RETURNED
    assert cluster.summary == "Return this node: node1 (gpu0). 1 node was not fully checked: node0."


def test_measuring_again_mends_what_was_unchecked():
    (run,) = fleet_of(1)
    first = replace(without_family(run, "memory"), started="2020-01-01T00:00:00+00:00")
    assert outcomes([first, run]) == [ACCEPTED]


def wgmma(share=0.9, dtype="fp16", **fields):
    gflops = share * 989400 * (2 if dtype == "fp8" else 1)
    return replace(row("tensor/wgmma", gflops, 1830, dtype=dtype), experimental="wgmma", **fields)


def on_every_gpu(run, result):
    """The run with this result on each GPU that lacks it."""
    have = {each.device for each in run.results if each.key == result.key}
    added = [replace(result, device=gpu.device) for gpu in run.gpus if gpu.device not in have]
    return replace(run, results=(*run.results, *added))


BROKEN = [
    wgmma(0.2),
    unmeasured(wgmma(), "failed"),
    replace(unmeasured(wgmma(), "failed"), flags=(WRONG_OUTPUT,)),
]


@pytest.mark.parametrize("broken", BROKEN)
def test_an_experimental_kernel_fails_a_gpu_if_it_passes_on_an_identical_one(broken):
    run = on_every_gpu(node(broken, count=4, expect="4x H100 SXM"), wgmma())
    analysis = analyse(run)
    assert {check.device for check in analysis.verdict.checks if check.fails} == {"gpu3"}
    assert not any("our bug" in notice.text for notice in analysis.notices)


@pytest.mark.parametrize("broken", BROKEN)
def test_it_does_so_across_the_nodes_of_an_order(broken):
    first, second = fleet_of(2)
    assert outcomes([on_every_gpu(first, broken)]) == [ACCEPTED]
    assert outcomes([on_every_gpu(first, broken), on_every_gpu(second, wgmma())]) == [RETURNED, ACCEPTED]


@pytest.mark.parametrize("broken", BROKEN)
def test_if_it_fails_on_all_another_kernel_must_cover_the_unit(broken):
    run = on_every_gpu(node(count=2, expect="2x H100 SXM"), broken)
    assert verdict_of(run).outcome is ACCEPTED
    assert any("our bug" in notice.text for notice in analyse(run).notices)
    alone = tuple(each for each in run.results if each.label != "tensor fp16" or each.experimental)
    assert verdict_of(replace(run, results=alone)).outcome is NOT_FULLY_CHECKED


def test_a_memory_test_that_crashes_on_one_gpu_fails_it():
    crashed = memory_test(H100, status="failed", reason="ILLEGAL_ADDRESS")
    run = node(crashed, count=2, expect="2x H100 SXM")
    marked = (replace(each, experimental="it") if each.family == "memory" else each for each in run.results)
    assert problems(replace(run, results=tuple(marked))) == {"memory": ("low", "failed")}


@pytest.mark.parametrize("label", ["DRAM triad", "32-way divergence", "L2 latency", "tensor fp8"])
def test_each_headline_is_held_to_the_identical_gpus_of_the_fleet(label):
    runs = fleet_of(4)
    runs[2] = scaled(runs[2], 0.7 if "latency" in label else 0.85, lambda result: result.label == label)
    assert outcomes(runs[2:3]) == [ACCEPTED]
    assert outcomes(runs) == [ACCEPTED, ACCEPTED, RETURNED, ACCEPTED]


def test_chips_differ_at_the_power_limit():
    assert not problems(node(cublas(0.62), count=2))


def port(state="ACTIVE", rate_gbits=400, **counters):
    zeros = {"link_downed": 3, "link_error_recovery": 0, "symbol_error": 10}
    return Port(state=state, rate_gbits=rate_gbits, counters=zeros | counters)


def networked(run, before=(), after=()):
    """Give the run two ports for compute and a slower one for storage, less those that are set to None."""
    usual = {"mlx5_0/1": port(), "mlx5_1/1": port(), "mlx5_2/1": port(rate_gbits=100)}
    first = {name: each for name, each in (usual | dict(before)).items() if each}
    return replace(run, network=Network(first, first | dict(after), seconds=120))


@pytest.mark.parametrize(
    ("before", "after", "alone", "among_others"),
    [
        ({}, {}, ACCEPTED, ACCEPTED),
        ({}, {"mlx5_0/1": port(symbol_error=14)}, ACCEPTED, ACCEPTED),
        ({}, {"mlx5_0/1": port(symbol_error=15)}, RETURNED, RETURNED),
        ({}, {"mlx5_0/1": port(link_downed=4)}, RETURNED, RETURNED),
        ({}, {"mlx5_0/1": port(link_error_recovery=1)}, RETURNED, RETURNED),
        ({}, {"mlx5_0/1": port("DOWN")}, RETURNED, RETURNED),
        ({"mlx5_0/1": port(link_downed=255)}, {}, ACCEPTED, ACCEPTED),
        ({"mlx5_1/1": port("DOWN")}, {}, ACCEPTED, RETURNED),
        ({"mlx5_1/1": port(rate_gbits=200)}, {}, ACCEPTED, RETURNED),
        ({"mlx5_1/1": None}, {}, ACCEPTED, RETURNED),
        ({"mlx5_1/1": None, "ibp9s0/1": port()}, {}, ACCEPTED, ACCEPTED),
    ],
)
def test_a_port_is_held_to_its_counters_and_to_the_other_nodes(before, after, alone, among_others):
    first, *others = fleet_of(4)
    runs = [networked(first, before, after), *map(networked, others)]
    assert outcomes(runs[:1]) == [alone]
    assert outcomes(runs) == [among_others, ACCEPTED, ACCEPTED, ACCEPTED]


def test_a_port_that_most_nodes_leave_unused_is_no_fault():
    first, *others = fleet_of(4)
    runs = [networked(first), *(networked(run, {"mlx5_1/1": port("DOWN")}) for run in others)]
    assert outcomes(runs) == [ACCEPTED] * 4


def test_a_wrong_output_counts_even_where_our_kernel_is_slow_on_the_others():
    run = on_every_gpu(node(BROKEN[2], count=2, expect="2x H100 SXM"), wgmma(0.5))
    assert problems(run) == {"tensor": ("low", "wrong output")}


@pytest.mark.parametrize(
    ("family", "slow_gpus", "factor", "found"),
    [
        ("latency", 5, 0.33, {"twins": ("low", "unexplained")}),
        ("latency", 7, 0.33, {"twins": ("low", "unexplained")}),
        ("bandwidth", 5, 0.9, {"twins": ("warning", "unexplained")}),
        ("transfer", 4, 0.7, {"twins": ("warning", "host")}),
        ("transfer", 1, 0.7, {"twins": ("low", "unexplained")}),
    ],
)
def test_a_slow_majority_is_held_to_the_fastest(family, slow_gpus, factor, found):
    run = scaled(
        node(count=8), factor, lambda each: each.family == family and int(each.device[3]) < slow_gpus
    )
    assert problems(run) == found


def test_a_slow_library_beside_a_fast_kernel_is_a_warning():
    assert problems(node(cublas(0.14), wgmma())) == {"tensor": ("warning", "software")}


def test_a_gpu_that_alone_has_no_fabric_state_is_unchecked():
    run = node(count=2, expect="2x H100 SXM")
    joined = run.health["gpu0"].before | {"fabric_state": 3}
    health = run.health | {"gpu0": replace(run.health["gpu0"], before=joined, after=joined)}
    assert problems(replace(run, health=health)) == {"fabric": ("unknown", "unmeasured")}


def test_ports_that_were_not_read_do_not_pass():
    first, *others = fleet_of(3)
    assert outcomes([first, *map(networked, others)])[0] is NOT_FULLY_CHECKED
    assert outcomes([replace(first, network=Network({"mlx5_0/1": port()}))]) == [NOT_FULLY_CHECKED]
