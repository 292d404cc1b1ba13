"""The links between GPUs, on synthetic nodes. Nothing here was measured."""

from dataclasses import replace

import pytest

from tests.support.cards import H100
from tests.support.fleets import fully_checked
from tests.support.synthetic import gpu_of, make_run, numbers, scaled, with_links
from warpmeter.hardware.devices import SWITCH, Board
from warpmeter.kernels.interconnect.gpu import nvlinks_between
from warpmeter.reports.analysis import analyse
from warpmeter.reports.views.families import family_sections
from warpmeter.runner.choices import RunOptions
from warpmeter.runner.plan import RunPlan

NODE = fully_checked(make_run(gpus=8, cpu=False, quick=True, expect="8x H100 SXM"))


def every_pair(link, nvlinks=0):
    """A `link` argument of `with_links` that joins all pairs of GPUs in the same way."""
    return lambda a, b: (link, nvlinks)


PCIE = every_pair("pcie")
HOST = every_pair("host")
UNCOUNTED_NVLINK = every_pair("nvlink", nvlinks=0)


def failing(run):
    """The checks that stand in the way of acceptance."""
    checks = [check for check in analyse(run).verdict.checks if check.fails or check.is_unchecked]
    return {(check.device, check.name, check.cause) for check in checks}


def slow(*devices):
    return {(device, "interconnect", "slow link") for device in devices}


ALL_BUT_LAST_SLOW = slow(*(f"gpu{index}" for index in range(7)))


def same_socket(a, b):
    return a // 4 == b // 4


@pytest.mark.parametrize(
    ("how", "found"),
    [
        ({}, set()),
        ({"gbps": lambda a, b: 335}, set()),
        ({"gbps": lambda a, b: 330 if (a, b) == (5, 2) else 390}, slow("gpu2")),
        ({"gbps": lambda a, b: 330 if 6 in (a, b) else 390}, slow("gpu6")),
        ({"gbps": lambda a, b: 250}, ALL_BUT_LAST_SLOW),
        ({"gbps": lambda a, b: 470 if (a, b) == (1, 0) else 390}, {("gpu0", "interconnect", "unmeasured")}),
        ({"bus_gbps": 200}, {("", "allreduce", "slow link")}),
        ({"link": UNCOUNTED_NVLINK}, set()),
        ({"link": UNCOUNTED_NVLINK, "gbps": lambda a, b: 40}, ALL_BUT_LAST_SLOW),
        ({"link": UNCOUNTED_NVLINK, "bus_gbps": 15}, {("", "allreduce", "slow link")}),
        (
            {
                "gbps": lambda a, b: 37 if 3 in (a, b) else 390,
                "link": lambda a, b: ("host", 0) if 3 in (a, b) else ("nvlink", 18),
            },
            {("gpu3", "interconnect", "dead link")},
        ),
    ],
)
def test_modules_are_held_to_nvlink_and_to_each_other(how, found):
    assert failing(with_links(NODE, **how)) == found


@pytest.mark.parametrize(("bus_gbps", "found"), [(330, set()), (80, {("", "allreduce", "slow link")})])
def test_on_a_direct_mesh_the_all_reduce_is_held_to_all_of_a_gpus_links(bus_gbps, found):
    node = fully_checked(make_run(gpus=4, cpu=False, quick=True, expect="4x H100 SXM"))
    meshed = tuple(replace(gpu, board=replace(gpu.board, nvlinks=("A",) * 18)) for gpu in node.gpus)
    run = with_links(
        replace(node, gpus=meshed), gbps=lambda a, b: 130, link=every_pair("nvlink", 6), bus_gbps=bus_gbps
    )
    assert failing(run) == found


def test_a_starved_host_is_a_warning():
    run = with_links(NODE)
    halved = analyse(scaled(run, 0.5, lambda result: result.name == "host_all")).verdict
    starved = analyse(scaled(run, 0.05, lambda result: result.name == "host_all")).verdict
    assert starved.accepted
    assert "Warning: interconnect" in starved.summary
    assert "Warning" not in halved.summary


@pytest.mark.parametrize(
    ("how", "found"),
    [
        ({"gbps": lambda a, b: 20 if 3 in (a, b) else 52, "link": PCIE}, set()),  # alone on its socket
        ({"gbps": lambda a, b: 52 if same_socket(a, b) else 20, "link": PCIE, "bus_gbps": 9}, set()),
        ({"gbps": lambda a, b: 52 if a != 3 else 15, "link": PCIE}, slow("gpu3")),
        ({"gbps": lambda a, b: 22, "link": HOST}, set()),
        ({"gbps": lambda a, b: 2 if 0 in (a, b) else 22, "link": HOST}, slow("gpu0")),
        (  # bridges between neighbours
            {
                "gbps": lambda a, b: 257 if a // 2 == b // 2 else 40,
                "link": lambda a, b: ("nvlink", 12) if a // 2 == b // 2 else ("pcie", 0),
                "bus_gbps": 25,
            },
            set(),
        ),
    ],
)
def test_cards_in_slots_are_held_to_the_link_that_they_have(how, found):
    in_slots = tuple(replace(gpu, name="In a slot") for gpu in NODE.gpus)
    assert failing(with_links(replace(NODE, gpus=in_slots, expect="8x In a slot"), **how)) == found


def test_only_an_order_requires_the_links_and_then_every_pair():
    assert failing(replace(NODE, expect="")) == set()
    assert "Not fully checked. " in analyse(NODE).verdict.summary
    assert failing(NODE) == {("", "interconnect", "unmeasured"), ("", "allreduce", "unmeasured")}
    run = with_links(NODE)
    kept = tuple(result for result in run.results if result.params.get("pair") != "gpu6-gpu2")
    assert failing(replace(run, results=kept)) == {("", "interconnect", "unmeasured")}


def test_the_report_has_the_matrix_and_its_heat_map():
    run = with_links(NODE, lambda a, b: 200 if (a, b) == (5, 2) else 390)
    peers, all_reduce, host = family_sections(analyse(run).rows.where(family="interconnect"))
    assert numbers(*peers.answer) == {390, 86.7, 200}
    assert "from gpu5 to gpu2" in peers.answer[0]
    assert 780 in numbers(*peers.details)
    assert peers.table.set_index(["GB/s", "From"]).loc[("one way", "gpu5"), "to gpu2"] == "200 NV18"
    assert peers.figures[0].axes[0].collections[0].get_array()[5, 2] == pytest.approx(200)
    assert {8, 456} <= numbers(*all_reduce.answer)
    assert numbers(*host.answer) == {90, 45}


def test_links_are_counted_by_where_they_lead():
    def gpu(address, *ends):
        return replace(H100, pci_bus_id=address, board=Board(nvlinks=ends))

    assert nvlinks_between(gpu("a", *[SWITCH] * 18), gpu("b", *[SWITCH] * 16)) == 16
    assert nvlinks_between(gpu("a", "B", "B", "C"), gpu("b", "A", "A", "D")) == 2
    assert nvlinks_between(gpu("a", "C"), gpu("b", "D")) == nvlinks_between(H100, H100) == 0


def rounds(cores=16, gpus=NODE.gpus, sustain_cpu=False, sustain_s=0, **changes):
    """For each round of a session: how many jobs run at once, and what the first of them measures."""
    fields = {"families": ("fma", "interconnect"), "cpu": replace(NODE.cpu, cores=tuple(range(cores)))}
    run = replace(NODE, gpus=gpus, devices=(*(gpu.device for gpu in gpus), "cpu"), **fields | changes)
    options = RunOptions(only=run.families, device=["all", "cpu"] if sustain_cpu else [], sustain_s=sustain_s)
    made = RunPlan(run, options).steps()
    return [(len(jobs), "+".join(jobs[0].parts) if jobs[0].gpu else "cpu") for jobs in made if jobs]


def test_only_what_disturbs_no_other_gpu_is_measured_at_once(monkeypatch):
    monkeypatch.setattr("warpmeter.hardware.host.memory_bytes", lambda: (1 << 40, 1 << 40))
    first = [(1, "node")]
    in_turn = [(1, "alone+device")] * 8
    last = [(1, "cpu")]
    assert rounds() == [*first, *[(1, "alone")] * 8, (8, "device"), *last]
    assert rounds(cores=6)[-3:-1] == [(6, "device"), (2, "device")]
    slices = tuple(gpu_of(index, pci_bus_id="0000:01:00.0") for index in range(8))
    assert rounds(expect="") == rounds(cores=1) == rounds(gpus=slices) == first + in_turn + last


def test_the_cpu_sustains_its_load_beside_gpus_only_if_asked():
    assert [count for count, _ in rounds(sustain_s=9, expect="")[10:]] == [8]
    assert [count for count, _ in rounds(sustain_s=9, expect="", sustain_cpu=True)[10:]] == [8, 1]
    assert rounds(sustain_s=9, gpus=()) == [(1, "cpu")] * 2
