"""From the ratios of pairs of processes to verdicts, an exit status and a comment."""

import math
import tomllib
from dataclasses import replace

import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy.stats import trim_mean

from warpmeter.record import Result
from warpmeter.record.model import NOT_LOADED
from warpmeter.reports.compare.change import Change
from warpmeter.reports.compare.paired.judge import judge_pairs, unsettled
from warpmeter.reports.compare.paired.samples import CallTime, PairedSamples, Rerun
from warpmeter.reports.compare.paired.verdict import BothSettings
from warpmeter.reports.compare.settings import Setting, Settings
from warpmeter.reports.format import exactly
from warpmeter.reports.views import comment
from warpmeter.runner.pair import EnoughCalls, calls_in_turn
from warpmeter.stats import TrimmedMean

OK = Result(
    family="bench_a.py", name="softmax", device="cpu", frontend="python", unit="ns", samples_s=(0.02,)
)
FAILED, SKIPPED = (replace(OK, status=status, reason="why", samples_s=()) for status in ("failed", "skipped"))
QUIET = [0.001, -0.001, 0, 0.002, -0.002, 0]


def both(head=None, base=None):
    """The two sides' settings, from their tables. By default the base's are the head's."""
    tables = (head or {}, (head or {}) if base is None else base)
    return BothSettings(
        *(Settings({name: Setting(**line) for name, line in each.items()}) for each in tables)
    )


def add_pair(samples, log_ratio, log_total=None):
    """Add a pair with this ratio of medians, and by default the same ratio of totals."""
    base = CallTime(0.0201, 0)
    head = CallTime(0.0201 * math.exp(log_ratio), 0)
    samples.add([[base, head]] * 3)
    if log_total is not None:
        samples.total.logs[-1] = log_total


def paired(percent=0, noise=QUIET, name="softmax", **head):
    samples = PairedSamples(replace(OK, name=name), replace(OK, name=name, **head))
    for each in noise:
        add_pair(samples, math.log1p(percent / 100) + each)
    return samples


def rerun(percent, used=("lib.py",), timed=("lib.py",), **fields):
    """The base's version of a benchmark on the head's code."""
    head = replace(OK, evidence={"files_used": list(used), "files_timed": list(timed)})
    samples = Rerun(OK, head, restored=frozenset(["bench_a.py", "conftest.py"]), **fields)
    for each in QUIET:
        add_pair(samples, math.log1p(percent / 100) + each)
    return samples


def edited(own_percent, *reruns):
    """A benchmark whose file differs between the sides. With None, the head lacks it."""
    samples = PairedSamples(OK, None) if own_percent is None else paired(own_percent)
    samples.reruns += reruns
    return samples


def page(*job, **tables):
    return comment.markdown(replace(judge_pairs(job, both(tables)), subject="b is compared with its base a."))


@pytest.mark.parametrize(
    ("case", "verdict", "status"),
    [
        (paired(35), "regressed", 1),
        (paired(4), "regressed", 1),
        (paired(2), "unchanged", 0),
        (paired(-20), "improved", 0),
        (paired(0, [*QUIET, 0.7]), "unchanged", 0),
        (paired(10, [*QUIET, -0.7]), "regressed", 1),
        (paired(2, [0.03, -0.03] * 4), "unclear", 0),
        (paired(8, [0.2, -0.2] * 4), "unclear", 2),
        (paired(50, [0]), "unclear", 2),
        (PairedSamples(None, OK), "new", 0),
        (PairedSamples(SKIPPED, OK), "new", 0),
        (PairedSamples(OK, None), "removed", 1),
        (PairedSamples(SKIPPED, None), "skipped", 0),
        (PairedSamples(OK, replace(OK, version=2)), "redefined", 0),
        (paired(100, evidence={"work_per_call": 2}), "redefined", 0),
        (paired(0, evidence={"work_per_call": 0.5}), "redefined", 0),
        (paired(150, evidence={"work_per_call": 2}), "regressed", 1),
        (paired(35, evidence={"work_per_call": 0.5}), "regressed", 1),
        (paired(35, evidence={"work_per_call": 1e9}, unit="GFLOP/s"), "regressed", 1),
        (PairedSamples(OK, FAILED), "failed", 1),
        (PairedSamples(None, FAILED), "failed", 1),
        (PairedSamples(OK, SKIPPED), "failed", 1),
        (PairedSamples(OK, replace(SKIPPED, version=2)), "failed", 1),
        (PairedSamples(SKIPPED, SKIPPED), "skipped", 0),
        (PairedSamples(FAILED, OK), "unjudged", 2),
        (PairedSamples(FAILED, None), "unjudged", 2),
        (PairedSamples(FAILED, FAILED), "unjudged", 2),
        (PairedSamples(OK, OK), "unjudged", 2),
    ],
)
def test_each_verdict_and_its_status(case, verdict, status):
    outcome = judge_pairs([case, paired(name="other")], both())
    (finding,) = (finding for finding in outcome.findings if finding.id == case.named.id)
    assert (finding.as_json()["verdict"], outcome.status) == (verdict, status)
    assert ("Passed" in page(case, paired(name="other"))) == (status == 0 and verdict != "unclear")


@pytest.mark.parametrize("job", [[PairedSamples(None, OK)], [PairedSamples(SKIPPED, SKIPPED)]])
def test_nothing_compared_is_no_pass(job):
    assert judge_pairs(job, both()).status == 2 and "no benchmark in common" in page(*job)


@pytest.mark.parametrize(
    ("family", "name", "flags", "status"),
    [
        ("gpu", "import", (NOT_LOADED,), 1),
        ("gpu/bench_a.py", "import", (NOT_LOADED,), 1),
        ("bench_a.py", "softmax", (), 1),
        ("bench_a.py", "TestOther.import", (NOT_LOADED,), 0),
        ("bench_b.py", "import", (NOT_LOADED,), 0),
        ("bench_a.py", "gelu", (), 0),
        ("bench_a.py", "import", (), 0),  # a user's `bench_import`
    ],
)
def test_a_new_skip_cannot_pass_for_a_removal(family, name, flags, status):
    skip = PairedSamples(None, replace(SKIPPED, family=family, name=name, flags=flags))
    removed, _, _ = judge_pairs([skip, PairedSamples(OK, None), paired(name="other")], both()).findings
    assert removed.verdict == ("failed" if status else "removed")
    is_in_skipped_file = family == "gpu/bench_a.py"
    assert judge_pairs([skip, edited(None, rerun(0))], both()).status == is_in_skipped_file


@pytest.mark.parametrize(("device", "status"), [("cpu", 2), ("gpu0", 0)])
def test_a_required_gpu(device, status):
    assert judge_pairs([paired(device=device)], both(), require_gpu=True).status == status


def test_the_gates_settings_apply():
    def status(percent, **table):
        return judge_pairs([paired(percent)], both({"bench_a.py/softmax": table})).status

    assert [status(8, threshold_percent=10), status(2, threshold_percent=1), status(35, fail=False)] == [
        0,
        1,
        0,
    ]
    said = page(paired(35), **{"*": {"fail": False}})
    assert said.startswith(
        "**Nothing that can fail the gate was compared. Waived by the settings: 1 benchmark regressed.**"
    )
    said = page(paired(35), paired(name="other"), **{"*/softmax": {"fail": False}})
    assert said.startswith(
        "**Passed: 1 benchmark is unchanged. Waived by the settings: 1 benchmark regressed.**"
    )


def test_the_interval_is_yuens_and_holds_its_level():
    draws = np.random.default_rng(0).standard_t(3, (2000, 8))
    ratios = [TrimmedMean.of(list(row)) for row in draws]
    assert [ratio.value for ratio in ratios] == pytest.approx(trim_mean(draws, 0.2, axis=1))
    assert np.mean([abs(ratio.value) < ratio.half_width() for ratio in ratios]) == pytest.approx(
        0.955, abs=0.015
    )


def simulated_job(random, percents):
    """Each pair's median is off by a heavy-tailed 1.5%, and its total by 3% more. There is time for 14."""
    job = wanted = [paired(0, [], name=str(at)) for at in range(len(percents))]
    for _ in range(14):
        for each in wanted:
            log_ratio = math.log1p(percents[int(each.head.name)] / 100) + 0.015 * random.standard_t(3)
            add_pair(each, log_ratio, log_total=log_ratio + 0.03 * random.standard_t(3))
        wanted = unsettled(job, both())
    return judge_pairs(job, both())


def test_looking_again_and_again_raises_few_alarms_and_misses_little():
    random = np.random.default_rng(0)
    assert sum(bool(simulated_job(random, [0] * 10).status) for _ in range(100)) <= 1
    caught = [
        sum(f.fails for f in simulated_job(random, [percent] * 10).findings) for percent in [5] * 5 + [8] * 5
    ]
    assert sum(caught[:5]) >= 45 and sum(caught[5:]) == 50


def test_the_comment_fits_one_screen_and_githubs_limit():
    slower, new = paired(35), PairedSamples(None, replace(OK, name="gelu"))
    said = page(slower, new, *(paired(name=f"n{at}") for at in range(30)))
    shown, _, folded = said.partition("<details>")
    assert shown.startswith(
        "**Failed: 1 benchmark regressed.**\n\nb is compared with its base a. "
        "Besides, 1 benchmark is new and 30"
    )
    assert "| softmax | 20.1 ms -> 27.1 ms | 35% slower |" in shown
    assert "| gelu | 20 ms | new |" in folded
    assert "| n29 |" in folded
    failures = [
        PairedSamples(OK, replace(FAILED, name=f"{at}{'*' * 999}", reason="|" * 999)) for at in range(500)
    ]
    huge = page(*failures, *(paired(name=f"{at}{'#a' * 999}") for at in range(500)))
    assert len(huge) < 65_000 and huge.partition("<details>")[0].count("\n") < 24


def test_names_from_a_pull_request_stay_text():
    name = "</details><img src=x> | [a](b) `c` @team #12\n::error::"
    said = page(paired(35, name=name))
    (cell,) = (
        token for token in MarkdownIt("commonmark").enable("table").parse(said) if "img" in token.content
    )
    (text,) = cell.children
    assert text.content.replace("\u2060", "") == name.replace("\n", " ")
    assert "@team" not in text.content and "#12" not in text.content


@pytest.mark.parametrize(
    ("ratio", "words"),
    [(1.35, "35% slower"), (1.032, "3.2% slower"), (7.14, "7.1x slower"), (0.25, "4x faster")],
)
def test_a_change_in_words(ratio, words):
    assert str(Change(ratio=exactly(ratio), threshold=1, margin=1)) == words


def test_a_bug_of_ours_is_not_a_regression(monkeypatch, capsys):
    from warpmeter import cli

    monkeypatch.setattr("warpmeter.runner.paired.compare_with_base", lambda *_, **__: 1 / 0)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("sys.argv", ["warpmeter", "compare", ".", "--base=HEAD"])
    with pytest.raises(SystemExit, match="2"):
        cli.main()
    assert "ZeroDivisionError" in capsys.readouterr().err


BROKEN_RERUN = Rerun(OK, FAILED, restored=frozenset(["bench_a.py"]))


@pytest.mark.parametrize(
    ("case", "verdict", "status"),
    [
        (edited(None, rerun(200)), "regressed", 1),
        (edited(None, rerun(0)), "unchanged", 0),
        (edited(None, rerun(0, timed=())), "unchanged", 0),
        (edited(None, rerun(0, used=(), timed=())), "removed", 1),
        (edited(None, rerun(0, used=["conftest.py"], timed=["conftest.py"])), "removed", 1),
        (edited(None, rerun(200, used=(), timed=())), "regressed", 1),
        (edited(None, BROKEN_RERUN), "removed", 1),
        (edited(-25, rerun(200)), "regressed", 1),
        (edited(-75, rerun(0)), "unchanged", 0),
        (edited(300, rerun(0)), "unchanged", 0),
        (edited(300, rerun(0, timed=())), "regressed", 1),
        (edited(300, rerun(0, used=(), timed=())), "regressed", 1),
        (edited(300, rerun(0, timed=["lib.py", "bench_a.py"])), "regressed", 1),
        (edited(None, rerun(0, timed=(), has_helpers=True)), "removed", 1),
        (edited(300, BROKEN_RERUN), "regressed", 1),
        (edited(0, BROKEN_RERUN), "unchanged", 0),
        (edited(300, rerun(0, has_helpers=True)), "regressed", 1),
        (edited(0, rerun(0), rerun(200, has_helpers=True)), "regressed", 1),
    ],
)
def test_an_edited_benchmark_goes_by_the_bases_version_where_that_shows_something(case, verdict, status):
    outcome = judge_pairs([case, paired(name="other")], both())
    (finding,) = (finding for finding in outcome.findings if finding.id == OK.id)
    assert (finding.verdict, outcome.status) == (verdict, status)
    assert finding.note


@pytest.mark.parametrize("value", [5, 'a "b" \\ é', "(1, 2)", "*"])
def test_the_line_that_a_removal_names_waives_it(value):
    job = [PairedSamples(replace(OK, params={"n": value}), None), paired(name="other")]
    removed, _ = judge_pairs(job, both()).findings
    lines = tomllib.loads(removed.note.partition("to waive it: ")[2])
    assert judge_pairs(job, both(lines)).status == 0


WAIVER = {"*/softmax": {"fail": False}}


@pytest.mark.parametrize(
    ("case", "head", "base", "sentence"),
    [
        (paired(35), WAIVER, {}, "This pull request waives 1 regression."),
        (paired(35), {"*/softmax": {"threshold_percent": 50}}, {}, "This pull request waives 1 regression."),
        (PairedSamples(OK, None), WAIVER, {}, "This pull request waives 1 removal."),
        (PairedSamples(OK, replace(OK, version=2)), {}, {}, "This pull request waives 1 new version."),
        (PairedSamples(OK, SKIPPED), WAIVER, {}, "This pull request waives 1 skipped benchmark."),
        (paired(35), WAIVER, WAIVER, "Waived by the settings: 1 benchmark regressed."),
    ],
)
def test_the_first_line_counts_what_is_waived(case, head, base, sentence):
    outcome = judge_pairs([case, paired(name="other")], both(head, base))
    assert comment.markdown(outcome).startswith(f"**Passed: 1 benchmark is unchanged. {sentence}**")
    assert outcome.status == 0


def test_no_setting_waives_a_crash():
    assert judge_pairs([PairedSamples(OK, FAILED), paired(name="other")], both(WAIVER)).status == 1


def on_gpu(base_us, head_us, device="gpu0"):
    """A benchmark whose calls take so long on the device and to launch."""
    samples = PairedSamples(replace(OK, device="gpu0"), replace(OK, device=device))
    for each in QUIET:
        times = [np.multiply(base_us, 1e-6), np.multiply(head_us, 1e-6 * math.exp(each))]
        samples.add([times] * 3)
    return samples


@pytest.mark.parametrize(
    ("case", "verdict", "shows_launch"),
    [
        (on_gpu((20, 5), (20, 125)), "regressed", True),
        (on_gpu((20, 5), (20, 15)), "unchanged", False),
        (on_gpu((3, 10), (3, 10)), "unchanged", True),
        (on_gpu((3, 10), (3, 12)), "regressed", True),
        (on_gpu((3, 10), (6, 10)), "regressed", True),
        (on_gpu((20, 5), (10, 15)), "improved", True),
        (on_gpu((20, 5), (10, 30)), "regressed", True),
        (on_gpu((10, 5000), (200, 100)), "improved", True),
        (on_gpu((2750, 5), (0.1, 0), device="cpu"), "failed", False),
    ],
)
def test_the_launch_counts_where_it_sets_the_pace_and_leaving_the_gpu_fails(case, verdict, shows_launch):
    (finding,) = judge_pairs([case], both()).findings
    assert (finding.verdict, "to launch it" in finding.note) == (verdict, shows_launch)
    assert finding.fails == (verdict in ("regressed", "failed"))


def with_rare_calls(random, base_cost, head_cost):
    """A job of one function of 100 us, of which a random call in 1,000 costs that many more."""
    samples = PairedSamples(OK, OK)
    while samples.pairs < 30 and (not samples.pairs or unsettled([samples], both())):
        # Once the job's other benchmarks have left, this one gets their time.
        rule = EnoughCalls(seconds=0.12 if samples.pairs < 5 else 1, calls=50)
        rounds = []
        while not rule.is_done(rounds, elapsed_s=0.01 * len(rounds)):
            calls = 50 * random.normal(1, 0.02, 2) + random.binomial(50, 0.001, 2) * (base_cost, head_cost)
            rounds.append([CallTime(1e-4 * count / 50, 0) for count in calls])
        samples.add(rounds)
    return judge_pairs([samples], both())


@pytest.mark.slow
def test_one_slow_call_in_a_thousand_fails_unless_the_base_has_it_too():
    random = np.random.default_rng(0)
    assert sum(with_rare_calls(random, 0, 1000).status == 1 for _ in range(30)) == 30
    assert sum(with_rare_calls(random, 200, 200).status != 0 for _ in range(30)) == 0


@pytest.mark.parametrize(
    ("percent", "calls", "chosen"),
    [
        (2, (100, 80), (80, 80)),
        (200, (100, 33), (99, 33)),
        (-75, (25, 100), (25, 100)),
        (900, (1, 1), (2, 1)),
    ],
)
def test_sides_that_differ_much_get_samples_of_equal_time(percent, calls, chosen):
    assert calls_in_turn(paired(percent), *calls) == chosen


def test_unchanged_is_never_printed_beside_an_interval_that_is_far_from_it():
    for said in (page(paired(-40, [0.1, -0.1] * 3)), page(paired(30), **{"*": {"threshold_percent": 50}})):
        assert "unchanged" not in said


def on_gpu(base, head):
    """A benchmark on a GPU, from each side's `CallTime`."""
    samples = PairedSamples(replace(OK, device="gpu0"), replace(OK, device="gpu0"))
    for each in QUIET:
        samples.add([[base, CallTime(head.seconds * (1 + each), head.launch_s)]] * 3)
    return samples


def test_the_devices_time_is_never_set_against_the_callers():
    queued = CallTime(seconds=300e-6, launch_s=900e-6)
    waiting = CallTime(seconds=909e-6, launch_s=0)
    for job, change in ((on_gpu(queued, waiting), 1.01), (on_gpu(waiting, queued), 1 / 1.01)):
        (finding,) = judge_pairs([job], both()).findings
        assert (finding.verdict, finding.change.ratio.value) == (
            "unchanged",
            pytest.approx(change, rel=0.002),
        )
        assert "caller's times" in finding.note


@pytest.mark.parametrize(
    ("before", "after", "note"),
    [
        ({"first_call_s": 1.5}, {"first_call_s": 12}, "takes much longer in softmax (1.5 s -> 12 s)."),
        ({"peak_memory_bytes": 64 << 20}, {"peak_memory_bytes": 1 << 30}, "in softmax (64 MiB -> 1 GiB)."),
        ({}, {"peak_memory_bytes": 1 << 30}, "in softmax (none counted -> 1 GiB)."),
        ({"first_call_s": 0.02}, {"first_call_s": 0.1}, ""),
        ({"first_call_s": 10}, {"first_call_s": 15}, ""),
        ({"peak_memory_bytes": 512}, {"peak_memory_bytes": 4096}, ""),
    ],
)
def test_a_large_growth_of_the_first_call_or_of_memory_is_noted_and_fails_nothing(before, after, note):
    samples = paired(evidence=after)
    samples.base = replace(OK, evidence=before)
    outcome = judge_pairs([samples], both())
    assert [text.endswith(note) for text in outcome.notes] == ([True] if note else [])
    assert ("in softmax" in page(samples)) == bool(note)
    assert not outcome.findings[0].fails
