import torch
import triton
import triton.language as tl

ROWS, WIDTH = 16384, 2048


@triton.jit
def rms_norm(out, x, width: tl.constexpr):
    at = tl.program_id(0) * width + tl.arange(0, width)
    row = tl.load(x + at)
    tl.store(out + at, row / tl.sqrt(tl.sum(row * row, axis=0) / width))


def launch(x):
    out = torch.empty_like(x)
    rms_norm[(ROWS,)](out, x, WIDTH)
    return out


def bench_rms_norm(measure):
    measure(
        launch,
        inputs=lambda: torch.randn(ROWS, WIDTH, device="cuda"),
        reference=lambda x: x / x.square().mean(1, keepdim=True).sqrt(),
        bytes=8 * ROWS * WIDTH,
    )
