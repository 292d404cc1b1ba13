"""How often `warpmeter bisect` finds the commit, on this machine: `python -m tools.bisect_trials`.

Each trial has 64 commits of the ten benchmarks of `paired_trials`. One commit, at random, makes one of them
10% slower. Run it with nothing else at work.
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from tools.paired_trials import BENCHMARKS, SAME, Slowdown, commit_all, make_repository, write_work
from warpmeter.git import git

COMMITS = 64
STEP = Slowdown(10)
MOST_S = 300


def make_commits(folder: Path, slow_from: int, benchmark: int) -> list[str]:
    """Make the good commit and those after it, and give their ids."""
    make_repository(folder, gpu=False)
    for number in range(1, COMMITS + 1):
        if number == slow_from:
            write_work(folder, [STEP if index == benchmark else SAME for index in range(BENCHMARKS)])
        (folder / "notes.txt").write_text(f"{number}\n")
        commit_all(folder, f"Commit {number}")
    return git(folder, "rev-list", "--reverse", "HEAD").split()


def trial(slow_from: int, benchmark: int) -> tuple[str, float]:
    """Run one search. Give "right", "wrong" or why it has no answer, and the seconds that it took."""
    with tempfile.TemporaryDirectory() as folder:
        commits = make_commits(Path(folder), slow_from, benchmark)
        command = [
            sys.executable,
            "-m",
            "warpmeter",
            "bisect",
            "bench_trial.py",
            "--good",
            commits[0],
            "--json",
        ]
        began = time.monotonic()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        seconds = time.monotonic() - began
    if not done.stdout:
        sys.exit(done.stderr)
    answer = json.loads(done.stdout)
    if answer["first_bad"] == commits[slow_from]:
        return "right", seconds
    print(done.stderr, file=sys.stderr)
    return answer["reason"] or "wrong", seconds


def main(trials: Annotated[int, typer.Option(min=1)] = 10, seed: int = 0) -> None:
    """Count the right answers. The exit status is 1 if a target is missed."""
    generator = random.Random(seed)
    answers = []
    times_s = []
    for number in range(trials):
        slow_from = generator.randint(1, COMMITS)
        benchmark = number % BENCHMARKS
        answer, seconds = trial(slow_from, benchmark)
        print(
            f"#{benchmark} from commit {slow_from}: {answer}, in {seconds:.0f} s", file=sys.stderr, flush=True
        )
        answers.append(answer)
        times_s.append(seconds)
    print(f"Of {trials} answers, {answers.count('right')} were right and {answers.count('wrong')} wrong.")
    print(f"A search took {statistics.median(times_s):.0f} s (median), and at most {max(times_s):.0f} s.")
    raise typer.Exit(answers.count("right") < 0.9 * trials or max(times_s) > MOST_S)


if __name__ == "__main__":
    typer.run(main)
