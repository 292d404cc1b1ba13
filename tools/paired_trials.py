"""How often `warpmeter compare` is right, on this machine: `python -m tools.paired_trials`.

Each trial is a whole job on a repository of ten benchmarks. Run it with nothing else at work.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from warpmeter.git import git

BENCHMARKS = 10
# `work` multiplies what a call does. The five kinds are the interpreter, vector arithmetic, a stream through
# the cache, hashing and a regular expression: each takes time in proportion to its input.
CPU = """
import hashlib, re
import numpy as np, pytest
from work import WORK

@pytest.mark.parametrize("index", range(len(WORK)))
def bench_trial(measure, index):
    size = int((100_000 if index < 5 else 20_000) * WORK[index])
    data = np.random.default_rng(0).random(size)
    out, text, digits = np.empty_like(data), "ab 1" * (size // 8), re.compile(r"\\d{2}")
    measure([
        lambda: sum(range(size // 5)),
        lambda: np.exp(data, out),
        data.sum,
        lambda: hashlib.sha256(data).digest(),
        lambda: digits.search(text),
    ][index % 5])
"""
GPU = """
import cupy, numpy as np, pytest
from work import WORK

CHAIN = cupy.RawKernel('''extern "C" __global__ void chain(float* out, int steps) {
  float x = threadIdx.x;
  for (int i = 0; i < steps; i++) x = x * -0.999f + 1;
  out[blockIdx.x * blockDim.x + threadIdx.x] = x; }''', "chain")

@pytest.mark.parametrize("index", range(len(WORK)))
def bench_trial(measure, index):
    out, steps = cupy.empty(1024 * 256, "f4"), np.int32(8000 * (index + 1) * WORK[index])
    measure(lambda: CHAIN((1024,), (256,), (out, steps)), device="gpu")
"""
GPU_SETTINGS = '[tool.warpmeter.gate]\n"*" = { threshold_percent = 0.5 }'


def trial(folder: Path, percents: list[float]) -> tuple[int, list[str], float]:
    """Run one job. Give the exit status, each benchmark's verdict, and the seconds that the job took."""
    (folder / "work.py").write_text(f"WORK = {[1 + percent / 100 for percent in percents]}")
    command = [sys.executable, "-m", "warpmeter", "compare", "bench_trial.py", "--base=HEAD", "--json"]
    began = time.monotonic()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if not done.stdout:
        sys.exit(done.stderr)
    verdicts = {int(row["id"].rpartition("=")[2]): row["verdict"] for row in json.loads(done.stdout)}
    return done.returncode, [verdicts[index] for index in range(BENCHMARKS)], time.monotonic() - began


def main(
    same: Annotated[int, typer.Option(min=0, help="Jobs in which nothing changes.")] = 100,
    slowed: Annotated[int, typer.Option(min=0, help="Jobs in which two benchmarks are slower.")] = 30,
    gpu: Annotated[bool, typer.Option("--gpu", help="cupy kernels, 1% and 2% slower, held to 0.5%.")] = False,
) -> None:
    """Count false alarms and caught slowdowns. The exit status is 1 if a target is missed."""
    small, large = (1.0, 2.0) if gpu else (5.0, 8.0)
    counts: dict[float, Counter[str]] = {0: Counter(), small: Counter(), large: Counter()}
    red = 0
    times_s = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "bench_trial.py").write_text(GPU if gpu else CPU)
        (folder / "work.py").write_text(f"WORK = {[1.0] * BENCHMARKS}")
        (folder / "pyproject.toml").write_text(GPU_SETTINGS if gpu else "")
        git(folder, "init")
        git(folder, "add", ".")
        git(folder, "-c", "user.name=trial", "-c", "user.email=", "commit", "-m", "The base")
        for number in range(same + slowed):
            percents = [0.0] * BENCHMARKS
            # The slowed jobs are spread among the others, and take each benchmark in turn.
            turn = (number + 1) * slowed // (same + slowed)
            if turn > number * slowed // (same + slowed):
                percents[turn % BENCHMARKS] = small
                percents[(turn + 3) % BENCHMARKS] = large
            status, verdicts, seconds = trial(folder, percents)
            if status and not any(percents):
                red += 1
            times_s.append(seconds)
            for percent, verdict in zip(percents, verdicts, strict=True):
                counts[percent][verdict] += 1
            odd = [
                f"#{at} +{p:g}% {v}"
                for at, (p, v) in enumerate(zip(percents, verdicts, strict=True))
                if p or v != "unchanged"
            ]
            print(
                f"job {number + 1}: exit {status} in {seconds:.0f} s",
                *odd,
                sep="; ",
                file=sys.stderr,
                flush=True,
            )
    print(f"Red with no change: {red} of {same} jobs.")
    for percent, verdicts_of in counts.items():
        tally = ", ".join(f"{count} {verdict}" for verdict, count in verdicts_of.most_common())
        print(f"{percent:g}% slower: {tally}.")
    print(f"A job took {statistics.median(times_s):.0f} s (median), and at most {max(times_s):.0f} s.")
    met = (
        red <= same / 100
        and counts[small]["regressed"] >= 0.9 * slowed
        and counts[large]["regressed"] == slowed
    )
    raise typer.Exit(not (met and max(times_s) <= 90))


if __name__ == "__main__":
    typer.run(main)
