"""Notes on what a pull request made much larger beside the time. Each rests on one call, so none fails it."""

from collections.abc import Iterator, Mapping

from warpmeter.record import Result
from warpmeter.reports.compare.paired.samples import PairedSamples
from warpmeter.reports.format import binary, listed, quantity

FIRST_CALL_FACTOR = 2
LEAST_FIRST_CALL_S = 0.2  # of growth, beyond that of every call
MEMORY_FACTOR = 1.25
LEAST_MEMORY_BYTES = 1 << 20  # of growth


def _first_call(base: Result, head: Result) -> str:
    """Both sides' times for the first call, if the head's is much longer."""
    if "first_call_s" not in base.evidence or "first_call_s" not in head.evidence:
        return ""
    before_s = base.evidence["first_call_s"]
    after_s = head.evidence["first_call_s"]
    every_call_s = head.call_seconds[1] - base.call_seconds[1]
    if after_s < FIRST_CALL_FACTOR * before_s or after_s - before_s - every_call_s < LEAST_FIRST_CALL_S:
        return ""
    return f"{quantity(before_s * 1e9, 'ns')} -> {quantity(after_s * 1e9, 'ns')}"


def _peak_memory(base: Result, head: Result) -> str:
    """Both sides' peaks of memory, if the head's is much higher. A side has none if nothing counted any."""
    before = base.evidence.get("peak_memory_bytes", 0)
    after = head.evidence.get("peak_memory_bytes", 0)
    if after < MEMORY_FACTOR * before or after - before < LEAST_MEMORY_BYTES:
        return ""
    return f"{binary(before) if before else 'none counted'} -> {binary(after)}"


def growth_notes(job: Mapping[str, PairedSamples]) -> Iterator[str]:
    """Name the benchmarks whose first call, or whose peak of memory, grew a lot. `job` has them by name."""
    for what, growth in (
        ("The first call, which includes any JIT compilation, takes much longer", _first_call),
        ("A call takes much more of the GPU's memory", _peak_memory),
    ):
        grown = []
        for name, samples in job.items():
            if samples.is_compared and samples.base and samples.head:
                change = growth(samples.base, samples.head)
                if change:
                    grown.append(f"{name} ({change})")
        if grown:
            yield f"{what} in {listed(grown, most=5)}."
