"""The migration from format 1, which stored no declarations: here they follow from each benchmark's name.

These tables name only what was released. A new benchmark declares itself with marks.
"""

from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache

from warpmeter.hardware.devices import Gpu
from warpmeter.record.model import Bound, Json, Result

_HOPPER, _BEYOND_MMA = "9.0", ("10.0", "10.3", "11.0")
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
    rows = (row for names, row in _DECLARED if any(fnmatchcase(result_id, name) for name in names.split()))
    return {key: value for row in rows for key, value in row.items()}


def migrate(result: Result, gpu: Gpu | None) -> Result:
    """`result`, with the declarations that format 2 would have stored."""
    if result.family.endswith(".py"):
        bound = "roofline" if "flop_per_byte" in result.evidence else None
        bound = bound or {"GFLOP/s": "fp32", "GB/s": "dram"}.get(result.unit, "")
        return replace(result, own=True, bound=Bound(bound))
    names = {name: result.params.get(name) for name in ("dtype", "op", "level", "order")}
    fields: Json = {
        k: v.format(**names) if isinstance(v, str) else v for k, v in _declared(result.id).items()
    }
    if gpu and gpu.cc in _BEYOND_MMA and result.name == "mma" and "check" in fields:
        fields |= {"label": "mma.sync fp16", "check": "", "saturates": False}
    reach = 2 / 3 if gpu and gpu.cc == _HOPPER and result.name == "mma" else 1.0
    bound_of = Bound(fields.pop("bound", ""), fields.pop("saturates", True), reach=reach)
    return replace(result, bound=bound_of, **fields)
