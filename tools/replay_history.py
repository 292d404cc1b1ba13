"""Replay a history of runs through the gate, and print how often it alarms and how much it catches.

    python -m tools.replay_history HISTORY.csv

The file has a row for each benchmark of each run, with the columns `run` (a number that gives the order),
`name` and `mean_s`. See `docs/validation.md` for the method and the figures.
"""

import argparse
import math
import random
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from warpmeter.record.foreign import of_pytest_benchmark
from warpmeter.record.history import History
from warpmeter.record.snapshot import TIME, Snapshot
from warpmeter.reports.compare.history.judge import judge_runs
from warpmeter.reports.compare.history.trend import SHORT_HISTORY
from warpmeter.reports.compare.settings import Settings

SLOWDOWN = 1.25


@dataclass(frozen=True)
class Replayed:
    """Two consecutive runs, judged against all before them."""

    earlier: int
    judged: int
    alarms: int
    caught: int


def read_runs(path: Path) -> list[Snapshot]:
    table = pd.read_csv(path, usecols=["run", "name", "mean_s"], dtype={"run": int, "mean_s": float})
    runs = []
    for _, rows in table.groupby("run"):
        benchmarks = [{"name": row.name, "stats": {"mean": row.mean_s}} for row in rows.itertuples()]
        runs.append(of_pytest_benchmark({"benchmarks": benchmarks}))
    return runs


def slowed(run: Snapshot) -> Snapshot:
    """Slow every benchmark of a run down. Each is judged on its own past, so all can be slowed at once."""
    measurements = run.measurements.copy()
    measurements[:, TIME] += math.log(SLOWDOWN)
    return replace(run, measurements=measurements)


def _verdicts(runs: Sequence[Snapshot], history: History) -> list[str]:
    return [finding.verdict for finding in judge_runs(runs, history, Settings()).findings if finding.change]


def replay(runs: Sequence[Snapshot]) -> Iterator[Replayed]:
    """Judge each two consecutive runs as they were, and slowed down."""
    for start in range(SHORT_HISTORY, len(runs) - 1):
        pair = runs[start : start + 2]
        history = History(runs[:start])
        plain = _verdicts(pair, history)
        slow = _verdicts([slowed(run) for run in pair], history)
        yield Replayed(
            earlier=start, judged=len(plain), alarms=plain.count("regressed"), caught=slow.count("regressed")
        )


def line(name: str, jobs: Iterable[Replayed]) -> str:
    """Sum up some jobs in one line."""
    jobs = list(jobs)
    judged = sum(job.judged for job in jobs)
    if not judged:
        return f"{name}: too few runs"
    alarms = sum(job.alarms for job in jobs)
    red = sum(job.alarms > 0 for job in jobs)
    caught = sum(job.caught for job in jobs)
    return (
        f"{name}: {alarms} alarms in {judged} ({alarms / judged:.2%}), in {red} of {len(jobs)} jobs; "
        f"{caught / judged:.1%} of {SLOWDOWN - 1:.0%} slowdowns caught"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("history", type=Path)
    path = parser.parse_args().history
    try:
        runs = read_runs(path)
    except (OSError, ValueError) as error:
        sys.exit(f"{path}: {error}; give a comma-separated file with the columns run, name and mean_s")
    jobs = list(replay(runs))
    for least in (SHORT_HISTORY, 10, 20):
        print(line(f"after {least} runs or more", (job for job in jobs if job.earlier >= least)))
    orders = {
        "backwards": [runs[::-1]],
        "in 5 random orders": [random.Random(n).sample(runs, len(runs)) for n in range(5)],
    }
    for name, histories in orders.items():
        later = [job for order in histories for job in replay(order) if job.earlier >= 10]
        print(line(f"{name}, after 10", later))


if __name__ == "__main__":
    main()
