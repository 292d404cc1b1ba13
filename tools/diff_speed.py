"""Time `warpmeter diff` on 2,000 kernels of which 20 changed, beside disassembling them all.

It needs nvcc. Each changed kernel is in an object of its own, which is the slowest case.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from warpmeter.machine_code.tools import find_tool, in_parallel

OBJECTS = 40
KERNELS_EACH = 50
CHANGED_OBJECTS = 20
KERNEL = """
extern "C" __global__ void kernel_{number}(const float* x, float* y, int n) {{
  float sum = {number};
  #pragma unroll 8
  for (int i = threadIdx.x; i < n; i += blockDim.x) sum += __expf(x[i]) / (x[i + 1] + {constant});
  y[threadIdx.x] = sum;
}}
"""


def _compile(file: Path, is_changed: bool) -> None:
    first = int(file.stem) * KERNELS_EACH
    constants = ["0.1" if is_changed and index == 0 else "0.1f" for index in range(KERNELS_EACH)]
    source = file.with_suffix(".cu")
    source.write_text(
        "".join(KERNEL.format(number=first + index, constant=each) for index, each in enumerate(constants))
    )
    subprocess.run([find_tool("nvcc") or "nvcc", "-arch=sm_90", "-c", source, "-o", file], check=True)


def _build(folder: Path) -> tuple[Path, Path]:
    """Make an archive for each side."""
    for side in ("old", "new"):
        (folder / side).mkdir()
    old = [folder / f"old/{index}.o" for index in range(OBJECTS)]
    changed = [folder / f"new/{index}.o" for index in range(CHANGED_OBJECTS)]
    in_parallel(lambda file: _compile(file, is_changed=file in changed), [*old, *changed])
    subprocess.run(["ar", "qc", folder / "old.a", *old], check=True)
    subprocess.run(["ar", "qc", folder / "new.a", *changed, *old[CHANGED_OBJECTS:]], check=True)
    return folder / "old.a", folder / "new.a"


def main() -> None:
    with TemporaryDirectory() as name:
        archives = _build(Path(name))
        began = time.perf_counter()
        command: list[str | Path] = [
            sys.executable,
            "-m",
            "warpmeter",
            "diff",
            *archives,
            "--out",
            Path(name, "out"),
        ]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        diff_s = time.perf_counter() - began
        print(done.stdout.partition("\n")[0] or done.stderr)

        environment = os.environ | {"NVDISASM_PATH": str(Path(find_tool("nvdisasm") or "").parent)}
        began = time.perf_counter()
        dump = [find_tool("cuobjdump") or "cuobjdump", "-sass"]
        in_parallel(
            lambda file: subprocess.run([*dump, file], env=environment, capture_output=True, check=True),
            archives,
        )
        everything_s = time.perf_counter() - began
    print(f"warpmeter diff takes {diff_s:.1f} s on {os.cpu_count()} CPUs.")
    print(
        f"Disassembling both sides takes {everything_s:.1f} s, or {everything_s / diff_s:.1f} times as long."
    )


if __name__ == "__main__":
    main()
