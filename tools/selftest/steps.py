"""What the self-test does, the most valuable first."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import psutil

from warpmeter.errors import scrub
from warpmeter.hardware.devices import Gpu
from warpmeter.record import read_run
from warpmeter.reports.analysis import analyse

ROOT = Path(__file__).parent.parent.parent
MAX_LOG_CHARACTERS = 1 << 20
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-pno:cacheprovider"]
WARPMETER = [sys.executable, "-m", "warpmeter"]
COLD_RUN_S = 180
COMMAND_S = 360  # a longer one hangs, and must not hold up the later steps in every call
OUT_OF_TIME = "the time ended"


class Failed(Exception):
    """The step ran, and something is wrong."""


class NotRun(Exception):
    """This machine cannot take the step, or the time ended."""


@dataclass
class Work:
    """One step under way."""

    folder: Path
    gpus: list[Gpu]
    deadline: float
    left_out: list[str] = field(default_factory=list)  # what it passed without

    def command(self, *words: object, **variables: str) -> str:
        """Its output. One that runs too long is ended with all that it started."""
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            command, environment = list(map(str, words)), os.environ | variables
            process = subprocess.Popen(command, stdout=log, stderr=log, cwd=ROOT, env=environment)
            try:
                status = process.wait(min(left_s := max(self.deadline - time.monotonic(), 0), COMMAND_S))
            except subprocess.TimeoutExpired:
                raise (
                    Failed(f"no end after {COMMAND_S} s") if left_s > COMMAND_S else NotRun(OUT_OF_TIME)
                ) from None
            finally:
                if process.poll() is None:
                    parent = psutil.Process(process.pid)
                    for each in [*parent.children(recursive=True), parent]:
                        with suppress(psutil.Error):
                            each.kill()
                    process.wait()
                log.seek(0)
                output = "".join(f"{scrub(line)}\n" for line in log.read()[-MAX_LOG_CHARACTERS:].splitlines())
                with (self.folder / "log").open("a", encoding="utf-8") as kept:
                    kept.write(output)
        if status:
            raise Failed(f"exit status {status}")
        return output

    def run(self, *arguments: object, **variables: str) -> None:
        """An experimental kernel's fault changes no exit status, and is what we are here to find."""
        self.command(
            *WARPMETER, "run", "--require-gpu", *arguments, "--out", self.folder / "run", **variables
        )
        analysis = analyse(read_run(self.folder / "run"))
        skipped = (r for r in analysis.run.results if r.status == "skipped" and r.device != "cpu")
        self.left_out += dict.fromkeys(f"{r.family} {r.name} ({r.reason})" for r in skipped)
        if amiss := [
            notice.text for notice in analysis.notices if notice.kind in ("experimental", "invalid")
        ]:
            raise Failed(" ".join(amiss))

    def tests(self, *arguments: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            self.command(*PYTEST, *arguments, f"--junit-xml={folder}/tests.xml")
            cases = list(ElementTree.parse(f"{folder}/tests.xml").iter("testcase"))
        skips = [(case.get("name"), skip.get("message")) for case in cases for skip in case.iter("skipped")]
        self.left_out += [scrub(f"{name} ({why})") for name, why in skips]
        if len(skips) == len(cases):
            raise NotRun("every test was skipped")


def _default(work: Work) -> None:
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as cold:
        work.run(WARPMETER_CACHE=cold)
    if (took_s := time.monotonic() - began) > COLD_RUN_S and (psutil.cpu_count() or 1) >= 16:
        raise Failed(f"it took {took_s:.0f} s, against a target of {COLD_RUN_S}")


def _expect(work: Work) -> None:
    names = [gpu.name for gpu in work.gpus]
    work.run(
        "--quick", "--expect", ", ".join(f"{names.count(name)}x {name}" for name in dict.fromkeys(names))
    )


def _gate(work: Work) -> None:
    """Unchanged code must pass, and in the end have been judged."""
    with tempfile.TemporaryDirectory() as folder:
        for number in range(6):
            chosen = "--quick", "--device=0", "--only=fma,bandwidth", f"--history={folder}/history"
            work.command(*WARPMETER, "run", *chosen, f"--out={folder}/{number}")
        gate = json.loads(Path(shutil.copy(f"{folder}/5/gate.json", work.folder)).read_bytes())
    if not any(finding["verdict"] == "unchanged" for finding in gate):
        raise Failed("the gate judged nothing")


def _tool(name: str, *arguments: str) -> Callable[[Work], None]:
    def take(work: Work) -> None:
        lines = work.command(sys.executable, "-m", f"tools.{name}", *arguments).splitlines()
        work.left_out += [line.split("|")[1].strip() for line in lines if "| not measured" in line]

    return take


def _sanitizer(work: Work) -> None:
    if (tool := shutil.which("compute-sanitizer")) is None:
        raise NotRun("compute-sanitizer is not installed")
    # Libraries probe for features with calls that may fail; the driver's errors in ours are raised anyway.
    options = "--error-exitcode=1", "--report-api-errors=no", "--target-processes=application-only"
    plugins = "-ptests.gpu.verify_only", "-pwarpmeter.runner.precompile"
    try:
        work.command(tool, *options, *PYTEST, "benchmarks", *plugins, "-k", "not cublas")
    except Failed:
        if "Device not supported" in (work.folder / "log").read_text(encoding="utf-8"):
            raise NotRun("compute-sanitizer refuses this device") from None
        raise


def _timer(work: Work) -> None:
    work.left_out += [f"{name} (not installed)" for name in ("torch", "triton") if not find_spec(name)]
    work.tests("tests/gpu/test_timer.py")


def steps() -> Iterator[tuple[str, Callable[[Work], None]]]:
    yield "quick", lambda work: work.run("--quick", "--device=0")
    yield "default", _default
    yield "expect", _expect
    yield "timer", _timer
    yield "hardware", lambda work: work.tests("tests/gpu/test_hardware.py")
    yield "sustain", lambda work: work.run("--quick", "--only=fma", "--device=0", "--sustain=20")
    yield "peers", _tool("peers", "GPU", "--pairs=6")
    yield "gate", _gate
    yield "repeatability", _tool("repeatability", "--", "--device=0")
    yield "sanitizer", _sanitizer
    yield "full", lambda work: work.run("--full", "--device=0")
