"""The four streams in Triton."""

from typing import Any

import triton
import triton.language as tl

BLOCK = 2048


@triton.jit  # type: ignore[untyped-decorator]
def stream(
    out: tl.tensor, x: tl.tensor, y: tl.tensor, scale: tl.tensor, op: tl.constexpr, block: tl.constexpr
) -> None:
    at = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    if op == "read":
        tl.store(out + tl.program_id(0), tl.sum(tl.load(x + at)))
    elif op == "write":
        tl.store(out + at, tl.full((block,), scale, tl.float32))
    elif op == "copy":
        tl.store(out + at, tl.load(x + at))
    else:
        tl.store(out + at, tl.load(x + at) * scale + tl.load(y + at))


def launch(op: str, out: Any, x: Any, y: Any, scale: float) -> None:
    """Launch one stream over torch's tensors, whose size is a power of two."""
    stream[(x.numel() // BLOCK,)](out, x, y, scale, op, BLOCK, num_warps=8)
