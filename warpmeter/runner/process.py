"""A worker as its parent sees it: starting it, hearing and answering it, timing it out and ending it."""

import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import psutil

from warpmeter.errors import InputError
from warpmeter.record.model import MAX_REASON_CHARACTERS
from warpmeter.runner import protocol, reaper
from warpmeter.runner.job import Job
from warpmeter.runner.last_words import cause_of_exit
from warpmeter.runner.protocol import Exited, Finished, Imported, Importing, Message, Started
from warpmeter.runner.reaper import Scratch

TIMEOUT_S = 120  # without a sign of progress; WARPMETER_TIMEOUT overrides it
START_UP_TIMEOUTS = 5  # collecting and compiling may take this many times as long
POLL_S = 0.1
ROOM_BYTES = 1 << 16  # a disk that cannot take this much more is full
LOG_END_BYTES = 1 << 20  # that are read for the cause of a crash

# With `-m`, every process that multiprocessing spawns would import the worker, and pytest with it.
_PROGRAM = "from warpmeter.runner.worker import main; main()"
_EXITED_LINE = protocol.encode(Exited())


def timeout_s() -> int:
    """How long a benchmark may be silent before it counts as hung."""
    text = os.environ.get("WARPMETER_TIMEOUT", "").strip() or str(TIMEOUT_S)
    if not text.isdecimal() or not int(text):
        raise InputError(f"WARPMETER_TIMEOUT is {text!r}; give a whole number of seconds")
    return int(text)


class WorkerProcess:
    """One worker. Its messages arrive in `inbox`, and the last of them is always `Exited`."""

    def __init__(
        self, job: Job, inbox: "Inbox", scratch: Scratch, environment: dict[str, str], cwd: Path | None = None
    ) -> None:
        self.limit_s: float = START_UP_TIMEOUTS * max(timeout_s(), TIMEOUT_S)  # of silence
        self.hung = False
        self.importing = ""  # the user's file that it is busy with
        self._scratch = scratch
        self._folder = Path(tempfile.mkdtemp(dir=scratch.folder))
        self._log = self._folder / "log"
        self._log_start = 0  # of what the running benchmark has written there
        self._busy_since: float | None = None  # None while it waits for an answer
        self._children: list[psutil.Process] = []
        self._stopped = False
        read_end, write_end = os.pipe()
        with self._log.open("wb") as log:
            self._popen = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, str(self._folder)],
                cwd=cwd,
                env=environment | {scratch.variable: self._folder.name},
                stdin=subprocess.PIPE,
                stdout=write_end,
                stderr=log,
                start_new_session=True,  # Ctrl-C is for the parent, which then ends the worker
            )
        self._process = psutil.Process(self._popen.pid)
        self._reader = threading.Thread(target=self._read, args=(read_end, inbox), daemon=True)
        self._reader.start()
        threading.Thread(target=self._announce_exit, args=(write_end,), daemon=True).start()
        inbox.workers.append(self)
        self.answer(job)

    def _read(self, read_end: int, inbox: "Inbox") -> None:
        with os.fdopen(read_end, "rb") as pipe:
            for line in pipe:
                if protocol.MARKER in line:
                    inbox.lines.put((self, line))
                if line.endswith(_EXITED_LINE):
                    return

    def _announce_exit(self, write_end: int) -> None:
        """Write `Exited` once the process is gone. A child that outlives it may keep the pipe open."""
        self._popen.wait()
        with os.fdopen(write_end, "wb") as pipe:
            pipe.write(_EXITED_LINE)

    def hear(self, line: bytes) -> Message:
        """Decode one of its lines, and note what that says of the process."""
        message = protocol.decode(line)
        is_idle = isinstance(message, protocol.Question | Exited)
        self._busy_since = None if is_idle else time.monotonic()
        if isinstance(message, Importing):
            self.importing = message.name
        elif isinstance(message, Imported):
            self.importing = ""
        elif isinstance(message, Started):
            self._log_start = self._log.stat().st_size
        elif isinstance(message, Finished):
            # Once it has exited, nothing leads to a child with a session and an environment of its own.
            with suppress(psutil.Error):
                self._children = self._process.children(recursive=True)
        return message

    def answer(self, message: Job | protocol.Answer) -> None:
        """Send a message. If the worker is gone, that shows in the inbox."""
        assert self._popen.stdin
        if self._stopped:
            return
        self._busy_since = time.monotonic()
        with suppress(OSError):
            self._popen.stdin.write(protocol.encode(message))
            self._popen.stdin.flush()

    def suspend(self) -> None:
        with suppress(psutil.Error):
            self._process.suspend()

    def resume(self) -> None:
        with suppress(psutil.Error):
            self._process.resume()

    @property
    def is_overdue(self) -> bool:
        return self._busy_since is not None and time.monotonic() - self._busy_since > self.limit_s

    def stop(self) -> None:
        """End the process and any that it started. All its messages are in the inbox afterwards."""
        assert self._popen.stdin
        if self._stopped:
            return
        reaper.end_marked(self._scratch.variable, self._folder.name)
        reaper.end_group(self._popen.pid)
        for child in self._children:
            with suppress(psutil.Error):
                child.kill()
        self._popen.kill()
        self._reader.join()
        with suppress(OSError):
            self._popen.stdin.close()
        self._stopped = True

    @property
    def status(self) -> int:
        """The exit status of a process that is gone."""
        return self._popen.wait()

    @cached_property
    def cause_of_end(self) -> str:
        """Why the process is gone. Raises `InputError` if that may be because its disk is full."""
        if self.hung:
            return f"hung: no answer within {self.limit_s:g} s"
        with self._log.open("rb") as file:
            file.seek(max(self._log_start, self._log.stat().st_size - LOG_END_BYTES))
            log = file.read().decode(errors="replace")
        if self.status:
            self._require_room()
        return cause_of_exit(self.status, log)[:MAX_REASON_CHARACTERS]

    def _require_room(self) -> None:
        """Try to add to the log. pytest fails when it cannot write its output, and cannot say so then."""
        try:
            with self._log.open("ab") as log:
                log.write(bytes(ROOM_BYTES))
        except OSError:
            temporary = self._scratch.folder.parent
            raise InputError(f"cannot write to {temporary}; make room there, or set TMPDIR") from None


class Inbox:
    """Where the messages of one or more workers arrive."""

    def __init__(self) -> None:
        self.workers: list[WorkerProcess] = []
        self.lines: queue.SimpleQueue[tuple[WorkerProcess, bytes]] = queue.SimpleQueue()

    def receive(self) -> tuple[WorkerProcess, Message]:
        """Wait for the next message. A worker that is silent past its limit is ended, as hung."""
        while True:
            # Found before the wait, which gives a message time to arrive if we were suspended ourselves.
            overdue = [worker for worker in self.workers if worker.is_overdue]
            try:
                worker, line = self.lines.get(timeout=POLL_S)
            except queue.Empty:
                for worker in overdue:
                    worker.hung = True
                    worker.stop()
            else:
                return worker, worker.hear(line)

    def close(self) -> list[Message]:
        """End every worker, and give the messages that have not been received."""
        for worker in self.workers:
            worker.stop()
        unread = []
        while not self.lines.empty():
            worker, line = self.lines.get()
            unread.append(worker.hear(line))
        return unread
