"""A result with a very wide interval is measured once more."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.support.synthetic import make_run, result
from warpmeter.runner import session
from warpmeter.runner.protocol import Collected, Ended


def erratic(path, **fields):
    return replace(result(path, 100, "ns", **fields), samples_s=(1e-7, 1e-4) * 4, clocks_mhz=())


def measured(monkeypatch, first, expect=""):
    """The run whose first results are these, and the ids that each of its passes was limited to."""
    asked = []

    def supervise(jobs, hear, hung, only):
        asked.append(only and [each.id for each in only])
        results = [result(each.id, 50, "ns") for each in only] if only else first
        hear(Collected(results))
        for each in results:
            hear(Ended(each))

    monkeypatch.setattr(session, "supervise", supervise)
    monkeypatch.setattr(session.signal, "signal", lambda *_: None)
    plan = SimpleNamespace(
        run=make_run(quick=True, expect=expect), steps=lambda: [[]], benchmark_steps=lambda: [[]]
    )
    return session._measure(plan, session.Tally(journal=None)), asked


def test_only_an_unreliable_result_of_ours_is_replaced(monkeypatch):
    first = [
        erratic("cpu/launch/call/numba"),
        result("cpu/launch/fork_join/numba", 100, "ns"),
        erratic("gpu0/launch/gap/cupy", flags=("throttled",)),
        erratic("cpu/bench_a.py/a/python", own=True),
    ]
    run, asked = measured(monkeypatch, first)
    assert asked == [None, ["cpu/launch/call/numba"]]
    assert [each.is_unreliable for each in run.results] == [False, False, True, True]


@pytest.mark.parametrize(("expect", "stays"), [("", False), ("H100 SXM", True)])
def test_an_erratic_gpu_gets_no_second_chance_to_be_accepted(monkeypatch, expect, stays):
    run, _ = measured(
        monkeypatch, [erratic("gpu0/launch/gap/cupy"), erratic("cpu/launch/call/numba")], expect
    )
    assert [each.is_unreliable for each in run.results] == [stays, False]
