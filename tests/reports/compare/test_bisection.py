"""The search for the first slow commit, on made-up costs."""

import random

import pytest

from warpmeter.errors import InputError
from warpmeter.reports.compare.bisection import AMONG_SKIPPED, SPREAD, Search
from warpmeter.reports.compare.change import Change
from warpmeter.reports.compare.finding import Finding
from warpmeter.reports.format import Estimate


class Commits:
    """Each benchmark's cost at each commit, which is named by its number. None does not build."""

    def __init__(self, noise=0, seed=0, **costs):
        self.costs = costs
        self.noise = noise
        self.random = random.Random(seed)
        self.compared = []

    def finding(self, key, base, head):
        costs = self.costs[key]
        if costs[base] is None or costs[head] is None:
            raise InputError("--build ended with status 1")
        ratio = costs[head] / costs[base] * self.random.gauss(1, self.noise)
        width = 1.002 + 3 * self.noise
        change = Change(ratio=Estimate(ratio / width, ratio, ratio * width), threshold=1.03, margin=0)
        verdict = "regressed" if ratio > max(1.03, width) else "unchanged"
        return Finding(id=key, name=key, verdict=verdict, state=None, change=change)

    def compare(self, base, head, _thresholds):
        self.compared.append((int(base), int(head)))
        return {key: self.finding(key, int(base), int(head)) for key in self.costs}

    def search(self):
        line = [str(at) for at in range(len(next(iter(self.costs.values()))))]
        return Search(line, self.compare(line[0], line[-1], {}), self.compare).run()


def step_at(first_bad, size=1.1):
    return [size if at >= first_bad else 1 for at in range(65)]


def test_every_step_is_found_in_few_comparisons_and_confirmed_against_its_parent():
    for first_bad in range(1, 65):
        commits = Commits(a=step_at(first_bad))
        found = commits.search()
        assert found.first_bad == str(first_bad)
        assert found.findings[0].change.ratio.value == pytest.approx(1.1)
        assert len(commits.compared) == 8 and commits.compared[-1] == (first_bad - 1, first_bad)


def test_noise_never_gives_a_wrong_commit_and_seldom_none():
    answers = [Commits(noise=0.015, seed=seed, a=step_at(23)).search().first_bad for seed in range(200)]
    assert set(answers) <= {"23", None} and answers.count("23") >= 190


def test_broken_commits_are_passed_over():
    costs = step_at(40)
    costs[20:36] = [None] * 16
    found = Commits(a=costs).search()
    assert (found.first_bad, found.skipped["32"]) == ("40", "--build ended with status 1")


def test_a_step_among_broken_commits_gives_their_range():
    costs = step_at(40)
    costs[38:42] = [None] * 4
    found = Commits(a=costs).search()
    assert (found.first_bad, found.range, found.obstacle) == (None, ("37", "42"), AMONG_SKIPPED)


@pytest.mark.parametrize(
    ("costs", "expected"),
    [
        ([1.02 ** min(max(at - 20, 0), 8) for at in range(65)], ("20", "28")),
        ([a * b for a, b in zip(step_at(10), step_at(50), strict=True)], ("9", "50")),
        ([a * b for a, b in zip(step_at(10, 1.1), step_at(50, 1.2), strict=True)], ("9", "50")),
    ],
    ids=["ramp", "two equal steps", "two unequal steps"],
)
def test_a_slowdown_that_is_spread_out_gives_its_range(costs, expected):
    found = Commits(a=costs).search()
    assert (found.first_bad, found.range, found.obstacle) == (None, expected, SPREAD)


def test_a_slight_change_elsewhere_does_not_hide_the_commit():
    costs = [a * b for a, b in zip(step_at(10, 1.04), step_at(50, 2), strict=True)]
    assert Commits(a=costs).search().first_bad == "50"


def test_of_two_benchmarks_the_earlier_commit_is_the_answer():
    found = Commits(a=step_at(50, 2), b=step_at(12)).search()
    assert (found.first_bad, [finding.id for finding in found.findings]) == ("12", ["b"])
