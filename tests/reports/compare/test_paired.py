"""From the ratios of pairs of processes to verdicts, an exit status and a comment."""

import math
from dataclasses import replace

import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy.stats import trim_mean

from warpmeter.record import Result
from warpmeter.record.model import NOT_LOADED
from warpmeter.reports.compare.change import Change
from warpmeter.reports.compare.paired import PairedSamples, judge_pairs, unsettled
from warpmeter.reports.compare.settings import Setting, Settings
from warpmeter.reports.format import exactly
from warpmeter.reports.views import comment
from warpmeter.stats import TrimmedMean

OK = Result(
    family="bench_a.py", name="softmax", device="cpu", frontend="python", unit="ns", samples_s=(0.02,)
)
FAILED, SKIPPED = (replace(OK, status=status, reason="why", samples_s=()) for status in ("failed", "skipped"))
QUIET = [0.001, -0.001, 0, 0.002, -0.002, 0]


def paired(percent=0, noise=QUIET, name="softmax", **head):
    logs = [math.log1p(percent / 100) + each for each in noise]
    return PairedSamples(replace(OK, name=name), replace(OK, name=name, **head), logs, [0.0201] * len(logs))


def page(*job, **tables):
    settings = Settings({name: Setting(**table) for name, table in tables.items()})
    return comment.markdown(replace(judge_pairs(job, settings), subject="b is compared with its base a."))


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
        (PairedSamples(OK, None), "removed", 0),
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
    outcome = judge_pairs([case, paired(name="other")], Settings())
    (finding,) = (finding for finding in outcome.findings if finding.id == case.named.id)
    assert (finding.as_json()["verdict"], outcome.status) == (verdict, status)
    assert ("Passed" in page(case, paired(name="other"))) == (status == 0 and verdict != "unclear")


@pytest.mark.parametrize(
    "job", [[PairedSamples(None, OK), PairedSamples(OK, None)], [PairedSamples(SKIPPED, SKIPPED)]]
)
def test_nothing_compared_is_no_pass(job):
    assert judge_pairs(job, Settings()).status == 2 and "no benchmark in common" in page(*job)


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
    assert judge_pairs([skip, PairedSamples(OK, None), paired(name="other")], Settings()).status == status


@pytest.mark.parametrize(("device", "status"), [("cpu", 2), ("gpu0", 0)])
def test_a_required_gpu(device, status):
    assert judge_pairs([paired(device=device)], Settings(), require_gpu=True).status == status


def test_the_gates_settings_apply():
    def status(percent, **table):
        return judge_pairs([paired(percent)], Settings({"bench_a.py/softmax": Setting(**table)})).status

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
    """Each pair is off by a heavy-tailed 1.5%, and there is time for 14."""
    job = wanted = [paired(0, [], name=str(at)) for at in range(len(percents))]
    for _ in range(14):
        for each in wanted:
            each.log_ratios.append(
                math.log1p(percents[int(each.head.name)] / 100) + 0.015 * random.standard_t(3)
            )
            each.base_times_s.append(0.02)
        wanted = unsettled(job, Settings())
    return judge_pairs(job, Settings())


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
