"""Calling a user's function so that its work gets done, even where it returns a promise of that work."""

import asyncio
import inspect
import sys
from collections import deque
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cache
from itertools import count, cycle, repeat
from types import GeneratorType
from typing import Any

from warpmeter.clock import sleep
from warpmeter.measure.timers import time_on_host
from warpmeter.workload import BadTiming

Function = Callable[[], object]
JAX_BUSY_S = 2e-4  # how much longer than an idle JAX a busy one takes to answer


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    return asyncio.new_event_loop()


async def _last(items: AsyncIterator[object]) -> object:
    last = None
    async for item in items:
        last = item
    return last


def run_awaitable(awaitable: Any) -> object:
    """Run it to its end in an event loop of ours, and give its result."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        getattr(awaitable, "close", list)()  # or Python would warn that it was never awaited
        raise BadTiming(
            "a coroutine cannot be timed inside a running event loop, such as a notebook's; "
            "use `await asyncio.to_thread(warpmeter.bench, function)`"
        )
    return _event_loop().run_until_complete(awaitable)


def _end_of(value: Any) -> Function | None:
    """A function that does the host's work that is left in `value`, and gives its result. None for none."""
    if inspect.isawaitable(value):
        return lambda: run_awaitable(value)
    if inspect.isasyncgen(value):
        return lambda: run_awaitable(_last(value))
    from_itertools = type(value).__module__ == "itertools" and not isinstance(value, count | cycle | repeat)
    if from_itertools or isinstance(value, GeneratorType | map | filter | zip | enumerate):
        return lambda: list(deque(value, maxlen=1))
    return value.result if isinstance(value, Future) else None


def _parts(value: Any) -> list[object]:
    """What a container, a dataclass or one of JAX's trees holds."""
    if isinstance(value, tuple | list | dict):
        return list(value.values() if isinstance(value, dict) else value)
    if is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name, None) for field in fields(value)]
    tree = sys.modules.get("jax.tree_util")
    return tree.tree_leaves(value) if tree else []


def _run_to_end(result: object) -> tuple[bool, list[Any]]:
    """Do the host's work in a result. Give whether any of it was lazy, and the arrays still to wait for."""
    lazy = False
    arrays = []
    stack = [result]
    seen: dict[int, object] = {}
    while stack:
        value = stack.pop()
        if value is None or isinstance(value, int | float | str) or id(value) in seen:
            continue
        seen[id(value)] = value  # kept, so that its id is not used again
        if hasattr(type(value), "block_until_ready"):
            arrays.append(value)
        elif end := _end_of(value):
            lazy = True
            stack.append(end())
        else:
            stack += _parts(value)
    return lazy or bool(arrays), arrays


def _wait(arrays: list[Any]) -> None:
    for array in arrays:
        array.block_until_ready()


def finish(result: object) -> None:
    """Do or wait for whatever work the result stands for."""
    _wait(_run_to_end(result)[1])


def _jax_barrier() -> Callable[[], list[Any]] | None:
    """A function that gives an array which is ready only once all of JAX's work on the CPU is.

    JAX runs that work in order. None if JAX has not started.
    """
    # JAX's public calls would start it, and take most of a GPU's memory, in a program that only imported it.
    if "cpu" not in getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", ()):
        return None
    jax = sys.modules["jax"]
    zero = jax.device_put(0, jax.devices("cpu")[0])
    step = jax.jit(lambda x: x + 1)
    return lambda: [step(zero)]


@dataclass(frozen=True)
class Call:
    """A user's function, in the two steps of a call."""

    start: Function  # does the host's part
    wait: Callable[[Any], None] | None  # if the result is lazy: takes what `start` gave
    setup: Function | None
    show_progress: Callable[[], None] = lambda: None

    def prepare(self) -> None:
        """Do what comes between timed calls: show progress, and run any setup to its end."""
        self.show_progress()
        if self.setup:
            finish(self.setup())

    @property
    def whole(self) -> Function:
        """A callable that runs the function once and waits for its result.

        A plain function is not wrapped, since the wrapper would be in its time.
        """
        start = self.start
        wait = self.wait
        if wait is None:
            return start
        return lambda: wait(start())


def _leaves_work(call: Call, barrier: Callable[[], list[Any]]) -> bool:
    """Whether the function starts work in JAX without returning its result."""

    def barrier_s() -> float:
        return time_on_host(lambda: _wait(barrier()))

    barrier_s()
    busy: list[bool] = []
    while busy.count(True) < 5 and busy.count(False) < 3:  # on a loaded host one trial can err either way
        call.prepare()
        call_s = time_on_host(call.start)
        after_call_s = barrier_s()
        sleep(min(call_s, 0.01))  # an idle JAX is slower too after a pause
        busy.append(after_call_s > 2 * barrier_s() + JAX_BUSY_S)
    return busy[-1]


def first_call(call: Call, *, before: Function, after: Function) -> Call:
    """Call a function once between two checks, and learn from that how to wait for it."""
    function = call.start
    call.prepare()
    before()
    lazy, arrays = _run_to_end(function())
    _wait(arrays)
    call.show_progress()
    after()
    if lazy:
        return replace(call, start=lambda: _run_to_end(function())[1], wait=_wait)
    barrier = _jax_barrier()
    if barrier and _leaves_work(call, barrier):
        return replace(call, wait=lambda _: _wait(barrier()))
    return call
