"""The plateaus of a latency sweep, each named after the cache that it stands for."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from warpmeter.reports.analysis.rows import Row, Rows, Unmeasured
from warpmeter.reports.format import Estimate
from warpmeter.reports.levels import find_levels

MAX_GPU_L1_BYTES = 320 << 10  # no driver states the size of L1
MAX_KNEE_OVER_SIZE = 1.6  # a knee may lie past a cache's stated size, since inner caches may add to it
MAX_LATENCY_OVER_PLATEAU = 1.5  # a point that is slower than this has left the plateau
MIN_SWEEP_POINTS = 8


@dataclass(frozen=True)
class Level:
    """A plateau of the curve. Sizes are NaN where unknown."""

    name: str
    from_bytes: float
    capacity_bytes: float
    stated_bytes: float
    ns: Estimate


def stated_sizes(rows: Rows) -> dict[str, float]:
    """The bytes in each of the device's caches, by name. For a GPU's L1 it is only an upper bound."""
    if rows.device == "cpu":
        return {f"L{level}": size for level, size in enumerate(rows.run.cpu.cache_bytes, start=1)}
    if not rows.gpu.l2_bytes:
        return {}
    return {"L1": MAX_GPU_L1_BYTES, "L2": rows.gpu.l2_bytes}


def _plateaus(sweep: Sequence[Row]) -> Iterator[tuple[float, Estimate]]:
    """Yield each plateau's capacity in bytes, which is NaN for the last, and its latency in ns."""
    found = find_levels([row["bytes"] for row in sweep], [row.result.value for row in sweep])
    for capacity_bytes, ns in zip(found["capacity_bytes"], found["latency"], strict=True):
        # Where the next level is too short to be found, the knee is that level's, far past this plateau.
        end_bytes = max(row["bytes"] for row in sweep if row.result.value <= MAX_LATENCY_OVER_PLATEAU * ns)
        if capacity_bytes > MAX_KNEE_OVER_SIZE * end_bytes:
            capacity_bytes = end_bytes
        nearest = min(sweep, key=lambda row: abs(row.result.value - ns))
        yield capacity_bytes, nearest.estimate * (ns / nearest.result.value)


def _first_that_holds(size_bytes: float, stated: Mapping[str, float]) -> str:
    """Name the first cache that could hold this much, or else DRAM."""
    for name, cache_bytes in stated.items():
        if size_bytes <= MAX_KNEE_OVER_SIZE * cache_bytes:
            return name
    return "DRAM"


def named_levels(rows: Rows) -> list[Level]:
    """The levels of one device's sweep, each named after the first cache that could hold it.

    Plateaus inside one cache count as one, since TLB misses and noise make them; but a GPU's L2 can have two.
    """
    sweep = sorted(rows, key=lambda row: row["bytes"])
    if len(sweep) < MIN_SWEEP_POINTS:
        raise Unmeasured("sweep")
    stated = stated_sizes(rows)
    on_gpu = rows.device != "cpu"
    levels: list[Level] = []
    for capacity_bytes, ns in _plateaus(sweep):
        is_last = math.isnan(capacity_bytes)
        name = _first_that_holds(sweep[-1]["bytes"] if is_last else capacity_bytes, stated)
        stated_bytes = math.nan if on_gpu and name == "L1" else stated.get(name, math.nan)
        if not stated:
            name = f"level {len(levels) + 1}"
        elif levels and levels[-1].name.removeprefix("far ") == name:
            if is_last and name != "DRAM":
                name = f"past {name}"  # the sweep ended too soon to say which
                stated_bytes = math.nan
            elif on_gpu and levels[-1].name == "L2":
                name = "far L2"
                levels[-1] = replace(levels[-1], stated_bytes=math.nan)  # the stated size is of both halves
            else:
                levels[-1] = replace(levels[-1], capacity_bytes=capacity_bytes)
                continue
        from_bytes = levels[-1].capacity_bytes if levels else sweep[0]["bytes"]
        levels.append(
            Level(
                name, from_bytes=from_bytes, capacity_bytes=capacity_bytes, stated_bytes=stated_bytes, ns=ns
            )
        )
    return levels


def _is_level_latency(row: Row) -> bool:
    """Whether it is a chase that was sized for one level."""
    return row.result.family == "latency" and row.result.name == "level"


def missed_its_cache(row: Row, rows: Rows) -> bool:
    """Whether a CPU's chase was sized for a cache that it did not get, as where other guests fill it."""
    if row.result.device != "cpu" or not _is_level_latency(row) or row["level"] == "DRAM":
        return False
    latencies = rows.everything().where(device="cpu", family="latency")
    plateau_top_ns = MAX_LATENCY_OVER_PLATEAU * row.result.value
    try:
        ns_by_level = {level.name: level.ns.value for level in named_levels(latencies.where(name="ladder"))}
    except Unmeasured:
        ns_by_level = {}
    if "DRAM" in ns_by_level:
        return row["level"] not in ns_by_level or plateau_top_ns > ns_by_level["DRAM"]
    return any(plateau_top_ns > dram.result.value for dram in latencies.where(name="level", level="DRAM"))


def is_gpus_last_level(row: Row) -> bool:
    """Whether a GPU's row is the latency of its L2."""
    return _is_level_latency(row) and row.result.params.get("level") == "L2"


def cpus_last_level(rows: Rows) -> Row | None:
    """The latency of the CPU's last cache, to set beside a GPU's L2.

    All SMs share that L2, while a CPU's L2 mostly belongs to one core.
    """
    last_level = f"L{len(rows.run.cpu.cache_bytes)}"
    found = rows.where(device="cpu", family="latency", name="level", level=last_level)
    return next((row for row in found if not missed_its_cache(row, rows)), None)
