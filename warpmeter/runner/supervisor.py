"""Running pytest in worker processes, so that a fault, a crash or a hang costs one benchmark."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import warpmeter
from warpmeter.errors import InputError, scrub
from warpmeter.hardware.devices import Gpu
from warpmeter.record import Result
from warpmeter.record.files import journal_events
from warpmeter.runner import reaper
from warpmeter.runner.job import DISK_FULL, Job

POLL_S = 0.1
TIMEOUT_S = 120  # for one benchmark; WARPMETER_TIMEOUT overrides it
START_UP_TIMEOUTS = 5  # collecting and compiling may take this many times as long

Listener = Callable[[str, Result], None]


def timeout_s() -> int:
    text = os.environ.get("WARPMETER_TIMEOUT", "").strip() or str(TIMEOUT_S)
    if not text.isdecimal() or not int(text):
        raise InputError(f"WARPMETER_TIMEOUT is {text!r}; give a whole number of seconds")
    return int(text)


def start_up_s() -> int:
    return START_UP_TIMEOUTS * max(timeout_s(), TIMEOUT_S)


class WorkerError(Exception):
    """A worker ended before it could measure anything."""


def cause_of_end(status: int, log: Path) -> str:
    lines = log.read_text(errors="replace").strip().splitlines()
    if -status in set(signal.Signals):
        return f"the worker was ended by {signal.Signals(-status).name}"
    errors = [line.partition(" ")[2] for line in lines if line.startswith(("E  ", "ERROR: "))]
    conftest = [line for line in lines if "while loading conftest" in line][:1]
    last = (errors or lines or ["no message"])[-1]
    return f"the worker ended with status {status}: {scrub(' '.join([*conftest, last]))}"


def _selector(gpu: Gpu, own: bool) -> str:
    """Its UUID, which cannot name another GPU. Some frameworks read the variable, and take only numbers."""
    if gpu.is_slice:
        return "MIG" + gpu.uuid[3:]
    if not (own or gpu.integrated):
        return gpu.uuid
    index, visible = int(gpu.device[3:]), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[index] if visible else str(index)


def _environment(job: Job) -> dict[str, str]:
    # A bare checkout is importable only from its own folder, and `-P` keeps the current one off the path.
    home = Path(warpmeter.__file__).parent.parent
    paths = [os.environ.get("PYTHONPATH"), None if home.name.endswith("-packages") else str(home)]
    changes = {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    if not job.own:
        changes |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "", "PYTEST_PLUGINS": ""}
        changes["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads would spin beside ours
    if job.gpu:
        changes["CUDA_VISIBLE_DEVICES"] = ",".join(_selector(gpu, job.own) for gpu in (job.gpu, *job.peers))
    elif job.own:
        changes["CUDA_VISIBLE_DEVICES"] = ""
    return {**os.environ, **changes}


class Worker:
    """One job, through as many processes as it takes."""

    def __init__(self, job: Job, folder: Path, variable: str, listener: Listener, hung: set[str]) -> None:
        self.job, self.listener, self.folder = job, listener, Path(tempfile.mkdtemp(dir=folder))
        self.journal, self.log = self.folder / "journal", self.folder / "log"
        self.variable = variable  # which marks its processes for the reaper
        self.hung = hung
        self.planned: dict[str, Result] = {}
        self.ended: set[str] = set()
        self.ready = self.finished = False
        self._start()

    def _start(self) -> None:
        self.journal.write_bytes(b"")
        self.offset, self.heard, self.ended_before = 0, time.monotonic(), len(self.ended)
        self.running: Result | None = None
        self.importing, self.stopped = "", False
        job = replace(self.job, journal=str(self.journal), done=sorted(self.ended), hung=sorted(self.hung))
        (self.folder / "job").write_bytes(pickle.dumps(job))
        command = [sys.executable, "-P", "-m", "pytest", *job.arguments]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [*command, f"--warpmeter-job={self.folder / 'job'}"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=_environment(job) | {self.variable: self.folder.name},
                start_new_session=True,  # Ctrl-C is for the supervisor, which then ends the worker
            )

    def read_journal(self) -> None:
        with self.journal.open("rb") as journal:
            journal.seek(self.offset)
            whole, newline, _ = journal.read().rpartition(b"\n")
        self.offset += len(whole + newline)
        for event, result in journal_events(whole + newline):
            self.heard = time.monotonic()
            self._hear(event, result)

    def _hear(self, event: str, result: Result) -> None:
        if event == "planned":
            self.planned[result.key] = result
        elif event == "ended":
            self.ended.add(result.key)
        elif event in ("importing", "imported"):
            self.importing = result.family if event == "importing" else ""
        elif event == "ready":
            self.ready = True
        else:
            self.running = result
            self.ended.discard(result.key)  # a further round of it
        self.listener(event, result)

    def _fail(self, result: Result, cause: str) -> None:
        self._hear("ended", replace(result, status="failed", reason=cause))

    def poll(self) -> None:
        """Pass on what has happened, and go on in a fresh process if this one has ended early."""
        status = self.process.poll()
        self.read_journal()
        if status is None:
            limit_s = timeout_s() + self.job.sustain_s if self.running else start_up_s()
            if time.monotonic() - self.heard < limit_s or (self.ready and not Path(self.job.go).exists()):
                return
            cause = f"hung: no answer within {limit_s:g} s"
            if self.running and self.running.experimental:
                self.hung.add(self.running.experimental)
        else:
            cause = cause_of_end(status, self.log)
        self.stop()
        if status == DISK_FULL:
            raise InputError(f"cannot write to {self.folder.parents[1]}; make room there, or set TMPDIR")
        # A sustained load reports as it goes, so an early result does not show that it ended well.
        if self.running and (self.running.key not in self.ended or (self.ready and status not in (0, 1))):
            self._fail(self.running, cause)
        if self.importing or (not self.planned and not self.ended and status not in (0, 5)):  # 5: no tests
            raise WorkerError(f"{self.importing}: {cause}" if self.importing else cause)
        left = [result for key, result in self.planned.items() if key not in self.ended]
        if status is None and self.job.peers:  # every pair might hang too, which would take hours
            cause = "not tried, since an earlier benchmark between the GPUs hung"
        elif left and len(self.ended) > self.ended_before:
            self._start()
            return
        for result in left:
            self._fail(result, cause)
        self.finished = True

    def stop(self) -> None:
        """End the process, and any that it started."""
        if not self.stopped:
            reaper.end_marked(self.variable, self.folder.name)
            reaper.end_group(self.process.pid)
            reaper.end_listed(self.folder)
            self.process.kill()
            self.process.wait()
        self.stopped = True


def supervise(jobs: Sequence[Job], listener: Listener, hung: set[str] | None = None) -> None:
    """Run the jobs side by side, and tell `listener` each event. Nothing that they start outlives this.

    `hung` collects the experimental kernels that hang, which are then skipped, also in a later call.
    """
    hung = set() if hung is None else hung
    with ExitStack() as stack:
        folder, variable = stack.enter_context(reaper.scratch())
        go, waiting, workers = folder / "go", list(jobs), list[Worker]()
        while (busy := [worker for worker in workers if not worker.finished]) or waiting:
            # The first compiles the kernels, which the others then find in the cache.
            while waiting and (not workers or workers[0].running or workers[0].finished):
                job = replace(waiting.pop(0), go=str(go))
                workers.append(worker := Worker(job, folder, variable, listener, hung))
                busy.append(worker)
                stack.callback(worker.read_journal)
                stack.callback(worker.stop)
            if all(worker.ready for worker in busy) and not waiting and not go.exists():
                go.touch()
                for worker in busy:
                    worker.heard = time.monotonic()
            time.sleep(POLL_S)
            for worker in busy:
                worker.poll()
