"""The strongest streams through DRAM that users have at hand, from CUDA, cupy, torch and Triton."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from warpmeter.hardware import driver
from warpmeter.hardware.driver import Buffer

SCALE = 0.5
SCALE_BITS = 0x3F000000  # the same as an fp32
CallsByTool = dict[str, Callable[[], Any]]


def _of_cuda(op: str, out: Buffer, x: Buffer) -> CallsByTool:
    """The driver's or cupy's stream. cupy's `fill` and elementwise kernels are not bound by DRAM."""
    import cupy

    if op == "read":
        return {"cupy's sum": cupy.asarray(x).sum}
    if op == "write":
        return {"cudaMemset": lambda: driver.call("cuMemsetD32Async", out.address, SCALE_BITS, out.count, 0)}
    if op == "copy":
        return {
            "cudaMemcpy": lambda: driver.call("cuMemcpyDtoDAsync", out.address, x.address, x.size_bytes, 0)
        }
    return {}


def _of_torch(op: str, *buffers: Buffer) -> CallsByTool:
    """The streams of torch and Triton, as far as they are installed."""
    if not find_spec("torch"):
        return {}
    torch = import_module("torch")
    if not torch.cuda.is_available():
        return {}
    out, x, y = (torch.as_tensor(buffer, device="cuda") for buffer in buffers)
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


def by_tool(op: str, out: Buffer, x: Buffer, y: Buffer) -> CallsByTool:
    """Each installed tool's call that does `op` on these buffers."""
    return _of_cuda(op, out, x) | _of_torch(op, out, x, y)
