"""How many calls the timer makes, by a clock that only the function moves."""

import statistics

import pytest

import warpmeter
from warpmeter.measure import call, call_timer, function, sampler, schedule, stopping, sweep, timers


class Slow:
    """A function of `seconds`, each call of which is a little off, so that no result is steady."""

    now_s = 0.0

    def __init__(self, seconds, first_s=None):
        self.seconds = seconds
        self.first_s = first_s or seconds
        self.calls = 0

    def __call__(self):
        Slow.now_s += self.seconds * (1 + (Slow.now_s * 997) % 0.05) if self.calls else self.first_s
        self.calls += 1


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr(Slow, "now_s", 0.0)
    for module in (call, call_timer, function, sampler, schedule, stopping, sweep, timers):
        monkeypatch.setattr(module, "perf_counter", lambda: Slow.now_s)


def test_a_function_of_a_second_gets_an_interval_from_nine_calls():
    slow = Slow(1)
    timing = warpmeter.bench(slow)
    assert (slow.calls, len(timing.samples)) == (9, 6)
    assert "few samples" not in timing.flags


def test_a_timing_has_its_samples_and_the_first_calls_time():
    timing = warpmeter.bench(Slow(1e-3, first_s=7))
    assert timing.first_call_seconds == 7
    assert timing.seconds == timing.caller_seconds == statistics.median(timing.samples) < 1.1e-3
    assert (timing.device_seconds, timing.peak_memory_bytes, timing.max_error) == (None, None, None)


@pytest.mark.parametrize("seconds", [1e-4, 0.02, 0.3])
def test_the_budget_bounds_the_time_after_the_first_call(seconds):
    warpmeter.bench(Slow(seconds, first_s=10), budget_s=1)
    assert Slow.now_s < 11.05
    warpmeter.compare({"a": Slow(seconds / 2, first_s=10), "b": Slow(seconds / 2, first_s=10)}, budget_s=1)
    assert Slow.now_s < 32.1


def test_the_budget_of_a_sweep_is_for_all_of_it():
    functions = {"a": Slow(1e-3), "b": Slow(1e-3)}
    warpmeter.sweep(functions, {"n": range(10)}, budget_s=1)
    assert 0.5 < Slow.now_s < 1.05


def test_a_budget_for_few_samples_gives_a_flag():
    assert "few samples" in warpmeter.bench(Slow(1), budget_s=3).flags


@pytest.mark.parametrize("calls", [1, 7, 103])
@pytest.mark.parametrize("seconds", [1e-6, 2])
def test_calls_is_the_number_of_calls_after_the_first(seconds, calls):
    functions = {"a": Slow(seconds), "b": Slow(1e-3)}
    warpmeter.compare(functions, calls=calls)
    warpmeter.bench(functions["a"], calls=calls, setup=list)
    assert [each.calls for each in functions.values()] == [2 + 2 * calls, 1 + calls]
