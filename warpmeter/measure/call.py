"""Calling a user's function so that its work gets done, even where it returns a promise of that work."""

import asyncio
import inspect
import sys
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import count, cycle, repeat
from types import GeneratorType
from typing import Any, NamedTuple, cast

from warpmeter.clock import perf_counter, sleep
from warpmeter.measure.arrays import parts
from warpmeter.measure.inputs import Arguments
from warpmeter.measure.timers import time_on_host
from warpmeter.workload import BadTiming

Function = Callable[[], object]
JAX_BUSY_S = 2e-4  # how much longer than an idle JAX a busy one takes to answer
JAX_BUSY_TRIALS = 5
JAX_IDLE_TRIALS = 3
NO_ARGUMENTS = Arguments()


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


def _is_torchs_future(value: object) -> bool:
    """Whether it is a future of torch, or the handle of a collective with `async_op=True`."""
    future = getattr(sys.modules.get("torch"), "Future", ())
    work = getattr(sys.modules.get("torch.distributed"), "Work", ())
    return isinstance(value, (future, work))


def _end_of(value: Any) -> Function | None:
    """A function that does the host's work that is left in `value`, and gives its result. None for none."""
    if inspect.isawaitable(value):
        return lambda: run_awaitable(value)
    if inspect.isasyncgen(value):
        return lambda: Exhausted(run_awaitable(_last(value)))
    from_itertools = type(value).__module__ == "itertools" and not isinstance(value, count | cycle | repeat)
    if from_itertools or isinstance(value, GeneratorType | map | filter | zip | enumerate):
        return lambda: Exhausted(list(deque(value, maxlen=1)))
    if _is_torchs_future(value):
        return cast(Function, value.wait)
    return value.result if isinstance(value, Future) else None


@dataclass(frozen=True)
class Exhausted:
    """An iterator that has been run to its end."""

    last: object


class Started(NamedTuple):
    """A result whose work on the host is done."""

    value: object  # of a future or a coroutine, its result
    was_lazy: bool
    arrays: list[Any]  # that are still to be waited for


def _run_to_end(result: object) -> Started:
    """Do the host's work in a result."""
    was_lazy = False
    pending = []
    stack = [result]
    seen: dict[int, object] = {}
    while stack:
        value = stack.pop()
        if value is None or isinstance(value, int | float | str) or id(value) in seen:
            continue
        seen[id(value)] = value  # kept, so that its id is not used again
        if hasattr(type(value), "block_until_ready"):
            pending.append(value)
        elif end := _end_of(value):
            was_lazy = True
            stack.append(end())
            if value is result:
                result = stack[-1]
        else:
            stack += (parts(value) or {}).values()
    return Started(value=result, was_lazy=was_lazy or bool(pending), arrays=pending)


def _wait(started: Started) -> object:
    for array in started.arrays:
        array.block_until_ready()
    return started.value


def finish(result: object) -> object:
    """Do or wait for whatever work the result stands for, and give its value."""
    return _wait(_run_to_end(result))


def _jax_barrier() -> Function | None:
    """A function that returns once all of JAX's work on the CPU is done, since JAX runs that in order.

    None if JAX has not started.
    """
    # JAX's public calls would start it, and take most of a GPU's memory, in a program that only imported it.
    if "cpu" not in getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", ()):
        return None
    jax = sys.modules["jax"]
    zero = jax.device_put(0, jax.devices("cpu")[0])
    step = jax.jit(lambda x: x + 1)
    return lambda: step(zero).block_until_ready()


@dataclass(frozen=True)
class Call:
    """A user's function, in the steps of a call."""

    start: Callable[..., object]  # takes the arguments, and does the host's part
    wait: (
        Callable[[Any], object] | None
    )  # if the result is lazy: takes what `start` gave, and gives its value
    setup: Function | None
    inputs: Function | None = None
    show_progress: Callable[[], None] = lambda: None

    def make_inputs(self) -> Arguments:
        if not self.inputs:
            return NO_ARGUMENTS
        arguments = Arguments.of(self.inputs())
        for _, leaf in arguments.leaves():  # or JAX would still be making them when the timer starts
            if hasattr(type(leaf), "block_until_ready"):
                leaf.block_until_ready()
        return arguments

    def prepare(self) -> Arguments:
        """Do what comes between timed calls: show progress, run any setup to its end, and make the inputs."""
        self.show_progress()
        if self.setup:
            finish(self.setup())
        return self.make_inputs()

    @property
    def whole(self) -> Callable[..., object]:
        """A callable that runs the function once and waits for its result.

        A plain function is not wrapped, since the wrapper would be in its time.
        """
        start = self.start
        wait = self.wait
        if wait is None:
            return start
        return lambda *args, **kwargs: wait(start(*args, **kwargs))

    def run(self) -> object:
        """Make one whole call, untimed."""
        return self.prepare().bind(self.whole)()


@contextmanager
def made_exactly(times: int | None, call: Call) -> Iterator[Call]:
    """Give a call to try out. Afterwards make it until it has been made so many `times`, if that is given.

    Every rank of a collective then makes as many calls, whatever its own trials took.
    """
    if times is None:
        yield call
        return
    made = 0

    def start(*args: object, **kwargs: object) -> object:
        nonlocal made
        made += 1
        if made > times:
            raise BadTiming(f"{times} calls did not show where the function runs")
        return call.start(*args, **kwargs)

    yield replace(call, start=start)
    for _ in range(times - made):
        call.run()


def _leaves_work(call: Call, barrier: Function) -> bool:
    """Whether the function starts work in JAX without returning its result."""
    barrier()
    busy: list[bool] = []
    # On a loaded host one trial can err either way.
    while busy.count(True) < JAX_BUSY_TRIALS and busy.count(False) < JAX_IDLE_TRIALS:
        call_s = time_on_host(call.prepare().bind(call.start))
        after_call_s = time_on_host(barrier)
        sleep(min(call_s, 0.01))  # an idle JAX is slower too after a pause
        busy.append(after_call_s > 2 * time_on_host(barrier) + JAX_BUSY_S)
    return busy[-1]


def first_call(call: Call, check: Callable[[Arguments, Function], None]) -> tuple[Call, float]:
    """Call a function once. Give it with the way to wait for it, and the seconds that this call took.

    `check` takes the call's arguments, and a function that makes the call and gives its result.
    """
    function = call.start
    arguments = call.prepare()
    was_lazy = False
    seconds = 0.0

    def run() -> object:
        nonlocal was_lazy, seconds
        began = perf_counter()
        started = _run_to_end(arguments.bind(function)())
        value = _wait(started)
        seconds = perf_counter() - began
        was_lazy = started.was_lazy
        return value

    check(arguments, run)
    call.show_progress()
    if was_lazy:
        call = replace(call, start=lambda *args, **kwargs: _run_to_end(function(*args, **kwargs)), wait=_wait)
    return call, seconds


def with_jax_barrier(call: Call, is_counted: bool) -> Call:
    """Have the call wait for JAX, if it leaves work there. `is_counted` fixes the number of trials."""
    barrier = None if call.wait else _jax_barrier()
    if not barrier:
        return call

    def wait(result: object) -> object:
        barrier()
        return result

    with made_exactly(JAX_BUSY_TRIALS + JAX_IDLE_TRIALS - 1 if is_counted else None, call) as tried:
        return replace(call, wait=wait) if _leaves_work(tried, barrier) else call
