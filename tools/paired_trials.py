"""How often `warpmeter compare` is right, on this machine: `python -m tools.paired_trials`.

Each trial is a whole job on a repository of ten benchmarks. Run it with nothing else at work:
`--loaded` brings its own load.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from warpmeter.git import git
from warpmeter.hardware.cpu import describe_cpu

BENCHMARKS = 10
RARE_INDEX = 5  # the benchmark of about 100 us, which can have one slow call in 1,000
RARE_PERCENT = 50  # that those add to its total time
# `WORK` multiplies what a call does, and `RARE` is the share that rare calls add. The five kinds are the
# interpreter, vector arithmetic, a stream through the cache, hashing and a regular expression: each takes
# time in proportion to its input.
CPU = """
import hashlib, itertools, re
import numpy as np, pytest
from work import RARE, WORK

@pytest.mark.parametrize("index", range(len(WORK)))
def bench_trial(measure, index):
    size = int((100_000 if index < 5 else 20_000) * WORK[index])
    data = np.random.default_rng(0).random(size)
    out, text, digits = np.empty_like(data), "ab 1" * (size // 8), re.compile(r"\\d{2}")
    calls, extra = itertools.count(1), RARE[index] * 1000
    measure([
        lambda: sum(range(size // 4 if next(calls) % 1000 else int(size // 4 * (1 + extra)))),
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


@dataclass(frozen=True)
class Slowdown:
    """What a job does to one benchmark."""

    percent: float = 0
    is_rare: bool = False  # whether a few calls take all that time

    def __str__(self) -> str:
        if not self.percent:
            return "No change"
        return f"{self.percent:g}% slower" + (" in rare calls" if self.is_rare else "")


SAME = Slowdown()
RARE = Slowdown(RARE_PERCENT, is_rare=True)


def write_work(folder: Path, slowdowns: list[Slowdown]) -> None:
    work = [1 if each.is_rare else 1 + each.percent / 100 for each in slowdowns]
    rare = [each.percent / 100 if each.is_rare else 0 for each in slowdowns]
    (folder / "work.py").write_text(f"WORK = {work}\nRARE = {rare}\n")


def commit_all(folder: Path, message: str) -> None:
    git(folder, "add", ".")
    git(folder, "-c", "user.name=trial", "-c", "user.email=", "commit", "-m", message)


def make_repository(folder: Path, gpu: bool) -> None:
    (folder / "bench_trial.py").write_text(GPU if gpu else CPU)
    (folder / "pyproject.toml").write_text(GPU_SETTINGS if gpu else "")
    write_work(folder, [SAME] * BENCHMARKS)
    git(folder, "init")
    commit_all(folder, "The base")


def plan_jobs(
    same: int, slowed: int, small: Slowdown, large: Slowdown, gpu: bool
) -> Iterator[list[Slowdown]]:
    """Spread the slowed jobs among the others. They take each benchmark in turn."""
    others = [index for index in range(BENCHMARKS) if index != RARE_INDEX]
    for number in range(same + slowed):
        slowdowns = [SAME] * BENCHMARKS
        turn = (number + 1) * slowed // (same + slowed)
        if turn > number * slowed // (same + slowed):
            slowdowns[others[turn % len(others)]] = small
            slowdowns[others[(turn + 3) % len(others)]] = large
            if not gpu:
                slowdowns[RARE_INDEX] = RARE
        yield slowdowns


def trial(folder: Path, slowdowns: list[Slowdown]) -> tuple[int, list[str], float]:
    """Run one job. Give the exit status, each benchmark's verdict, and the seconds that the job took."""
    write_work(folder, slowdowns)
    command = [sys.executable, "-m", "warpmeter", "compare", "bench_trial.py", "--base=HEAD", "--json"]
    began = time.monotonic()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if not done.stdout:
        sys.exit(done.stderr)
    verdicts = {int(row["id"].rpartition("=")[2]): row["verdict"] for row in json.loads(done.stdout)}
    return done.returncode, [verdicts[index] for index in range(BENCHMARKS)], time.monotonic() - began


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    """Keep that many processes spinning."""
    with ExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(process.kill)
        yield


def main(
    same: Annotated[int, typer.Option(min=0, help="Jobs in which nothing changes.")] = 100,
    slowed: Annotated[int, typer.Option(min=0, help="Jobs in which some benchmarks are slower.")] = 30,
    gpu: Annotated[bool, typer.Option("--gpu", help="cupy kernels, 1% and 2% slower, held to 0.5%.")] = False,
    loaded: Annotated[bool, typer.Option("--loaded", help="Keep a process spinning for each core.")] = False,
) -> None:
    """Count false alarms and caught slowdowns. The exit status is 1 if a target is missed."""
    small = Slowdown(1 if gpu else 5)
    large = Slowdown(2 if gpu else 8)
    counts: dict[Slowdown, Counter[str]] = {each: Counter() for each in (SAME, small, large, RARE)}
    red = 0
    times_s = []
    spinners = len(describe_cpu().hardware_threads) if loaded else 0
    with tempfile.TemporaryDirectory() as name, busy_processes(spinners):
        make_repository(Path(name), gpu)
        for number, slowdowns in enumerate(plan_jobs(same, slowed, small, large, gpu), 1):
            status, verdicts, seconds = trial(Path(name), slowdowns)
            if status and set(slowdowns) == {SAME}:
                red += 1
            times_s.append(seconds)
            line = f"job {number}: exit {status} in {seconds:.0f} s"
            for index, (slowdown, verdict) in enumerate(zip(slowdowns, verdicts, strict=True)):
                counts[slowdown][verdict] += 1
                if slowdown != SAME or verdict != "unchanged":
                    line += f"; #{index} {slowdown}: {verdict}"
            print(line, file=sys.stderr, flush=True)
    print(f"Red with no change: {red} of {same} jobs.")
    for slowdown, tally in counts.items():
        if tally:
            print(f"{slowdown}: {', '.join(f'{count} {verdict}' for verdict, count in tally.most_common())}.")
    print(f"A job took {statistics.median(times_s):.0f} s (median), and at most {max(times_s):.0f} s.")
    targets = [
        red <= same / 100,
        counts[small]["regressed"] >= 0.9 * slowed,
        counts[large]["regressed"] == slowed,
        counts[RARE]["regressed"] >= 0.9 * counts[RARE].total(),
        max(times_s) <= 90,
    ]
    raise typer.Exit(not all(targets))


if __name__ == "__main__":
    typer.run(main)
