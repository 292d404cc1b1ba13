"""How much of a GPU's memory one call takes at its peak, beyond what was in use before it."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from warpmeter.measure.stopwatch import Stopwatch

Reading = Callable[[], int]  # gives the bytes, once the call has returned


def _torch_reading(cuda: Any, device: int) -> Reading:
    cuda.reset_peak_memory_stats(device)
    before = cuda.memory_allocated(device)
    return lambda: int(cuda.max_memory_allocated(device) - before)


@contextmanager
def _cupy_reading(cupy: Any) -> Iterator[Reading]:
    in_use = [0]  # after each allocation and each release

    class Counter(cupy.cuda.MemoryHook):  # type: ignore[misc]
        name = "warpmeter"

        def malloc_postprocess(self, *, mem_size: int, **_: int) -> None:
            in_use.append(in_use[-1] + mem_size)

        def free_postprocess(self, *, mem_size: int, **_: int) -> None:
            in_use.append(in_use[-1] - mem_size)

    with Counter():
        yield lambda: max(in_use)


def peak_bytes(call: Callable[[], object], watches: Sequence[Stopwatch]) -> int | None:
    """Make the call, and give its peak. None if nothing counted any.

    torch and cupy count what their pools hand out. The driver only shows what a call holds at its end.
    """
    with ExitStack() as stack:
        readings = []
        torch = sys.modules.get("torch")
        if torch and torch.cuda.is_initialized():
            readings += [
                _torch_reading(torch.cuda, int(watch.gpu.device.removeprefix("gpu"))) for watch in watches
            ]
        if cupy := sys.modules.get("cupy"):
            readings.append(stack.enter_context(_cupy_reading(cupy)))
        free_bytes = sum(watch.free_bytes() for watch in watches)
        result = call()
        counted = sum(reading() for reading in readings)
        taken = free_bytes - sum(watch.free_bytes() for watch in watches)
        del result
    if counted > 0:
        return counted
    return taken if taken > 0 else None
