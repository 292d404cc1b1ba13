"""The migration from format 1, which stored no declarations: here they follow from each benchmark's name.

These tables name only what was released. A new benchmark declares itself with marks.
"""

from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache

from warpmeter.hardware.devices import Gpu
from warpmeter.record.model import SUSTAIN, Bound, Json, Result

FAMILIES = frozenset(  # the whole suite
    "fma divergence launch latency bandwidth occupancy offload patterns transfer vector tensor".split()  # noqa: SIM905
)
RUNS_UNTIL_FORGOTTEN = 20  # its gate passed a run once this many before it had lacked the same benchmark
_HOPPER = "9.0"
_BEYOND_MMA = ("10.0", "10.3", "11.0")
# Patterns for `Result.id`, and what each declares. A later row overrides an earlier one. "{name}" stands for
# that parameter.
_DECLARED: tuple[tuple[str, Json], ...] = (
    ("*/fma/* */divergence/* */tensor/mma/* */vector/arithmetic/* */sustain/*", {"compute_bound": True}),
    ("*/occupancy/warps/* */occupancy/chains/* */occupancy/threads/*", {"compute_bound": True}),
    ("*/fma/peak/*", {"bound": "{dtype}"}),
    ("gpu*/fma/peak/*=fp32 gpu*/fma/peak/*=fp64", {"label": "{dtype}", "check": "{dtype}"}),
    ("cpu/fma/peak/*=fp32/* cpu/fma/peak/*=fp64/*", {"label": "{dtype}"}),
    (
        "*/sustain/* gpu*/occupancy/warps/* gpu*/vector/arithmetic/* gpu*/bandwidth/roofline/*",
        {"bound": "fp32"},
    ),
    ("gpu*/sustain/*", {"check": "sustain"}),
    ("*/tensor/*", {"bound": "tensor_{dtype}"}),
    ("*/tensor/*=fp16", {"label": "tensor fp16", "check": "tensor"}),
    ("*/tensor/cublas/*", {"library": True}),
    ("*/bandwidth/dram/* */bandwidth/stride/* */vector/loads/*", {"bound": "dram"}),
    ("*/bandwidth/dram/*=read* */bandwidth/dram/*=triad*", {"label": "DRAM {op}"}),
    ("gpu*/bandwidth/dram/*=read", {"check": "dram"}),
    ("*/transfer/copy/*", {"bound": "host_link"}),
    ("*/copy/*=67108864/direction=to_device/memory=pinned", {"label": "copy to device", "check": "pcie"}),
    ("*/copy/*=67108864/direction=to_host/memory=pinned", {"label": "copy to host", "check": "pcie"}),
    ("*/latency/level/*=shared */latency/level/*=L[12] */latency/level/*=DRAM", {"label": "{level} latency"}),
    ("*/launch/*", {"bound": "launch", "saturates": False}),
    ("*/launch/enqueue/*=1", {"label": "launch"}),
    ("*/launch/round_trip/*", {"label": "launch and wait"}),
    ("*/launch/call/*", {"label": "compiled call"}),
    (
        "*/divergence/paths/* */divergence/arms/* gpu*/divergence/loops/*",
        {"bound": "fp32", "saturates": False},
    ),
    ("*/divergence/paths/*=1/split=lane", {"label": "no divergence"}),
    ("*/divergence/paths/*=32/split=lane", {"label": "32-way divergence"}),
    ("*/divergence/branch/*/form=branch/*", {"label": "{order} branch"}),
)


@cache
def _declared(result_id: str) -> Json:
    """The fields that the table gives a benchmark, with their placeholders still in them."""
    fields: Json = {}
    for patterns, row in _DECLARED:
        if any(fnmatchcase(result_id, pattern) for pattern in patterns.split()):
            fields |= row
    return fields


def _users_bound(result: Result) -> Bound:
    if "flop_per_byte" in result.evidence:
        return Bound("roofline")
    return Bound({"GFLOP/s": "fp32", "GB/s": "dram"}.get(result.unit, ""))


def migrate(result: Result, gpu: Gpu | None) -> Result:
    """Give a result today's id, and the declarations that later formats store."""
    if result.family.endswith(".py"):
        return replace(result, own=True, bound=_users_bound(result))
    if result.family == SUSTAIN and result.device != "cpu":
        # It ran FMAs alone, where today's load also streams through DRAM. So it is a series of its own.
        result = replace(result, name="load", params={**result.params, "kernel": "fp32"}, version=0)
    values = {name: result.params.get(name) for name in ("dtype", "op", "level", "order")}
    fields: Json = {}
    for name, value in _declared(result.id).items():
        fields[name] = value.format(**values) if isinstance(value, str) else value
    reach = 1.0
    if gpu and result.name == "mma":
        if gpu.cc == _HOPPER:
            reach = 2 / 3
        if gpu.cc in _BEYOND_MMA and "check" in fields:
            fields |= {"label": "mma.sync fp16", "check": "", "saturates": False}
    bound = Bound(fields.pop("bound", ""), saturates=fields.pop("saturates", True), reach=reach)
    return replace(result, bound=bound, **fields)
