"""The verdicts of `warpmeter check` and `accept`, as a user gets them."""

import json
from dataclasses import replace

import pytest

from tests.support.cards import H100
from tests.support.gate_runs import (
    CPU_PEAK,
    DRAM,
    ENQUEUE,
    PEAK,
    STRIDE,
    SUITE,
    Project,
    foreign,
    ours,
    warpmeter,
)
from warpmeter.hardware.devices import Cpu

ON_GPU = [id_ for id_ in SUITE if id_.startswith("gpu0")]
SLOW_CARD = dict.fromkeys(ON_GPU, 1.13)
BUSY = {DRAM: {"flags": ("shared",)}}
A = "tests/x.py::test_a"


@pytest.fixture
def empty(tmp_path, monkeypatch):
    return Project(tmp_path, monkeypatch)


@pytest.fixture
def project(empty):
    empty.add(map(ours, range(10)))
    return empty


def test_a_steady_run_passes_and_nothing_is_written(project):
    run = project.save(ours(10))
    before = {path: path.stat().st_mtime_ns for path in project.root.rglob("*")}
    answer = warpmeter("check", run, "--history", project.history)
    assert answer.status == 0
    assert answer.out.splitlines()[:2] == [
        "Passed: 5 benchmarks are unchanged.",
        "Of those that cannot fail the gate, 1 benchmark is unchanged.",
    ]
    assert {path: path.stat().st_mtime_ns for path in project.root.rglob("*")} == before


def test_a_verdict_has_its_size_and_what_was_detectable(project):
    answer = project.check(ours(10, {DRAM: 1.25, ENQUEUE: 0.7}))
    assert (answer.status, answer.moved) == (1, {DRAM: "regressed", ENQUEUE: "improved"})
    assert answer[DRAM]["change"] == pytest.approx(0.25, abs=0.01)
    assert answer[ENQUEUE]["change"] == pytest.approx(-0.3, abs=0.01)
    assert [answer[id_]["detectable"] for id_ in (PEAK, DRAM, ENQUEUE)] == pytest.approx(
        [0.02, 0.05, 0.1], abs=0.003
    )


def test_every_run_must_agree(project):
    slow = ours(10, {DRAM: 1.3})
    assert project.check(slow, ours(11, {DRAM: 1.2})).status == 1
    for other in (ours(11), ours(11, ids=[PEAK], families=("fma",))):
        answer = project.check(slow, other)
        assert (answer.status, answer.moved) == (0, {DRAM: "inconclusive"})


def test_only_headline_figures_fail(project):
    answer = project.check(ours(10, {STRIDE: 2}))
    assert (answer.status, answer.moved) == (0, {STRIDE: "regressed"})


def test_compute_is_also_judged_per_cycle_and_memory_is_not(project):
    boosted = project.check(ours(10, rows={id_: {"mhz": 1980 * 1.04} for id_ in (PEAK, DRAM)}))
    assert (boosted.status, boosted.moved) == (1, {PEAK: "regressed"})
    assert boosted[PEAK]["per_cycle"]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({}, "unexplained"),
        ({"rows": {PEAK: {"mhz": 1584.0}}}, "the clock or a throttle (clock 1980 to 1584 MHz)"),
        ({"rows": {PEAK: {"evidence": {"code_hash": "new"}}}}, "different machine code"),
        ({"rows": {PEAK: {"evidence": {"shape": {"block": 64}}}}}, "a different launch configuration"),
        ({"versions": {"driver": "580"}}, "a new driver or library (driver 570 to 580)"),
    ],
)
def test_the_likely_cause_is_named_and_stays_in_the_series(project, more, cause):
    row = project.check(ours(10, {PEAK: 1.25}, **more))[PEAK]
    assert (row["verdict"], row["cause"]) == ("regressed", cause)


def test_a_throttle_is_named(project):
    row = project.check(ours(10, {DRAM: 1.25}, {DRAM: {"flags": ("throttled",)}}))[DRAM]
    assert row["cause"] == "the clock or a throttle (throttled)"


def test_a_busy_device_is_no_evidence(project):
    busy = ours(10, {DRAM: 1.5}, {DRAM: {"flags": ("shared",)}})
    assert project.check(busy).moved == {DRAM: "inconclusive"}
    assert project.check(busy, ours(11, {DRAM: 1.5})).status == 1


def test_busy_nights_do_not_blind_the_gate(empty):
    empty.add(
        ours(day, {DRAM: 1.5}, {DRAM: {"flags": ("shared",)}}) if day % 2 else ours(day) for day in range(12)
    )
    assert empty.check(ours(12, {DRAM: 1.1})).moved == {DRAM: "regressed"}


@pytest.mark.parametrize(
    ("slow_samples", "on_host", "on_device"),
    [(9, "unchanged", "unchanged"), (11, "inconclusive", "regressed"), (17, "regressed", "regressed")],
)
def test_on_the_host_the_interval_of_the_median_must_agree(project, slow_samples, on_host, on_device):
    samples_s = (1e-3,) * (20 - slow_samples) + (1.5e-3,) * slow_samples
    interrupted = {"samples_s": samples_s, "clocks_mhz": (1980.0,) * 20}
    verdicts = project.check(ours(10, rows=dict.fromkeys([CPU_PEAK, ENQUEUE, DRAM], interrupted))).verdicts
    assert [verdicts[id_] for id_ in (CPU_PEAK, ENQUEUE, DRAM)] == [on_host, on_host, on_device]


@pytest.mark.parametrize(
    ("other", "new"),
    [
        ({"gpu": {"name": "NVIDIA L4"}}, ON_GPU),
        ({"gpu": {"sms": 16}}, ON_GPU),
        ({"cpu": Cpu(model="Another CPU", cores=(0, 1))}, [ENQUEUE, CPU_PEAK]),
        ({"cpu": Cpu(model="A CPU", cores=(0,))}, [ENQUEUE, CPU_PEAK]),
        ({"rows": {DRAM: {"version": 2}}}, [DRAM]),
    ],
)
def test_a_series_never_crosses_models_or_definitions(project, other, new):
    answer = project.check(ours(10, dict.fromkeys(new, 3), **other))
    assert (answer.status, answer.moved) == (0, dict.fromkeys(new, "new"))


def test_a_series_follows_the_model_to_another_slot(project):
    moved = DRAM.replace("gpu0", "gpu3")
    answer = project.check(ours(10, {moved: 1.3}, ids=[moved], gpu={"device": "gpu3"}, devices=("gpu3",)))
    assert answer.verdicts == {moved: "regressed"}


def test_a_slow_new_card_is_inconclusive_until_another_agrees(project):
    def on(card, day, slow=SLOW_CARD):
        return ours(day, slow, gpu={"uuid": card})

    inconclusive, regressed = (dict.fromkeys(ON_GPU, verdict) for verdict in ("inconclusive", "regressed"))
    assert project.check(on(H100.uuid, 10)).moved == regressed
    assert project.check(on("B", 10, {DRAM: 1.2})).moved == {DRAM: "regressed"}
    assert project.check(on("B", 10), on("C", 11)).moved == regressed
    assert project.check(on("B", 10), on("B", 11)).moved == inconclusive
    assert project.check(on("B", 10, dict.fromkeys(ON_GPU, 0.8))).moved == inconclusive
    project.add(on("B", day) for day in range(10, 18))
    assert project.check(on("B", 18)).moved == inconclusive
    assert project.check(on("B", 18, SLOW_CARD | {DRAM: 1.5})).moved == inconclusive | {DRAM: "regressed"}
    assert project.check(on("C", 18)).moved == regressed
    project.add([ours(18)])
    assert project.check(on("C", 19)).moved == inconclusive


def test_a_regression_fails_until_it_is_accepted_and_the_gate_stays_sharp(project):
    slow = {DRAM: 1.1}
    project.add(ours(day, slow) for day in range(10, 70))
    assert project.check(ours(70, slow)).moved == {DRAM: "regressed"}
    assert project.accept(ours(10, slow)).status == 0
    assert project.check(ours(71, slow)).moved == {}
    assert project.check(ours(71, {DRAM: 1.2, PEAK: 1.05})).moved == {DRAM: "regressed", PEAK: "regressed"}
    assert project.accept(ours(9)).status == 0  # the latest acceptance holds, though its run is older
    assert project.check(ours(71, slow)).moved == {DRAM: "regressed"}


def test_slow_drift_is_caught(empty):
    runs = [ours(day, {DRAM: 1.004**day}) for day in range(41)]
    empty.add(runs[:-1])
    assert empty.check(runs[-1]).moved == {DRAM: "regressed"}


def test_losing_an_improvement_is_a_regression(project):
    project.add(ours(day, {DRAM: 0.7}) for day in range(10, 35))
    assert project.check(ours(35)).moved == {DRAM: "regressed"}


@pytest.mark.parametrize(("runs", "least"), [(1, 0.5), (2, 0.5), (3, 0.25), (4, 0.25)])
def test_a_short_history_says_so_and_judges_only_large_changes(empty, runs, least):
    empty.add(map(ours, range(runs)))
    answer = empty.check(ours(4, {DRAM: 0.95 + least, PEAK: 2}))
    assert (answer.status, answer.moved) == (1, {DRAM: "inconclusive", PEAK: "regressed"})
    assert "Short history" in answer.said and answer[DRAM]["detectable"] == least
    assert answer.said.startswith("Failed: 1 benchmark regressed. Besides, 1 benchmark is inconclusive")


@pytest.mark.parametrize("runs", [1, 2, 3, 4])
def test_the_users_own_threshold_applies_in_a_short_history(empty, runs):
    (empty.root / "pyproject.toml").write_text("[tool.warpmeter.gate]\nbandwidth = { threshold_percent = 5 }")
    empty.add(map(ours, range(runs)))
    assert empty.check(ours(4, {DRAM: 1.2})).moved == {DRAM: "regressed"}
    assert empty.check(ours(4, {DRAM: 1.02})).moved == {}


@pytest.mark.parametrize(("factor", "verdict"), [(3, "regressed"), (1.6, "regressed"), (0.3, "improved")])
def test_samples_that_are_always_far_apart_hide_no_change_of_them_all(empty, factor, verdict):
    def run(day, scale):
        samples_s = (1e-3 * scale,) * 12 + (3e-3 * scale,) * 18
        return ours(day, rows={ENQUEUE: {"samples_s": samples_s, "clocks_mhz": ()}})

    empty.add(run(day, 1) for day in range(8))
    assert empty.check(run(8, factor)).moved == {ENQUEUE: verdict}


@pytest.mark.parametrize(("runs", "factor"), [(1, 2.5), (4, 2), (4, 10)])
def test_a_few_fast_samples_hide_no_large_regression_in_a_short_history(empty, runs, factor):
    empty.add(map(ours, range(runs)))
    row = {"samples_s": (1e-3,) * 5 + (1e-3 * factor,) * 25, "clocks_mhz": ()}
    assert empty.check(ours(4, rows={ENQUEUE: row})).moved == {ENQUEUE: "regressed"}


def test_the_cpus_sustained_load_is_not_expected_of_a_later_run(empty):
    empty.add(ours(day, ids=[*SUITE, "cpu/sustain/peak/numba"]) for day in range(6))
    assert empty.check(ours(6)).status == 0


def test_a_restless_first_run_is_no_measure_of_the_second(empty):
    empty.add([ours(0, rows={CPU_PEAK: {"samples_s": (0.5e-3, 1e-3, 1e-3)}})])
    assert empty.check(ours(1, {CPU_PEAK: 2})).moved == {CPU_PEAK: "inconclusive"}


def test_one_lucky_first_run_does_not_fail_every_later_one(empty):
    empty.add(ours(day, {DRAM: 1 if day else 0.4}) for day in range(8))
    assert empty.check(ours(8)).moved == {}


def test_a_gate_that_compared_nothing_says_so(empty):
    first = empty.check(ours(0))
    empty.add([ours(0)])
    renamed = empty.check(ours(1, ids=["gpu0/fma/other/cupy"]))
    nothing = empty.check(ours(1, ids=[]))
    assert (first.status, renamed.status, nothing.status) == (0, 2, 2)
    assert first.said.startswith("Nothing that can fail the gate was compared.")
    assert renamed.said.startswith("Not decided: the history knows this hardware, but no benchmark matched.")
    assert nothing.said.startswith("Not decided: the run measured no benchmark.")


@pytest.mark.parametrize(
    ("row", "id_", "status"),
    [
        ({"status": "failed", "reason": "wrong output", "samples_s": ()}, STRIDE, 1),
        ({"status": "skipped", "reason": "no memory", "samples_s": ()}, DRAM, 1),
        ({"status": "skipped", "reason": "no memory", "samples_s": ()}, STRIDE, 0),
        ({"samples_s": (0.0, 0.0)}, DRAM, 1),
    ],
)
def test_a_benchmark_without_a_figure_is_missing(project, row, id_, status):
    answer = project.check(ours(10, rows={id_: row}))
    assert (answer.status, answer.moved) == (status, {id_: "missing"})
    assert row.get("reason", "zero") in answer[id_]["note"]


def test_a_failure_fails_the_first_run_too_and_cannot_be_accepted(empty):
    run = ours(0, rows={DRAM: {"status": "failed", "reason": "wrong output"}})
    assert (empty.check(run).status, empty.accept(run).status) == (1, 2)
    assert empty.accept(ours(0, complete=False)).status == 2
    assert not list(empty.history.iterdir())


def test_a_benchmark_that_vanished_from_the_same_selection_fails_until_accepted(project):
    fewer = [id_ for id_ in SUITE if id_ != STRIDE]
    assert project.check(ours(10, ids=fewer, mode="quick")).status == 0
    project.add(ours(day, ids=fewer) for day in range(10, 15))
    answer = project.check(ours(15, ids=fewer))
    assert (answer.status, answer.moved) == (1, {STRIDE: "missing"})
    project.accept(ours(15, ids=fewer))
    assert project.check(ours(16, ids=fewer)).status == 0


def test_another_projects_files_keep_to_their_label_and_cpu(empty):
    t4, l4 = ["--hardware", "T4 / spot"], ["--hardware", "L4"]
    empty.add(map(foreign, range(10)), "hardware=L4")
    slow = foreign(10, {"test_a": 1.25})
    assert empty.check(slow, flags=l4).moved == {A: "regressed"}
    assert set(empty.check(slow, flags=t4).verdicts.values()) == {"new"}
    assert set(empty.check(foreign(10, cpu="EPYC"), flags=l4).verdicts.values()) == {"new"}
    empty.accept(slow, t4)
    assert empty.check(slow, flags=t4).moved == {}
    assert empty.check(slow, flags=l4).status == 1


def test_unlabelled_files_take_the_label_given(empty):
    empty.add(foreign(day, {"test_a": 1.2 if day > 7 else 1}) for day in range(50))
    answer = empty.check(foreign(50, {"test_a": 1.2}), flags=["--hardware", "T4"])
    assert (answer.status, answer.moved) == (1, {A: "regressed"})
    assert "taken to be from T4" in answer.said


def test_thresholds_come_from_pyproject_however_it_was_saved(project, monkeypatch):
    lines = [
        "[tool.warpmeter.gate]",
        '"bandwidth/stride" = { threshold_percent = 3, fail = true }',
        "bandwidth = { threshold_percent = 40 }",
        '"cpu/*/peak" = { fail = false }',
        "band = { threshold_percent = 1 }",
    ]
    (project.root / "pyproject.toml").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    monkeypatch.chdir(project.history)
    answer = project.check(ours(10, {DRAM: 1.3, STRIDE: 1.045, CPU_PEAK: 2}))
    assert answer.moved == {STRIDE: "regressed", CPU_PEAK: "regressed"}
    assert (answer[STRIDE]["fails"], answer[CPU_PEAK]["fails"]) == (True, False)
    assert "no benchmark of this run matches 'band'" in answer.said


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[tool.warpmeter.gate]\nfma = 3", "'fma': Expected `object`, got `int`"),
        ('[tool.warpmeter.gate.fma]\nthreshold_percent = "3%"', "got `str` at `threshold_percent`"),
        ("[tool.warpmeter.gate.fma]\nthreshold_percent = nan", "> 0.0 at `threshold_percent`"),
        ("[tool.warpmeter.gate.fma]\nthreshold = 3", "unknown field `threshold`"),
        ('[tool.warpmeter.gate.fma]\nfail = "no"', "got `str` at `fail`"),
        ("[tool.warpmeter.thresholds]", "'thresholds'"),
        ("[tool.warpmeter]\ngate = 3", "Expected `object`, got `int`"),
        ("[tool", "not TOML"),
    ],
)
def test_bad_thresholds_get_one_line(empty, text, cause):
    (empty.root / "pyproject.toml").write_text(text)
    answer = empty.check(ours(0))
    assert (answer.status, answer.err.count("\n")) == (2, 1)
    assert cause in answer.err


def test_a_mistyped_history_is_no_pass(empty):
    answer = warpmeter("check", empty.save(ours(0)), "--history", "histroy")
    assert (answer.status, "no such folder" in answer.err) == (2, True)


@pytest.mark.parametrize(("factor", "first"), [(1.4, 3), (2, 2)])
def test_an_early_regression_is_red_until_accepted(empty, factor, first):
    runs = [ours(day, {DRAM: factor if day >= first else 1}) for day in range(32)]
    empty.add(runs[:first])
    for run in runs[first:]:
        assert empty.check(run).moved == {DRAM: "regressed"}
        empty.add([run])
    empty.accept(runs[-1])
    assert empty.check(ours(32, {DRAM: factor})).status == 0
    assert empty.check(ours(32, {DRAM: factor * 1.1})).status == 1


@pytest.mark.parametrize("accepted", [False, True])
@pytest.mark.parametrize(("before", "now"), [(2, 2), (200, 790), (1.4, 1.3)])
def test_an_early_speed_up_does_not_blind_the_gate(empty, before, now, accepted):
    runs = [foreign(day, {"test_a": before if day < 2 else 1}) for day in range(6)]
    empty.add(runs)
    if accepted:
        empty.accept(runs[-1])
    answer = empty.check(*(foreign(day, {"test_a": now}) for day in (6, 7)))
    assert (answer.status, answer.moved) == (1, {A: "regressed"}) and answer[A]["detectable"] < 0.15


def test_a_small_lasting_change_in_another_projects_files_is_flagged_and_then_tolerated(empty):
    def at(day, factor):
        return foreign(day, {"test_a": factor})

    empty.add(map(foreign, range(10)))
    assert empty.check(at(10, 1.12)).status == 1
    empty.add(at(day, 1.12) for day in range(10, 20))
    assert empty.check(at(20, 1.12)).status == 0
    (empty.root / "pyproject.toml").write_text("[tool.warpmeter.gate]\ntest_a = { threshold_percent = 5 }")
    assert empty.check(at(20, 1.12)).status == 1
    (empty.root / "pyproject.toml").write_text("")
    empty.add(at(day, 1.12**2) for day in range(20, 60))
    assert empty.check(at(60, 1.12**2)).status == 1  # two such steps add up


@pytest.mark.parametrize("factor", [1.17, 10])
def test_a_new_card_excuses_no_more_than_15_percent(project, factor):
    runs = [ours(day, dict.fromkeys(ON_GPU, factor), gpu={"uuid": "B"}) for day in range(10, 51)]
    assert project.check(runs[0]).moved == dict.fromkeys(ON_GPU, "regressed")
    project.add(runs[:-1])
    assert project.check(runs[-1]).moved == dict.fromkeys(ON_GPU, "regressed")


def test_a_busy_device_excuses_two_runs_in_a_row(project):
    verdicts = []
    for day in range(10, 40):
        verdicts.append(project.check(run := ours(day, {DRAM: 3}, BUSY)).verdicts[DRAM])
        project.add([run])
    assert verdicts == ["inconclusive"] * 2 + ["regressed"] * 28


def test_a_busy_device_does_not_excuse_a_known_regression(project):
    project.add([ours(10, {DRAM: 3})])
    assert project.check(ours(11, {DRAM: 3}, BUSY)).status == 1


@pytest.mark.parametrize("row", [None, {"samples_s": (float("nan"),)}, {"status": "skipped"}])
def test_a_vanished_benchmark_stays_red(project, row):
    def without(day):
        return ours(day, rows={DRAM: row}) if row else ours(day, ids=[id_ for id_ in SUITE if id_ != DRAM])

    project.add(map(without, range(10, 70)))
    answer = project.check(without(70))
    assert (answer.status, answer.moved) == (1, {DRAM: "missing"})


def test_it_stays_red_in_another_projects_files_too(empty):
    empty.add(foreign(day, names=["test_a", "test_b"][: 2 if day < 5 else 1]) for day in range(40))
    assert empty.check(foreign(40, names=["test_a"])).moved == {"tests/x.py::test_b": "missing"}


@pytest.mark.parametrize(("version", "status"), [(1, 1), (2, 0)])
def test_a_point_that_a_new_version_of_our_sweep_dropped_is_not_missing(project, version, status):
    other = STRIDE.replace("=2", "=4")
    ids = [other if id_ == STRIDE else id_ for id_ in SUITE]
    assert project.check(ours(10, ids=ids, rows={other: {"version": version}})).status == status


def test_a_new_version_excuses_no_skipped_point_and_none_of_a_users(empty):
    read, write = DRAM, DRAM.replace("read", "write")
    small, large = (f"cpu/bench_x.py/sum/python/n={n}" for n in (1, 2))
    empty.add(ours(day, ids=[read, write, small, large]) for day in range(10))
    rows = {read: {"status": "skipped"}, write: {"version": 2}, small: {"version": 2}}
    verdicts = empty.check(ours(10, ids=rows, rows=rows)).verdicts
    assert verdicts[read] == verdicts[large] == "missing"


def test_the_whole_suite_stays_one_selection_when_it_gains_a_family(empty):
    empty.add(ours(day, families=("fma", "launch"), whole_suite=True) for day in range(10))
    grown = ours(10, ids=SUITE[1:], families=("fma", "launch", "another"), whole_suite=True)
    assert empty.check(grown).moved == {PEAK: "missing"}


@pytest.mark.parametrize("other", [{"keyword": "dram"}, {"whole_suite": False}, {"families": ("sustain",)}])
def test_another_selection_lacks_nothing(empty, other):
    empty.add(ours(day, whole_suite=True) for day in range(10))
    assert empty.check(ours(10, ids=[DRAM], **{"whole_suite": True} | other)).moved == {}


def test_a_new_method_of_timing_starts_a_new_series_which_is_then_judged(empty):
    own = "cpu/bench_a.py/f/python"

    def run(day, method, cost):
        return ours(day, {own: cost}, {own: {"method": method}}, ids=[own])

    empty.add(run(day, 2, 1) for day in range(8))
    first = empty.check(run(8, 3, 20))
    assert (first.status, first.moved) == (0, {own: "new"})
    empty.add(run(day, 3, 20) for day in range(8, 14))
    assert empty.check(run(14, 3, 20)).moved == {}
    assert empty.check(run(14, 3, 40)).moved == {own: "regressed"}


def test_a_benchmark_that_leaves_the_gpu_is_missing(empty):
    on_gpu = "gpu0/bench_a.py/f/python"
    empty.add(ours(day, ids=[on_gpu, CPU_PEAK]) for day in range(8))
    answer = empty.check(ours(8, ids=["cpu/bench_a.py/f/python", CPU_PEAK]))
    assert (answer.status, answer.moved[on_gpu]) == (1, "missing")


def test_one_new_id_of_the_same_origin_replaces_only_one_old_id(empty):
    first, second, renamed = (f"cpu/bench_a.py/f/python/copy={number}" for number in (1, 2, 3))
    rows = {id_: {"origin": "0badcafe"} for id_ in (first, second, renamed)}
    empty.add(ours(day, rows=rows, ids=[first, second]) for day in range(8))
    assert empty.check(ours(8, rows=rows, ids=[first, renamed])).moved == {}
    assert empty.check(ours(8, {renamed: 2}, rows, ids=[first, renamed])).moved == {renamed: "regressed"}
    assert list(empty.check(ours(8, rows=rows, ids=[renamed])).moved.values()) == ["missing"]


def test_a_new_version_of_every_benchmark_is_no_failure(project):
    answer = project.check(ours(10, rows={id_: {"version": 2} for id_ in SUITE}))
    assert (answer.status, set(answer.verdicts.values())) == (0, {"new"}) and "Passed" not in answer.said


@pytest.mark.parametrize("factor", [1, 3])
def test_an_empty_run_among_several_is_no_pass(empty, factor):
    empty.add(map(foreign, range(10)))
    for other in (foreign(12, names=[]), foreign(12, {"test_a": 0, "test_b[1]": 0})):
        answer = empty.check(foreign(11, {"test_a": factor}), other)
        assert answer.status == 2 and "Passed" not in answer.said


def test_a_run_that_lost_the_slow_benchmark_is_no_excuse(empty):
    empty.add(map(foreign, range(10)))
    assert empty.check(foreign(11, {"test_a": 3}), foreign(12, names=["test_b[1]"])).moved == {A: "regressed"}


def test_accepting_one_change_leaves_the_others_red(project):
    def changed(day):
        return ours(day, {DRAM: 1.3, PEAK: 1.3}, ids=[id_ for id_ in SUITE if id_ not in (STRIDE, ENQUEUE)])

    project.add(map(changed, range(10, 14)))
    red = {DRAM: "regressed", PEAK: "regressed", STRIDE: "missing", ENQUEUE: "missing"}
    assert project.accept(changed(13), ["--only", "bandwith"]).status == 2
    for pattern, id_ in {"bandwidth/dram": DRAM, "*/stride": STRIDE, PEAK: PEAK}.items():
        assert project.check(changed(14)).moved == red
        assert project.accept(changed(13), ["--only", pattern]).status == 0
        del red[id_]
    assert project.check(changed(14)).moved == {ENQUEUE: "missing"}


def google(day, *rows):
    context = {"date": f"2026-01-{day + 1:02}T12:00:00+01:00", "num_cpus": 4, "mhz_per_cpu": 3000 + day}
    return {"context": context | {"host_name": f"runner{day}"}, "benchmarks": list(rows)}


def test_google_benchmarks_json(empty):
    def timed(time, unit="us", name="BM_Copy/8", **more):
        return {"name": name, "run_name": "BM_Copy/8", "real_time": time, "time_unit": unit, **more}

    empty.add(google(day, timed(100 + day / 10)) for day in range(8))
    kinds = {"mean": 900, "median": 100, "stddev": 700}
    aggregates = [timed(time, name=f"BM_Copy/8_{kind}", aggregate_name=kind) for kind, time in kinds.items()]
    for rows, verdict in (
        ([timed(0.1, "ms")], "unchanged"),
        ([timed(0.13, "ms")], "regressed"),
        ([timed(99), timed(100), timed(2500), *aggregates], "unchanged"),
        (aggregates, "unchanged"),
        ([timed(100, error_occurred=True, error_message="no device")], "missing"),
    ):
        answer = empty.check(google(8, *rows))
        assert (answer.status, answer.verdicts) == (int(verdict != "unchanged"), {"BM_Copy/8": verdict})
    assert empty.accept(google(8, timed(130))).status == empty.check(google(9, timed(130))).status == 0


@pytest.mark.parametrize(
    "text",
    [json.dumps({"meta": {}, "benchmarks": [{"name": "a", "states": []}]}), '{"results": []}', "a,b\n1,2"],
)
def test_any_other_file_is_refused_with_the_known_formats(empty, text):
    (empty.root / "other.json").write_text(text)
    for command in ("check", "accept"):
        answer = warpmeter(command, "other.json", "--history", empty.history)
        assert (answer.status, answer.err.count("\n")) == (2, 1)
        assert all(name in answer.err for name in ("known format", "pytest-benchmark", "Google Benchmark"))


def on_two_cards(day, slow=None, rows=None, without=(), gpus=None):
    ids = [id_ for id_ in (*ON_GPU, *(i.replace("gpu0", "gpu1") for i in ON_GPU)) if id_ not in without]
    gpus = gpus or (H100, replace(H100, device="gpu1", uuid="B"))
    return ours(day, slow, rows, ids, gpus=gpus, devices=("gpu0", "gpu1"))


DRAM_1 = DRAM.replace("gpu0", "gpu1")


@pytest.mark.parametrize("row", [None, {"samples_s": (float("nan"),)}, {"status": "skipped"}])
def test_one_card_does_not_stand_in_for_another_of_its_model(empty, row):
    empty.add(map(on_two_cards, range(8)))
    answer = empty.check(on_two_cards(8, rows={DRAM_1: row or {}}, without=[] if row else [DRAM_1]))
    assert (answer.status, answer.moved) == (1, {DRAM_1: "missing"})


def test_two_models_may_swap_their_slots(empty):
    other = replace(H100, name="Another GPU", uuid="B")
    before, after = (H100, replace(other, device="gpu1")), (other, replace(H100, device="gpu1"))
    empty.add(on_two_cards(day, without=[DRAM_1], gpus=before) for day in range(8))
    assert empty.check(on_two_cards(8, without=[DRAM], gpus=after)).moved == {}


def test_accepting_one_cards_change_leaves_the_others_red(empty):
    empty.add(map(on_two_cards, range(8)))
    empty.accept(on_two_cards(8, {DRAM: 2, DRAM_1: 2}), ["--only", "gpu0/bandwidth"])
    assert empty.check(on_two_cards(9, {DRAM: 2, DRAM_1: 2})).moved == {DRAM_1: "regressed"}


def test_a_busy_run_counts_towards_the_two_however_slow_it_was(empty):
    ids = [f"{DRAM}{number}" for number in range(32)]
    busy = {id_: {"flags": ("shared",)} for id_ in ids}
    empty.add(ours(day, ids=ids) for day in range(6))
    empty.add(ours(day, dict.fromkeys(ids, cost), busy, ids) for day, cost in ((6, 4), (7, 3)))
    assert empty.check(ours(8, dict.fromkeys(ids, 3), busy, ids)).status == 1


def test_a_speed_up_counts_on_a_busy_device_too(project):
    project.add(ours(day, {DRAM: 0.3}, BUSY) for day in range(10, 15))
    assert project.check(ours(15)).moved == {DRAM: "regressed"}


def test_a_new_benchmark_without_a_time_is_not_judged(project):
    run = ours(10, rows={DRAM + "x": {"samples_s": (float("nan"),)}}, ids=[*SUITE, DRAM + "x"])
    assert project.check(run).moved == {DRAM + "x": "inconclusive"}


@pytest.mark.parametrize("slow", [0, 1])
@pytest.mark.parametrize("tool", ["google", "pytest"])
def test_two_benchmarks_of_one_name_in_another_projects_file_stay_apart(empty, tool, slow):
    def run(day, costs):
        if tool == "google":
            return google(
                day, *({"name": "a", "family_index": i, "real_time": c} for i, c in enumerate(costs))
            )
        return foreign(day) | {"benchmarks": [{"name": "a", "stats": {"median": cost}} for cost in costs]}

    empty.add(run(day, [10, 1000]) for day in range(8))
    assert empty.check(run(8, [[50, 1000], [10, 5000]][slow])).moved == {["a", "a #2"][slow]: "regressed"}


def test_other_projects_files_open_as_their_tools_write_them(empty):
    empty.add(map(foreign, range(8)))
    run = foreign(8, {"test_a": 2}) | {"datetime": "2026-02-01"}
    run["benchmarks"][0]["group"] = 1024
    run["machine_info"] = {"python_version": None, "cpu": {"brand_raw": "Xeon", "count": "4"}}
    assert empty.check(run).moved == {A: "regressed"}
    old = google(0, {"name": "a", "real_time": 1})
    old["context"]["date"] = "2015/03/17-18:40:25"
    assert empty.check(old).verdicts == {"a": "new"}


@pytest.mark.parametrize("time", ["0001-01-01T00:00:00+05:00", "2026-02-01t10:00:00z"])
def test_a_date_that_cannot_be_read_gets_one_line(empty, time):
    for run in (foreign(0) | {"datetime": time}, replace(ours(0), started=time)):
        answer = empty.check(run)
        assert (answer.status, answer.err.count("\n")) == (2, 1) and "datetime" in answer.err


def test_a_run_that_was_cut_short_does_not_pass(project):
    whole = project.check(ours(10, complete=False))
    assert whole.status == 2
    assert "Not decided: the run was cut short." in whole.said
    partial = project.check(ours(10, ids=[PEAK], complete=False))
    assert (partial.status, partial[DRAM]["state"]) == (2, "unchecked")
    assert project.check(ours(10), ours(11, complete=False)).status == 2
    assert project.check(ours(10, {DRAM: 2}, complete=False)).status == 1


def test_a_label_matches_in_any_case_and_an_unknown_one_names_the_others(empty):
    empty.add(map(foreign, range(5)), "hardware=T4")
    empty.add(map(foreign, range(5, 10)), "hardware=t4")
    empty.add([foreign(0)], "hardware=A100")
    slow = foreign(10, {"test_a": 1.2})
    answer = empty.check(slow, flags=["--hardware", "t4"])
    assert answer.moved == {A: "regressed"}
    assert "The history has" not in answer.said
    unknown = empty.check(slow, flags=["--hardware", "T5"])
    assert "no entry for --hardware 'T5'. It has entries for 'A100', 'T4' and 't4'." in unknown.said
    assert "entries for 'A100'" in empty.check(slow).said
    empty.accept(slow, ["--hardware", "a100"])
    assert len(list((empty.history / "hardware=A100").iterdir())) == 2


def test_accepting_into_no_folder_says_that_it_starts_a_history(empty):
    def accept():
        return warpmeter("accept", empty.save(ours(0)), "--history", empty.root / "mistyped").out

    assert "starts a new history" in accept()
    assert "starts a new history" not in accept()


@pytest.mark.parametrize("usual_mhz", range(2000, 3000, 90))
def test_google_benchmarks_clock_tells_cpus_apart_although_it_wanders(empty, usual_mhz):
    def run(day, clock, time):
        document = google(day, {"name": "a", "real_time": time + day / 10})
        document["context"]["mhz_per_cpu"] = round(usual_mhz * clock)
        return document

    empty.add(run(day, clock, 100) for day, clock in enumerate([0.97, 1.03, 1, 0.98, 1.02, 1]))
    assert empty.check(run(20, 1.04, 150)).verdicts == {"a": "regressed"}
    assert empty.check(run(20, 0.96, 100)).verdicts == {"a": "unchanged"}
    assert empty.check(run(20, 0.85, 150)).verdicts == {"a": "new"}
    empty.add(run(day, 0.85, 150) for day in range(6, 12))
    assert empty.check(run(20, 0.86, 150)).verdicts == {"a": "unchanged"}
    assert empty.check(run(20, 1, 150)).verdicts == {"a": "regressed"}


MINE = "gpu0/bench_a.py/mine/python"


def with_mine(day, cost, **fields):
    return ours(day, {MINE: cost}, rows={MINE: {"own": True, "method": 4} | fields}, ids=[*SUITE, MINE])


@pytest.mark.parametrize(
    ("before", "now", "status", "verdicts"),
    [
        ({"method": 2}, {}, 0, ["new"]),
        ({"method": 2}, {"timer": "host"}, 0, ["new"]),
        ({"timer": "host"}, {}, 0, ["new"]),
        ({}, {"timer": "host"}, 1, ["missing", "new"]),
    ],
)
def test_a_time_of_another_meaning_starts_a_series_and_the_devices_may_not_just_vanish(
    empty, before, now, status, verdicts
):
    empty.add(with_mine(day, 1, **before) for day in range(10))
    answer = empty.check(with_mine(10, 3, **now))
    rows = [row for row in json.loads(answer.out) if row["id"] == MINE]
    assert (answer.status, [row["verdict"] for row in rows]) == (status, verdicts)
    assert ("waits for the GPU" in answer.out) == bool(status)
    assert empty.accept(with_mine(10, 3, **now)).status == 0
    assert empty.check(with_mine(11, 3, **now)).status == 0
