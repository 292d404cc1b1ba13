"""Running one step's commands, within the time that is left, and keeping their output."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

import psutil

from warpmeter.hardware.devices import Gpu
from warpmeter.privacy import scrub
from warpmeter.record import read_run
from warpmeter.reports.analysis import analyse

ROOT = Path(__file__).parents[2]
MAX_LOG_CHARACTERS = 1 << 20
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-pno:cacheprovider"]
WARPMETER = [sys.executable, "-m", "warpmeter"]
MAX_COMMAND_S = 360  # a longer one hangs, and must not hold up the later steps in every call
OUT_OF_TIME = "the time ended"


class StepFailed(Exception):
    """Raised by a step that ran and found something wrong."""


class StepNotRun(Exception):
    """Raised by a step that this machine cannot take, or for which the time has ended."""


def _kill_with_children(process: subprocess.Popen[bytes]) -> None:
    parent = psutil.Process(process.pid)
    for each in [*parent.children(recursive=True), parent]:
        with suppress(psutil.Error):
            each.kill()
    process.wait()


@dataclass
class StepRunner:
    """Runs the commands of one step, and keeps their output in the step's folder."""

    folder: Path
    gpus: list[Gpu]
    deadline_s: float  # on the clock of `time.monotonic`
    left_out: list[str] = field(default_factory=list)  # what the step passed without

    def _wait(self, process: subprocess.Popen[bytes]) -> int:
        """Return the exit status. Raise if the command hangs, or if the self-test's time ends first."""
        left_s = max(self.deadline_s - time.monotonic(), 0)
        try:
            return process.wait(min(left_s, MAX_COMMAND_S))
        except subprocess.TimeoutExpired:
            if left_s > MAX_COMMAND_S:
                raise StepFailed(f"no end after {MAX_COMMAND_S} s") from None
            raise StepNotRun(OUT_OF_TIME) from None

    def _keep(self, output: str) -> str:
        """Append the end of a command's output to the step's log, scrubbed, and return that."""
        kept = "".join(f"{scrub(line)}\n" for line in output[-MAX_LOG_CHARACTERS:].splitlines())
        with (self.folder / "log").open("a", encoding="utf-8") as log:
            log.write(kept)
        return kept

    def command(self, *words: object, **variables: str) -> str:
        """Run a command, and return its output. One that runs too long is ended with all that it started."""
        command = [str(word) for word in words]
        with tempfile.TemporaryFile("w+", errors="replace") as file:
            process = subprocess.Popen(
                command, stdout=file, stderr=file, cwd=ROOT, env=os.environ | variables
            )
            try:
                status = self._wait(process)
            finally:
                if process.poll() is None:
                    _kill_with_children(process)
                file.seek(0)
                output = self._keep(file.read())
        if status != 0:
            raise StepFailed(f"exit status {status}")
        return output

    def run(self, *arguments: object, **variables: str) -> None:
        """Run `warpmeter run`, and fail on an invalid result or an experimental kernel's fault too.

        Those change no exit status, and are what the self-test is there to find.
        """
        out = self.folder / "run"
        self.command(*WARPMETER, "run", "--require-gpu", *arguments, "--out", out, **variables)
        analysis = analyse(read_run(out))
        skipped = [
            f"{result.family} {result.name} ({result.reason})"
            for result in analysis.run.results
            if result.status == "skipped" and result.device != "cpu"
        ]
        self.left_out += dict.fromkeys(skipped)  # each only once
        faults = [notice.text for notice in analysis.notices if notice.kind in ("experimental", "invalid")]
        if faults:
            raise StepFailed(" ".join(faults))

    def tests(self, *arguments: str) -> None:
        """Run pytest, and note the tests that it skipped."""
        with tempfile.TemporaryDirectory() as folder:
            self.command(*PYTEST, *arguments, f"--junit-xml={folder}/tests.xml")
            cases = list(ElementTree.parse(f"{folder}/tests.xml").iter("testcase"))
        skipped = []
        for case in cases:
            for skip in case.iter("skipped"):
                skipped.append(scrub(f"{case.get('name')} ({skip.get('message')})"))
        self.left_out += skipped
        if len(skipped) == len(cases):
            raise StepNotRun("every test was skipped")
