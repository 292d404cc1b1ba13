"""The strongest streams through DRAM that users have at hand, from CUDA, cupy, torch and Triton."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from warpmeter.hardware import driver
from warpmeter.hardware.driver import Buffer

SCALE, SCALE_BITS = 0.5, 0x3F000000
Rivals = dict[str, Callable[[], Any]]


def of_torch(op: str, out: Any, x: Any, y: Any) -> Rivals:
    torch = import_module("torch")
    calls = {
        "read": x.sum,
        "write": lambda: out.fill_(SCALE),
        "copy": lambda: out.copy_(x),
        "triad": lambda: torch.add(y, x, alpha=SCALE, out=out),
    }
    if not find_spec("triton"):
        return {"torch": calls[op]}
    launch = import_module("tools.peers.triton_stream").launch
    return {"torch": calls[op], "Triton": lambda: launch(op, out, x, y, SCALE)}


def rivals(op: str, out: Buffer, x: Buffer, y: Buffer) -> Rivals:
    """cupy's `fill` and elementwise kernels are not bound by DRAM, so they would flatter us."""
    import cupy

    found: dict[str, Rivals] = {
        "read": {"cupy's sum": cupy.asarray(x).sum},
        "write": {
            "cudaMemset": lambda: driver.call("cuMemsetD32Async", out.address, SCALE_BITS, out.count, 0)
        },
        "copy": {
            "cudaMemcpy": lambda: driver.call("cuMemcpyDtoDAsync", out.address, x.address, x.size_bytes, 0)
        },
        "triad": {},
    }
    if not (find_spec("torch") and (torch := import_module("torch")).cuda.is_available()):
        return found[op]
    return found[op] | of_torch(op, *(torch.as_tensor(buffer, device="cuda") for buffer in (out, x, y)))
