"""One `warpmeter run`, from the user's choices to the recorded run."""

import os
import signal
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from warpmeter.cli.choices import INTERCONNECT, MEMORY, SUITE, SUSTAIN, keyword_family
from warpmeter.errors import InputError
from warpmeter.hardware import host, machine
from warpmeter.hardware.health import HealthWatch
from warpmeter.record import Result, Run, write_run
from warpmeter.record.files import JOURNAL_FILE, RUN_FILE, append_journal
from warpmeter.runner.job import ALONE, ARGUMENTS, DEVICE, NODE, PARTS, Chosen, Job, own_job
from warpmeter.runner.supervisor import WorkerError, supervise

# Our suite must not meet the user's own pytest settings, nor their conftest.py.
_OURS = (
    *ARGUMENTS,
    "-pwarpmeter.runner.precompile",
    f"--config-file={os.devnull}",
    f"--rootdir={SUITE}",
    f"--confcutdir={SUITE}",
    "--import-mode=importlib",
    "--assert=plain",
    "--override-ini=python_functions=bench_*",
)
WORKER_BYTES = 2 << 30
_NO_OWN = "nothing to measure: no test in those files uses the `measure` fixture"
_NONE_OF_OURS = "nothing to measure: those families have no benchmark for these devices in this mode"


@dataclass(frozen=True)
class Session:
    run: Run  # without results
    paths: list[Chosen]  # the user's own benchmarks, in place of our suite
    shared: Collection[str]  # the devices that something else is using
    sustain_s: float
    keyword: str = ""  # pytest's -k
    sustain_cpu: bool = False  # beside GPUs

    def _job(self, device: str, job: Job, only: Collection[str] | None = None) -> Job:
        mine = (device, "cpu") if self.paths else (device, *(gpu.device for gpu in job.peers))
        return replace(
            job,
            cpu=self.run.cpu if "cpu" in mine else None,
            gpu=self.run.gpu(device),
            mode=self.run.mode,
            shared=list(self.shared),
            only=None if only is None else [i.partition("/")[2] for i in only if i.partition("/")[0] in mine],
        )

    def _suite(self, families: Iterable[str]) -> Job:
        files = [str(SUITE / f"bench_{family}.py") for family in families]
        return Job([*_OURS, *[f"-k={self.keyword}"] * bool(self.keyword), *files])

    def _waves(self) -> Iterator[list[str]]:
        """The GPUs that can be measured at once: each on a core of its own, and no two slices of one card."""
        most = max(1, min(len(self.run.cpu.cores), host.memory_bytes()[1] // WORKER_BYTES))
        left = list(self.run.gpus)
        while left:
            wave = list({gpu.pci_bus_id: gpu for gpu in reversed(left)}.values())[::-1][:most]
            left = [gpu for gpu in left if gpu not in wave]
            yield [gpu.device for gpu in wave]

    def _plan(self) -> Iterator[tuple[list[str], Job]]:
        """Each job, with the devices that do it at once. Only for --expect is that more than one."""
        run, gpus = self.run, [gpu.device for gpu in self.run.gpus]
        if self.paths:
            yield from (([device], own_job(self.paths, self.keyword)) for device in gpus or ["cpu"])
            return
        families = [
            family for family in run.families if family not in (SUSTAIN, keyword_family(self.keyword))
        ]
        suite = self._suite(families + [MEMORY] * bool(run.expect))
        if len(gpus) > 1 and INTERCONNECT in families:
            first, *peers = [gpu for gpu in run.gpus if not gpu.is_slice] or run.gpus[:1]
            yield [first.device], replace(self._suite([INTERCONNECT]), peers=tuple(peers), parts=(NODE,))
        if run.expect and len(waves := list(self._waves())) < len(gpus):
            yield from (([device], replace(suite, parts=(ALONE,))) for device in gpus)
            yield from ((wave, replace(suite, parts=(DEVICE,))) for wave in waves)
        else:
            parts = (ALONE, DEVICE) if len(gpus) > 1 else PARTS
            yield from (([device], replace(suite, parts=parts)) for device in gpus)
        yield from [(["cpu"], self._suite(families))] * ("cpu" in run.devices)

    def rounds(self, only: Collection[str] | None = None) -> Iterator[list[Job]]:
        """The jobs that run side by side, round after round."""
        for devices, job in self._plan():
            if jobs := [each for device in devices if (each := self._job(device, job, only)).only != []]:
                yield jobs
        if self.sustain_s and only is None:
            gpus, load = (
                [gpu.device for gpu in self.run.gpus],
                Job([*_OURS, str(SUITE / f"bench_{SUSTAIN}.py")]),
            )
            with_cpu = "cpu" in self.run.devices and (self.sustain_cpu or not gpus)
            for devices in (gpus, ["cpu"] * with_cpu):
                jobs = [self._job(device, load) for device in devices]
                yield [replace(job, mode="default", sustain_s=self.sustain_s) for job in jobs]


class Tally:
    """Keeps the results as they come, and shows the progress."""

    def __init__(self, journal: Path | None) -> None:
        self.journal, self.results = journal, dict[str, Result]()
        self.planned: dict[str, int] = {}  # each id's place in the suite
        console = Console(stderr=True)
        columns = (
            BarColumn(20),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
        )
        self.progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self.bar = self.progress.add_task("starting", total=None)

    def __call__(self, event: str, result: Result) -> None:
        if event == "planned":
            self.planned.setdefault(result.id, len(self.planned))
            self.progress.update(self.bar, total=len(self.planned), description=f"{result.device}: compiling")
        elif event == "started":
            self.progress.update(self.bar, description=f"{result.device}: {result.family} {result.name}")
        elif event == "ended":
            # A user's CPU benchmark runs once for each GPU, and must pass every time.
            if (earlier := self.results.get(result.id)) and earlier.status == "failed":
                return
            self.results[result.id] = result
            self.progress.update(self.bar, completed=len(self.results))
            if self.journal:
                append_journal(self.journal, event, result)


def _supervise_all(session: Session, tally: Tally, only: Collection[str] | None = None) -> None:
    hung: set[str] = set()
    with tally.progress:
        for jobs in session.rounds(only):
            supervise(jobs, tally, hung)


def _withdraw(out: Path) -> None:
    """Give up the folder of a run that could not be made, so that it can be used again."""
    for name in (RUN_FILE, JOURNAL_FILE):
        (out / name).unlink(missing_ok=True)
    with suppress(OSError):  # the user may keep other files there
        out.rmdir()


def _measure(session: Session, tally: Tally) -> Run:
    run, refusal = replace(session.run, complete=False), _NO_OWN if session.paths else _NONE_OF_OURS
    refusal = (
        f"nothing to measure: no benchmark matches -k {session.keyword!r}" if session.keyword else refusal
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _supervise_all(session, tally)
        run = replace(run, complete=True)
    except KeyboardInterrupt:
        refusal = ""
        print("Interrupted: keeping what was measured.", file=sys.stderr)
    except WorkerError as error:
        refusal = f"cannot load the benchmarks: {error}"
        run = replace(run, notes=(*run.notes, f"The run stopped early: {error}"))
    results = tuple(sorted(tally.results.values(), key=lambda result: tally.planned.get(result.id, -1)))
    if refusal and not (results and tally.planned):
        files = [f"{result.family} {result.status} on import: {result.reason}" for result in results]
        raise InputError(f"nothing to measure: {'; '.join(files[:3])}" if files and run.complete else refusal)
    return replace(run, results=results)


def measure(session: Session, out: Path) -> Run:
    """Measure into `out`. An interrupted run is kept as a partial one, and so is one that is killed."""
    watches = {gpu.device: HealthWatch(gpu) for gpu in session.run.gpus}
    try:
        before = {device: watch.health for device, watch in watches.items()}
        write_run(replace(session.run, complete=False, health=before), out / RUN_FILE)
        run = _measure(session, Tally(out / JOURNAL_FILE))
        run = replace(run, health={device: watch.end() for device, watch in watches.items()})
        write_run(run, out / RUN_FILE)
    except (InputError, OSError) as error:
        _withdraw(out)
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"{error.filename or out}: {error.strerror}; make room, or choose another --out"
        ) from None
    (out / JOURNAL_FILE).unlink(missing_ok=True)
    return run


def remeasure(session: Session, ids: Collection[str]) -> Run:
    """Just these benchmarks again, in fresh processes."""
    run, tally = session.run, Tally(None)
    cpu = run.cpu if "cpu" in run.devices else None
    session = replace(
        session, shared=machine.others_at_work(cpu, [machine.with_board(gpu) for gpu in run.gpus])
    )
    try:
        _supervise_all(session, tally, ids)
    except WorkerError as error:
        raise InputError(f"cannot measure the suspects again: {error}") from None
    return replace(session.run, results=tuple(tally.results.values()))
