"""Each question's answer against the synthetic values. The tests hold its numbers, and not its wording."""

import math
import random
import re
from dataclasses import replace

import numpy as np
import pytest

from tests.support.stored_runs import ON_GPU
from tests.support.suite import CPU, KIB, MIB, listed_rows
from tests.support.synthetic import (
    make_run,
    metered,
    numbers,
    result,
    scaled,
    sustained,
    with_fine_detail,
    with_todays_tensors,
)
from warpmeter.reports.analysis import analyse
from warpmeter.reports.analysis.memory_levels import named_levels
from warpmeter.reports.analysis.rows import Unmeasured
from warpmeter.reports.views.families import family_sections, questions

RUN = with_fine_detail(make_run())
FAMILIES = sorted({row.family for row in RUN.results})


def paragraphs(run, name):
    """Return the answer to the question of this name, without drawing its plots."""
    for family in FAMILIES:
        for question in questions(family):
            if question.name == name:
                return question.paragraphs(analyse(run).rows.where(family=family))
    raise KeyError(name)


def stated_numbers(run, name):
    return numbers(*paragraphs(run, name))


def only(wanted, run=RUN):
    """Keep only the wanted rows of a run."""
    return replace(run, results=tuple(filter(wanted, run.results)))


def having(**params):
    """Make a test of whether a row has these parameters."""
    return lambda row: params.items() <= row.params.items()


def cpu_levels(run):
    return named_levels(analyse(run).rows.where(device="cpu", name="ladder"))


def cpu_latencies_ns(run):
    return {level.name: level.ns.value for level in cpu_levels(run)}


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("fma", {60.2, 99, 2, 64, 16}),  # TFLOP/s, share, fp64's ratio, FLOP a cycle, AVX-512 over scalar
        ("tensor", {740, 989, 67}),
        ("bandwidth", {3150, 94, 6000}),
        ("bandwidth-access", {16, 32}),
        ("roofline", {19.1, 95}),
        ("latency", {150, 270, 50, 16, 32, 100}),
        ("transfer", {54.9, 87.1, 63}),
        ("launch", {3.4, 20.4, 6, 100, 30}),
        ("divergence", {32, 1, 7, 21}),  # the last two are a misprediction's ns and cycles
        ("divergence-arms", {8, 64}),
        ("occupancy", {67584, 16, 8, 4, 7.2}),
        ("occupancy-registers", {64, 8}),
        ("occupancy-in-flight", {12}),
        ("vector", {100, 4, 75}),
        ("patterns", {5, 8}),
        ("offload", {16, 64}),  # copied: at no size up to 16 Mi elements; resident: from 64 Ki
        ("offload-baselines", {2890}),
        ("instructions", {4, 128, 58, 5, 2, 12}),
        ("sync", {22, 84, 11, 550, 1100, 45}),
        ("sync-atomics", {32, 200, 1024, 3, 12}),
        ("hierarchy", {8000, 3000, 32, 80, 30}),
        ("hierarchy-loaded", {340, 900, 2800, 28}),
        ("hierarchy-tlb", {16, 140, 190}),
        ("hierarchy-shared", {5000, 1.25, 2}),
    ],
)
def test_the_answer_recovers_the_synthetic_values(name, wanted):
    assert wanted - stated_numbers(RUN, name) == set()


def test_the_nearest_and_the_farthest_core_are_stated():
    farther = result("cpu/sync/core_to_core/numba", 90, "ns", {"core": 2})
    assert {45, 90} <= stated_numbers(replace(RUN, results=(*RUN.results, farther)), "sync")


def test_every_benchmark_of_the_suite_belongs_to_a_question():
    for family, name in {(row.family, row.name) for row in listed_rows()}:
        if questions(family):
            assert any(name in question.benchmarks for question in questions(family)), (family, name)


def test_tensor_rows_without_a_burst_are_shown_but_not_called_sustained():
    rows = analyse(ON_GPU).rows.where(family="tensor")
    (section,) = family_sections(rows)
    assert not re.search("sustain|burst", " ".join([*section.answer, *section.details, section.note]))
    assert [figure.get_suptitle() for figure in section.figures] == ["Every kernel"]
    assert len(section.table) == len(rows)


def test_the_instruction_table_has_the_machine_code_and_both_expectations():
    run = scaled(RUN, 0.5, lambda row: row.name == "throughput")
    (section,) = family_sections(analyse(run).rows.where(family="instructions"))
    fma, division, *_ = section.table.to_dict("records")
    assert list(fma.values()) == ["GPU", "fma.f32", "FFMA", "4.00", "4", "64.0", "128"]
    assert division["Instruction"].endswith("(9 instructions)")
    assert division["Documented"] == ""
    assert "but not fma.f32" in section.answer[0]
    assert section.is_open


@pytest.mark.parametrize(("slow_bytes", "reach_mib"), [({4 * MIB}, 16), ({8 * MIB, 16 * MIB}, 4)])
def test_only_a_rise_that_lasts_is_the_reach_of_the_tlb(slow_bytes, reach_mib):
    run = scaled(RUN, 0.5, lambda row: row.name == "tlb" and row.params["bytes"] in slow_bytes)
    gpu, cpu = paragraphs(run, "hierarchy-tlb")
    assert numbers(gpu) == {reach_mib, 140, 32, 190}  # the sweep ends at 32 GiB
    assert numbers(cpu) == {reach_mib, 140, 64, 190}  # and here at 64 MiB


def test_pinned_copies_have_a_break_even_of_their_own():
    heavy = paragraphs(RUN, "offload")[0].split("Against ")[2]
    sizes = re.findall(r"from (pageable|pinned) memory, the GPU wins from (\d+ ?\w*) elements", heavy)
    assert sizes == [("pageable", "16 Ki"), ("pinned", "1 Ki")]


@pytest.mark.parametrize(("factor", "cause"), [(1, "from the bytes in flight"), (0.625, "accounts for 50%")])
def test_the_control_tells_width_from_bytes_in_flight(factor, cause):
    run = scaled(RUN, factor, lambda row: row.name == "scalar_loads")
    assert cause in paragraphs(run, "vector")[0]


def test_a_loop_keeps_its_lane_utilisation():
    (loop,) = (row for row in RUN.results if row.id == "gpu0/divergence/loops/cupy/trips=random")
    assert round(100 * loop.evidence["lane_utilisation"], 1) in stated_numbers(RUN, "divergence-loops")


@pytest.mark.parametrize(
    ("name", "factor", "wanted", "gone", "new"),
    [
        ("divergence", 6, having(form="branch", order="random"), {21}, set()),
        ("vector", 0.4, having(components=3), {100}, {40}),
        ("patterns", 0.1, having(form="fused"), {5}, {2}),
        ("occupancy", 0.5, having(chains=1), {67584}, {50}),
        ("offload", 100, having(data="copied", elements=256 * KIB), set(), {256}),
        ("offload-baselines", 0.1, having(baseline="all_cores"), {181}, {1810}),
    ],
)
def test_the_answer_follows_values_that_fall_the_other_way(name, factor, wanted, gone, new):
    before = stated_numbers(RUN, name)
    after = stated_numbers(scaled(RUN, factor, wanted), name)
    assert gone <= before - after
    assert new <= after - before


def gpu_load_with_dram():
    load = sustained()
    trace = load.evidence["trace"] | {"dram_gbps": [3050] * len(load.samples_s)}
    return replace(load, evidence={"trace": trace})


@pytest.mark.parametrize("family", [*FAMILIES, "sustain"])
def test_no_sentence_or_plot_drops_out_of_a_whole_run(family, monkeypatch):
    """A mistyped benchmark or value would look like one that was not measured."""
    run = with_todays_tensors(RUN, gpu_load_with_dram(), sustained("cpu", 400))
    rows = analyse(run).rows.where(family=family)
    missed = []
    monkeypatch.setattr(Unmeasured, "__init__", lambda _, what: missed.append(what))
    for question in questions(family):
        if question.name != "offload-copies":  # which stands in where there are no rows of the CPU
            assert question.answer(rows).answer
    assert set(missed) <= {"roofs"}  # a CPU has no stated ones


def test_a_mistyped_key_is_an_error():
    rows = analyse(RUN).rows
    peak = rows.get("peak", device="gpu0", dtype="fp32")
    for mistake in (
        lambda: peak["dtpye"],
        lambda: peak["regsiters"],
        lambda: rows.where(dtpye="fp32"),
        lambda: rows.along("dtpye", "peak"),
    ):
        with pytest.raises(KeyError):
            mistake()
    with pytest.raises(Unmeasured):
        peak["page_bytes"]


def test_the_prediction_needs_no_other_family():
    gpu, _ = paragraphs(only(lambda row: row.family == "occupancy"), "occupancy")
    assert re.findall(r"predicts (\d+)", gpu) == ["16", "8", "4", "4"]


def test_a_narrow_link_is_noted():
    narrow = {"sensors": {"pcie_generation": 4, "pcie_width": 8}}
    run = replace(RUN, results=tuple(replace(row, evidence=narrow) for row in scaled(RUN, 0.25).results))
    assert {4, 15.8, 5} <= stated_numbers(run, "transfer")


def test_a_sweep_that_ends_early_does_not_call_a_cache_dram():
    run = only(lambda row: row.params.get("bytes", math.inf) <= 8 * MIB)
    assert cpu_latencies_ns(run) == pytest.approx({"L1": 1.33, "L2": 4.5, "L3": 16})


def test_a_ledge_inside_a_cache_is_no_level_and_a_missing_cache_is_named():
    run = only(lambda row: row.device == "cpu" and row.name == "ladder")
    run = scaled(run, 0.5, lambda row: 256 * KIB < row.params["bytes"] <= MIB)
    run = scaled(run, 0.16, lambda row: MIB < row.params["bytes"] <= 24 * MIB)
    assert cpu_latencies_ns(run) == pytest.approx({"L1": 1.33, "L2": 4.5, "DRAM": 100})
    assert 32 in stated_numbers(run, "latency")  # the MiB of L3 that the OS states


def test_a_last_cache_that_neighbours_have_taken_does_not_lend_its_name_to_l2():
    sizes_bytes = [round(4 * KIB * 2 ** (step / 4)) for step in range(65)]
    corners_kib = [4, 46, 52, 800, 1000, 1400, 2000, 2400, 2800]
    corners_ns = [1.3, 1.3, 5, 5.5, 11, 17, 22, 110, 170]
    curve_ns = np.interp(sizes_bytes, np.multiply(corners_kib, KIB), corners_ns)
    sweep = tuple(
        result("cpu/latency/ladder/numba", ns, "ns", {"bytes": size_bytes})
        for size_bytes, ns in zip(sizes_bytes, curve_ns, strict=True)
    )
    levels = cpu_levels(replace(RUN, results=sweep))
    assert [level.name for level in levels] == ["L1", "L2", "DRAM"]
    assert levels[1].capacity_bytes == pytest.approx(860 * KIB, 0.01)


def test_levels_are_not_named_by_guess():
    run = replace(RUN, cpu=replace(CPU, cache_bytes=()))
    assert [level.name for level in cpu_levels(run)] == ["level 1", "level 2", "level 3", "level 4"]


def test_sustained_load():
    run = replace(RUN, results=(metered(sustained(), 700), sustained("cpu", 400, sensors=False)))
    (section,) = family_sections(analyse(run).rows)
    (question,) = questions("sustain")
    gpu, cpu = map(numbers, question.paragraphs(analyse(run).rows))
    assert {54.2, 90, 60.2, 700, 77.4} <= gpu
    assert cpu == {59.9, 360, 90, 400, 3000, 2700}
    assert [figure.axes[0].get_ylabel().split()[0] for figure in section.figures] == [
        *("throughput", "clock", "power", "temperature"),
        *("throughput", "clock"),
    ]


def test_a_users_kernel_gets_a_section_and_a_place_on_the_roofline():
    own = result("gpu0/bench_saxpy.py/saxpy/cupy", 335.2, "GFLOP/s", evidence={"flop_per_byte": 0.125})
    (section,) = family_sections(analyse(replace(RUN, results=(own,))).rows)
    assert numbers(*section.answer) == {335, 80}
    assert section.table["Of the peak"].tolist() == ["80.0%"]
    roof, point = (line.get_xydata() for line in section.figures[-1].axes[0].lines)
    assert point.tolist() == [[0.125, pytest.approx(335.2)]]
    assert roof[-1, 1] == pytest.approx(66900)


def test_the_ladder_plot_has_bands_sizes_and_named_levels():
    (section,) = family_sections(analyse(only(lambda row: row.family == "latency")).rows)
    axes = section.figures[0].axes[0]
    assert [text.get_text() for text in axes.texts] == ["L1", "L2", "far L2", "DRAM"]
    assert [tick.get_text() for tick in axes.get_xticklabels()][-2:] == ["8 MiB", "128 MiB"]
    assert axes.get_yticks()[-1] >= 380
    assert len(axes.collections) == 2
    assert [line.get_linestyle() for line in axes.lines] == ["-", "-", "--"]


def test_identical_gpus_are_represented_by_one_that_has_the_rows():
    run = only(lambda row: row.device != "gpu0" or row.name == "latency", make_run(gpus=3, cpu=False))
    assert [gpu.device for gpu in analyse(run).gpus] == ["gpu1"]


def _damaged(row, generator):
    """Return the row as it is, or with one of the faults that a real row can have."""
    return generator.choice(
        [
            row,
            row,
            replace(row, clocks_mhz=()),
            replace(row, clocks_mhz=(0.0,) * len(row.samples_s)),
            replace(row, evidence={}),
            replace(row, samples_s=(math.nan,) * len(row.samples_s)),
            replace(row, samples_s=tuple(sample * generator.uniform(1, 30) for sample in row.samples_s)),
            replace(row, status="failed", samples_s=(), clocks_mhz=()),
        ]
    )


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_any_subset_of_rows_gets_an_answer_with_no_holes(family):
    generator = random.Random(family)
    for share in (0.1, 0.4, 0.9):
        kept = [row for row in RUN.results if row.family == family and generator.random() < share]
        rows = analyse(replace(RUN, results=tuple(_damaged(row, generator) for row in kept))).rows
        sections = family_sections(rows)
        table_lines = sum(len(section.table) for section in sections if section.table is not None)
        if family == "instructions":  # where latency and throughput share a line
            assert table_lines == len({(row.result.device, row["op"]) for row in rows})
        else:
            assert table_lines == len(rows) + len(rows.doubted_beside())
        for section in sections:
            assert section.answer
            assert not re.search(r"\b(nan|inf|None|unknown)\b", " ".join(section.answer))
            assert all(figure.axes[0].has_data() for figure in section.figures)


def test_a_users_numeric_parameter_is_drawn_as_lines_and_the_rest_as_bars():
    points = [("softmax", {"n": n, "provider": name}) for name in "ab" for n in (64, 1024, 256)]
    points += [("sort", {"n": 1}), ("sort", {"n": 2})]
    own = [
        result(f"cpu/bench_a.py/{name}/python", value, "GB/s", params, own=True)
        for value, (name, params) in enumerate(points, 1)
    ]
    (section,) = family_sections(analyse(replace(RUN, results=tuple(own))).rows)
    swept, bars = (figure.axes[0] for figure in section.figures)
    lines = {line.get_label().strip(): line for line in swept.lines}
    assert list(lines) == ["provider=a", "provider=b"]
    assert list(lines["provider=b"].get_xdata()) == [64, 256, 1024]
    assert list(lines["provider=b"].get_ydata()) == pytest.approx([4, 6, 5], rel=0.01)
    assert (swept.get_xlabel(), len(bars.patches)) == ("n", 2)
