"""From the ratios of pairs of processes to verdicts, an exit status and a comment."""

import math
from dataclasses import replace

import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy.stats import trim_mean

from warpmeter.record import Result
from warpmeter.reports.gate.pairs import Contest, Ratio, judge
from warpmeter.reports.gate.settings import Settings
from warpmeter.reports.views import comment, pairs_text

OK = Result(
    family="bench_a.py", name="softmax", device="cpu", frontend="python", unit="ns", samples_s=(0.02,)
)
FAILED, SKIPPED = (replace(OK, status=status, reason="why", samples_s=()) for status in ("failed", "skipped"))
QUIET = [0.001, -0.001, 0, 0.002, -0.002, 0]


def contest(percent=0, noise=QUIET, name="softmax", **head):
    logs = [math.log1p(percent / 100) + each for each in noise]
    return Contest(replace(OK, name=name), replace(OK, name=name, **head), logs, [0.0201] * len(logs))


def page(*contests, **tables):
    return comment.markdown(pairs_text.comment(judge(contests, Settings(tables)), "b against its base a."))


@pytest.mark.parametrize(
    ("case", "verdict", "status"),
    [
        (contest(35), "regressed", 1),
        (contest(4), "regressed", 1),
        (contest(2), "unchanged", 0),
        (contest(-20), "improved", 0),
        (contest(0, [*QUIET, 0.7]), "unchanged", 0),
        (contest(10, [*QUIET, -0.7]), "regressed", 1),
        (contest(2, [0.03, -0.03] * 4), "unclear", 0),
        (contest(8, [0.2, -0.2] * 4), "unclear", 2),
        (contest(50, [0]), "unclear", 2),
        (Contest(None, OK), "new", 0),
        (Contest(SKIPPED, OK), "new", 0),
        (Contest(OK, None), "removed", 0),
        (Contest(OK, replace(OK, version=2)), "redefined", 0),
        (contest(100, evidence={"work_per_call": 2}), "redefined", 0),
        (contest(0, evidence={"work_per_call": 0.5}), "redefined", 0),
        (contest(150, evidence={"work_per_call": 2}), "regressed", 1),
        (contest(35, evidence={"work_per_call": 0.5}), "regressed", 1),
        (contest(35, evidence={"work_per_call": 1e9}, unit="GFLOP/s"), "regressed", 1),
        (Contest(OK, FAILED), "failed", 1),
        (Contest(None, FAILED), "failed", 1),
        (Contest(OK, SKIPPED), "failed", 1),
        (Contest(OK, replace(SKIPPED, version=2)), "failed", 1),
        (Contest(SKIPPED, SKIPPED), "skipped", 0),
        (Contest(FAILED, OK), "unjudged", 2),
        (Contest(FAILED, None), "unjudged", 2),
        (Contest(FAILED, FAILED), "unjudged", 2),
        (Contest(OK, OK), "unjudged", 2),
    ],
)
def test_each_verdict_and_its_status(case, verdict, status):
    outcome = judge([case, contest(name="other")], Settings())
    (finding,) = (finding for finding in outcome.findings if finding.contest is case)
    assert (finding.as_json()["verdict"], outcome.status) == (verdict, status)
    assert ("passed" in page(case, contest(name="other"))) == (status == 0 and verdict != "unclear")


@pytest.mark.parametrize("contests", [[Contest(None, OK), Contest(OK, None)], [Contest(SKIPPED, SKIPPED)]])
def test_nothing_compared_is_no_pass(contests):
    assert judge(contests, Settings()).status == 2 and "no benchmark in common" in page(*contests)


@pytest.mark.parametrize(
    ("family", "name", "status"),
    [
        ("gpu", "import", 1),
        ("gpu/bench_a.py", "import", 1),
        ("bench_a.py", "softmax", 1),
        ("bench_a.py", "TestOther.import", 0),
        ("bench_b.py", "import", 0),
        ("bench_a.py", "gelu", 0),
    ],
)
def test_a_new_skip_cannot_pass_for_a_removal(family, name, status):
    skip = Contest(None, replace(SKIPPED, family=family, name=name))
    assert judge([skip, Contest(OK, None), contest(name="other")], Settings()).status == status


@pytest.mark.parametrize(("device", "status"), [("cpu", 2), ("gpu0", 0)])
def test_a_required_gpu(device, status):
    assert replace(judge([contest(device=device)], Settings()), require_gpu=True).status == status


def test_the_gates_settings_apply():
    def status(percent, **table):
        return judge([contest(percent)], Settings({"bench_a.py/softmax": table})).status

    assert [status(8, threshold_percent=10), status(2, threshold_percent=1), status(35, fail=False)] == [
        0,
        1,
        0,
    ]
    said = page(contest(35), **{"*": {"fail": False}})
    assert "reported only" in said and "passed" not in said


def test_the_interval_is_yuens_and_holds_its_level():
    draws = np.random.default_rng(0).standard_t(3, (2000, 8))
    ratios = [Ratio.of(list(row)) for row in draws]
    assert [ratio.value for ratio in ratios] == pytest.approx(trim_mean(draws, 0.2, axis=1))
    assert np.mean([low < 0 < high for low, high in map(Ratio.interval, ratios)]) == pytest.approx(
        0.955, abs=0.015
    )


def simulated_job(random, percents):
    """Each pair is off by a heavy-tailed 1.5%, and there is time for 14."""
    contests = wanted = [contest(0, [], name=str(at)) for at in range(len(percents))]
    for _ in range(14):
        for each in wanted:
            each.logs.append(math.log1p(percents[int(each.head.name)] / 100) + 0.015 * random.standard_t(3))
        outcome = judge(contests, Settings())
        if not (wanted := [finding.contest for finding in outcome.findings if not finding.settled]):
            break
    return outcome


def test_looking_again_and_again_raises_few_alarms_and_misses_little():
    random = np.random.default_rng(0)
    assert sum(bool(simulated_job(random, [0] * 10).status) for _ in range(100)) <= 1
    caught = [
        sum(f.fails for f in simulated_job(random, [percent] * 10).findings) for percent in [5] * 5 + [8] * 5
    ]
    assert sum(caught[:5]) >= 45 and sum(caught[5:]) == 50


def test_the_comment_fits_one_screen_and_githubs_limit():
    slower, new = contest(35), Contest(None, replace(OK, name="gelu"))
    said = page(slower, new, *(contest(name=f"n{at}") for at in range(30)))
    shown, _, folded = said.partition("<details>")
    assert shown.startswith("**Gate FAILED: 1 regressed, 1 new, 30 unchanged.**\n\nb against its base a.")
    assert "| softmax | 20.1 ms -> 27.1 ms | 35% slower |" in shown and "| gelu | 20 ms | new |" in shown
    assert "| n29 |" in folded
    failures = [Contest(OK, replace(FAILED, name=f"{at}{'*' * 999}", reason="|" * 999)) for at in range(500)]
    huge = page(*failures, *(contest(name=f"{at}{'#a' * 999}") for at in range(500)))
    assert len(huge) < 65_000 and huge.partition("<details>")[0].count("\n") < 24


def test_names_from_a_pull_request_stay_text():
    name = "</details><img src=x> | [a](b) `c` @team #12\n::error::"
    said = page(contest(35, name=name))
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
    assert comment.change_in_words(math.log(ratio)) == words


def test_a_bug_of_ours_is_not_a_regression(monkeypatch, capsys):
    from warpmeter import cli

    monkeypatch.setattr(cli.compare, "_compare", lambda *_: 1 / 0)
    monkeypatch.setattr(cli.compare.signal, "signal", lambda *_: None)
    monkeypatch.setattr("sys.argv", ["warpmeter", "compare", ".", "--base=HEAD"])
    with pytest.raises(SystemExit, match="2"):
        cli.main()
    assert "ZeroDivisionError" in capsys.readouterr().err
