"""The page about several machines, in Markdown and in the terminal."""

import re
from dataclasses import replace

import pytest

from tests.support.fleets import fleet_of, fully_checked, without_family
from tests.support.synthetic import gpu_of, make_run, scaled, with_links
from warpmeter.reports.analysis import analyse
from warpmeter.reports.analysis.acceptance import judge_order, without_order
from warpmeter.reports.render.markdown import markdown
from warpmeter.reports.render.terminal import plain
from warpmeter.reports.views.machines.page import machines_report
from warpmeter.reports.views.machines.side_by_side import family_section
from warpmeter.reports.views.machines.summary import machines_summary

QUICK = make_run(quick=True)


def by_label(runs):
    return {run.label: run for run in runs}


def ordered(runs, waived=()):
    return judge_order(by_label(runs), expect="1x H100 SXM", wanted=None, waived=waived)


def section_named(page, name):
    (section,) = (section for section in page.sections if section.name == name)
    return section


def slow(run, *families, factor=0.6):
    return scaled(run, factor, lambda row: row.family in families and row.device != "cpu")


def test_runs_side_by_side():
    second = replace(without_family(QUICK, "tensor"), versions=QUICK.versions | {"driver": "590.2"})
    second = scaled(second, 0.8, lambda row: row.device == "gpu0" and row.params.get("op") == "read")
    cluster = without_order({"run0": QUICK, "a|b": second})
    page, csv_tables = machines_report(cluster)

    text = markdown(page)
    assert "| What | run0 | a\\|b |\n| --- | --: | --: |\n| driver | 580.1 | 590.2 |\n\n" in text
    assert "The largest loss is GPU DRAM read: 25% slower." in text
    worst = section_named(page, "headlines").table.iloc[0]
    assert (worst["Benchmark"], worst["a|b: speed"]) == ("GPU DRAM read", "25% slower")
    assert section_named(page, "bandwidth").question not in text
    assert max(map(len, plain(machines_summary(cluster, page)).splitlines())) <= 80

    slower = csv_tables["comparison.csv"].query("difference == 'slower'")
    assert list(slower["speed_ratio"]) == pytest.approx([0.8, 0.8])


def test_without_headline_results_the_summaries_show_every_benchmark():
    run = make_run(cpu=False)
    run = replace(run, results=tuple(row for row in run.results if row.family == "patterns"))
    cluster = without_order({"a": run, "b": scaled(run, 0.5)})
    page = machines_report(cluster).page
    assert markdown(page).count("| 2x slower |") == len(run.results)
    assert "patterns, GPU cupy: any" in plain(machines_summary(cluster, page))


def test_a_result_from_a_shared_gpu_is_plotted_as_too_noisy_to_tell():
    shared = replace(QUICK, results=tuple(replace(row, flags=("shared",)) for row in QUICK.results))
    page = machines_report(without_order({"a": QUICK, "b": scaled(shared, 0.5)})).page
    figure = section_named(page, "headlines").figures[0]
    assert {text.get_text() for text in figure.axes[0].texts} == {"cannot tell"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("factor", [0.6, 0.7, 0.8])
def test_a_plot_of_small_changes_is_drawn_without_a_warning(factor):
    page = machines_report(without_order({"a": QUICK, "b": slow(QUICK, "bandwidth", factor=factor)})).page
    figure = section_named(page, "headlines").figures[0]
    assert "1x" in [label.get_text() for label in figure.axes[0].get_xticklabels()]


def test_curves_are_overlaid():
    run = make_run(cpu=False)
    runs = {"a": analyse(run), "_b": analyse(scaled(run, 0.5))}
    (figure,) = family_section("latency", runs, []).figures
    first, second = (line.get_ydata() for line in figure.axes[0].lines if len(line.get_ydata()))
    assert list(second) == pytest.approx([2 * ns for ns in first])
    assert [text.get_text() for text in figure.legends[0].texts] == ["a", "_b"]


def test_a_fleet_names_its_outliers():
    runs = fleet_of(12)
    runs[3] = slow(runs[3], "bandwidth", factor=0.85)
    runs[5] = without_family(runs[5], "tensor")
    runs[7] = replace(runs[7], versions=QUICK.versions | {"driver": "535.1"})
    runs[9] = replace(make_run(gpus=0, quick=True), label="node9")
    cluster = without_order(by_label(runs))
    page, csv_tables = machines_report(cluster)

    gpu = gpu_of(3)
    for text in (markdown(page), plain(machines_summary(cluster, page))):
        assert gpu.uuid in text
        assert gpu.pci_bus_id in text
        assert "node9: no GPU" in text
    assert "| driver | 580.1 | 535.1 | node7 |" in markdown(page)
    assert list(section_named(page, "ranking").table["Node"][:2]) == ["node3 gpu0", "node5 gpu0"]

    table = csv_tables["fleet.csv"]
    assert set(table.query("outlier")["run"]) == {"node3", "node5"}
    assert list(table.iloc[-1][["rank", "run"]]) == [11, "node3"]
    assert "32-way divergence (GFLOP/s)" in table


def test_an_order_gets_the_fleets_page_under_its_verdict():
    runs = fleet_of(10)
    runs[4] = slow(runs[4], "bandwidth")
    fleet = machines_report(without_order(by_label(runs)))
    order = machines_report(ordered(runs))

    assert fleet.page.verdict == ["Failed its own verdict: node4 (gpu0)."]
    assert order.page.verdict == ["Return this node: node4 (gpu0)."]
    assert order.page.lead == fleet.page.lead
    assert order.csv_tables["fleet.csv"].equals(fleet.csv_tables["fleet.csv"])
    assert section_named(order.page, "ranking").table.equals(section_named(fleet.page, "ranking").table)
    for page in (order.page, fleet.page):
        assert list(section_named(page, "faults").table["Check"]) == ["dram"]


def with_sensors(run, family, **readings):
    def changed(row):
        return replace(row, evidence=row.evidence | {"sensors": row.sensors | readings}, flags=("throttled",))

    return replace(run, results=tuple(changed(row) if row.family == family else row for row in run.results))


def test_one_fault_is_one_row_with_its_consequences():
    runs = fleet_of(4)
    runs[0] = replace(runs[0], complete=False)
    runs[1] = with_sensors(slow(runs[1], "fma"), "fma", throttle=["thermal"])
    runs[2] = slow(runs[2], "bandwidth", "transfer", factor=0.4)
    page = machines_report(ordered(runs)).page

    faults = section_named(page, "faults").table
    assert faults[["Node", "Check"]].to_numpy().tolist() == [
        ["node0", "complete"],
        ["node1", "heat"],
        ["node2", "dram"],
        ["node2", "pcie"],
    ]
    assert re.findall(r"(\w+): ", faults["Consequences"][1]) == ["fp32", "fp64", "twins"]
    assert faults["Expected"][2] == "2,280 GB/s or more (datasheet: 3,350 GB/s)"
    evidence = section_named(page, "evidence")
    assert list(evidence.table["Check"][1:5]) == ["heat", "and so fp32", "and so fp64", "and so twins"]
    assert evidence.question not in markdown(page)


def test_a_throttle_is_named_only_where_it_explains_the_result():
    runs = [with_sensors(run, "tensor", throttle=["power_cap"]) for run in fleet_of(6)]
    runs[1] = slow(runs[1], "bandwidth")
    runs[2] = slow(runs[2], "tensor")
    capped = slow(runs[3], "tensor")
    clocked_lower = (replace(row, clocks_mhz=(1000.0,) * len(row.samples_s)) for row in capped.results)
    runs[3] = replace(
        capped,
        results=(
            *(row for row in capped.results if row.family != "tensor"),
            *(row for row in clocked_lower if row.family == "tensor"),
        ),
    )
    table = machines_report(ordered(runs)).csv_tables["fleet.csv"]
    assert set(table.query("outlier")["run"]) == {"node1", "node2", "node3"}
    assert list(table[table["findings"].str.contains("throttled")]["run"]) == ["node3"]


def test_no_outlier_is_called_as_expected():
    runs = fleet_of(6)
    runs[1] = slow(runs[1], "launch", factor=0.2)
    cluster = ordered(runs)
    page = machines_report(cluster).page
    assert "node1" in page.lead[0]
    assert section_named(page, "open").answer == ["Warning: twins on node1."]
    assert page.tone == "good"


def test_what_was_waived_or_not_checked_is_said_once_for_all_nodes():
    runs = [without_family(run, "memory") for run in fleet_of(3)]
    runs[1] = slow(runs[1], "bandwidth")
    page = machines_report(ordered(runs, waived=["dram"])).page
    not_checked, waived, _, remedy = section_named(page, "open").answer
    assert waived == "Waived: dram on node1."
    assert not_checked == "Not checked: memory on every node."
    assert "--waive memory" in remedy
    assert (page.title, page.tone) == ("3 nodes were not fully checked", "open")


def test_a_fault_that_every_gpu_has_is_one_row():
    run = slow(fully_checked(with_links(make_run(gpus=4, cpu=False, quick=True))), "transfer", factor=0.5)
    page = machines_report(judge_order({"a": run}, expect="4x H100 SXM", wanted=None, waived=())).page
    (fault,) = section_named(page, "faults").table.to_dict("records")
    assert (fault["GPU"], fault["Cause"]) == ("all, such as gpu0", "host")
    assert "MHz" not in fault["Measured"]
    assert page.verdict == ["Return this node: a (gpu0, gpu1, gpu2, gpu3)."]


def test_an_experimental_kernel_that_fails_everywhere_is_a_notice():
    failed = replace(
        QUICK.results[0], name="novel", label="", experimental="novel", status="failed", reason="no"
    )
    runs = [replace(run, results=(*run.results, failed)) for run in fleet_of(2)]
    (notice,) = machines_report(ordered(runs)).page.notices
    assert notice.startswith("In node0 and node1: ")
    assert "may be our bug" in notice
