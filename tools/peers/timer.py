"""`warpmeter.bench` beside `torch.utils.benchmark` on the CPU: their times, and how long each takes."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

import warpmeter
from tools.peers.pairing import CrossCheck, ToolMissing, ValuePairs, take_pairs
from warpmeter.measure.timers import time_on_host

TOOL = "torch.utils.benchmark"
SHORT_TARGET_S = 0.15  # to time a short function, after its first call
SLOW_TARGET_S = 10  # to time a function of 1 s
TARGET_PAIRS = 6  # the fewest that give a 95% interval


def _their_measurement(function: Callable[[], object]) -> Any:
    if not find_spec("torch"):
        raise ToolMissing("torch is not installed: pip install torch")
    return import_module(TOOL).Timer("function()", globals={"function": function}).blocked_autorange()


def _sort_of(count: int) -> Callable[[], object]:
    return partial(np.sort, np.random.default_rng(0).random(count, np.float32))


def _time_beside_torch(function: Callable[[], object], count: int) -> ValuePairs:
    def our_us() -> float:
        return 1e6 * warpmeter.bench(function, device="cpu").seconds

    def their_us() -> float:
        return 1e6 * float(_their_measurement(function).median)

    return ValuePairs(TOOL, "us", take_pairs(our_us, their_us, count))


def _our_wait_s(function: Callable[[], object]) -> float:
    return time_on_host(partial(warpmeter.bench, function, device="cpu"))


def _wait_beside_torch(function: Callable[[], object], count: int) -> ValuePairs:
    _our_wait_s(list)  # which imports the timer
    _their_measurement(list)
    theirs = partial(time_on_host, partial(_their_measurement, function))
    return ValuePairs(TOOL, "s", take_pairs(partial(_our_wait_s, function), theirs, count))


def _wait_beside_target(function: Callable[[], object], target_s: float, count: int) -> ValuePairs:
    _our_wait_s(list)
    values = take_pairs(partial(_our_wait_s, function), lambda: target_s, min(count, TARGET_PAIRS))
    return ValuePairs("our target", "s", values)


def cross_checks() -> Iterator[CrossCheck]:
    for count in (100, 10_000, 1_000_000):
        measure = partial(_time_beside_torch, _sort_of(count))
        yield CrossCheck(f"cpu/timer/sort of {count}", measure, min_ratio=0.97, max_ratio=1.03)
    short = _sort_of(10_000)
    slow = partial(time.sleep, 1)
    for name, measure in {
        "short/torch": partial(_wait_beside_torch, short),
        "short/target": partial(_wait_beside_target, short, SHORT_TARGET_S),
        "1 s/target": partial(_wait_beside_target, slow, SLOW_TARGET_S),
    }.items():
        yield CrossCheck(f"cpu/timer/wait/{name}", measure, min_ratio=0, max_ratio=1)
