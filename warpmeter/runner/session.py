"""One `warpmeter run`, from its plan to the recorded run in its folder."""

import os
import signal
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from warpmeter.errors import InputError
from warpmeter.hardware import machine
from warpmeter.hardware.health import HealthWatch
from warpmeter.hardware.network import NetworkWatch
from warpmeter.record import Result, Run, write_run
from warpmeter.record.files import JOURNAL_FILE, RUN_FILE, append_journal
from warpmeter.runner.choices import RunOptions
from warpmeter.runner.job import Job
from warpmeter.runner.plan import RunPlan
from warpmeter.runner.protocol import Collected, Ended, Started
from warpmeter.runner.supervisor import WorkerError, supervise

MAX_FILES_NAMED = 3  # of those that did not import, when nothing is left to measure


def _claim(folder: Path) -> bool:
    """Make a run's folder and take it, unless another run has it. Only one can create the journal."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if (folder / RUN_FILE).exists():
            return False
        with suppress(FileExistsError):
            (folder / JOURNAL_FILE).touch(exist_ok=False)
            return True
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}; choose another --out") from None
    return False


def claim_folder(out: Path | None, started: datetime) -> Path:
    """Take `out`, or else a new folder that no other run gets, even one started in the same instant."""
    if out and _claim(out):
        return out
    if out:
        raise InputError(f"{out} already holds a run, and a run is never overwritten; choose another --out")
    name = f"{started:%Y%m%dT%H%M%SZ}"
    folder = Path("results", name)
    while not _claim(folder):
        folder = Path("results", f"{name}-{os.urandom(4).hex()}")
    return folder


def _withdraw(out: Path) -> None:
    """Give up the folder of a run that could not be made, so that it can be used again."""
    for name in (RUN_FILE, JOURNAL_FILE):
        (out / name).unlink(missing_ok=True)
    with suppress(OSError):  # the user may keep other files there
        out.rmdir()


class Tally:
    """Keeps the results as they come, in any `journal` too, and shows the progress."""

    def __init__(self, journal: Path | None) -> None:
        self._journal = journal
        self._results: dict[str, Result] = {}  # by id
        self.places: dict[str, int] = {}  # of each id that was collected, in the order of the run
        console = Console(stderr=True)
        columns = (
            BarColumn(20),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
        )
        self.progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._bar = self.progress.add_task("starting", total=None)

    @property
    def results(self) -> tuple[Result, ...]:
        """In the order of the run, after those of the files that did not import."""
        return tuple(sorted(self._results.values(), key=lambda result: self.places.get(result.id, -1)))

    def hear(self, message: Collected | Started | Ended) -> None:
        match message:
            case Collected(benchmarks):
                for benchmark in benchmarks:
                    self.places.setdefault(benchmark.id, len(self.places))
                if benchmarks:
                    description = f"{benchmarks[0].device}: compiling"
                    self.progress.update(self._bar, total=len(self.places), description=description)
            case Started(benchmark):
                description = f"{benchmark.device}: {benchmark.family} {benchmark.name}"
                self.progress.update(self._bar, description=description)
            case Ended(result):
                self._keep(result)

    def _keep(self, result: Result) -> None:
        # A user's CPU benchmark runs once for each GPU, and must pass every time.
        earlier = self._results.get(result.id)
        if earlier and earlier.status == "failed":
            return
        self._results[result.id] = result
        self.progress.update(self._bar, completed=len(self._results))
        if self._journal:
            append_journal(self._journal, result)


def _take_steps(steps: Iterable[list[Job]], tally: Tally, only: Collection[Result] | None = None) -> None:
    hung: set[tuple[str, str]] = set()
    with tally.progress:
        for jobs in steps:
            supervise(jobs, tally.hear, hung, only)


def _measure_unreliable_again(plan: RunPlan, tally: Tally) -> None:
    """Give each of the suite's results with a very wide interval a second try, which replaces the first.

    A result that may be the only evidence of a fault stays: a throttled one, and with --expect any of a GPU.
    """
    ours = [result for result in tally.results if result.status == "ok" and not result.own]
    if plan.run.expect:
        ours = [result for result in ours if result.device == "cpu"]
    unreliable = [result for result in ours if result.is_unreliable and "throttled" not in result.flags]
    if unreliable:
        _take_steps(plan.benchmark_steps(), tally, only=unreliable)


def _why_nothing_was_found(options: RunOptions, import_problems: tuple[Result, ...]) -> str:
    if import_problems:
        named = import_problems[:MAX_FILES_NAMED]
        return "; ".join(f"{each.family} {each.status} on import: {each.reason}" for each in named)
    if options.keyword:
        return f"no benchmark matches -k {options.keyword!r}"
    if options.chosen:
        return "no test in those files uses the `measure` or the `benchmark` fixture"
    return "those families have no benchmark for these devices in this mode"


def _measure(plan: RunPlan, tally: Tally) -> Run:
    """Take the plan's steps, and give the run with its results. It is partial if it was cut short."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _take_steps(plan.steps(), tally)
        _measure_unreliable_again(plan, tally)
    except KeyboardInterrupt:
        print("Interrupted: keeping what was measured.", file=sys.stderr)
        return replace(plan.run, results=tally.results, complete=False)
    except WorkerError as error:
        if not (tally.places and tally.results):
            raise InputError(f"cannot load the benchmarks: {error}") from None
        notes = (*plan.run.notes, f"The run stopped early: {error}")
        return replace(plan.run, results=tally.results, complete=False, notes=notes)
    if not tally.places:
        raise InputError(f"nothing to measure: {_why_nothing_was_found(plan.options, tally.results)}")
    return replace(plan.run, results=tally.results)


def measure(plan: RunPlan, out: Path) -> Run:
    """Measure into `out`. An interrupted run is kept as a partial one, and so is one that is killed."""
    watches = {gpu.device: HealthWatch(gpu) for gpu in plan.run.gpus}
    ports = NetworkWatch() if plan.run.gpus else None
    try:
        before = {device: watch.health for device, watch in watches.items()}
        write_run(replace(plan.run, complete=False, health=before), out / RUN_FILE)
        run = _measure(plan, Tally(out / JOURNAL_FILE))
        run = replace(run, health={device: watch.end() for device, watch in watches.items()})
        if ports:
            run = replace(run, network=ports.end())
        write_run(run, out / RUN_FILE)
    except InputError:
        _withdraw(out)
        raise
    except OSError as error:
        _withdraw(out)
        where = error.filename or out
        raise InputError(f"{where}: {error.strerror}; make room, or choose another --out") from None
    (out / JOURNAL_FILE).unlink(missing_ok=True)
    return run


def remeasure(plan: RunPlan, run: Run, ids: Collection[str]) -> Run:
    """Measure just these benchmarks of a run again, in fresh workers."""
    cpu = run.cpu if "cpu" in run.devices else None
    warnings = machine.others_at_work(cpu, [machine.with_board(gpu) for gpu in run.gpus])
    steps = replace(plan, shared=list(warnings)).benchmark_steps()
    tally = Tally(journal=None)
    try:
        _take_steps(steps, tally, only=[result for result in run.results if result.id in ids])
    except WorkerError as error:
        raise InputError(f"cannot measure the suspected regressions again: {error}") from None
    return replace(plan.run, results=tally.results)
