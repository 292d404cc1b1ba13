"""Check warpmeter on this machine's GPU, and pack the outcome: `python -m tools.selftest [ARCHIVE]`.

It needs neither nox nor a network, and ends within 8 minutes.
"""

import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import psutil
import typer

from warpmeter.errors import scrub
from warpmeter.instrument.machine import usable_driver
from warpmeter.instrument.probe import NoGpu

ROOT = Path(__file__).parent.parent
LIMIT_S = 450  # which leaves time to pack
MAX_LOG_CHARACTERS = 1 << 20
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-pno:cacheprovider"]
VERIFY = [*PYTEST, "benchmarks", "-ptests.gpu.verify_only", "-pwarpmeter.runner.precompile"]


def step(command: list[str], limit_s: float) -> tuple[str, str]:
    """The outcome of a command, and its output. One that runs too long is ended with all that it started."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=log)
        try:
            outcome = "FAILED" if process.wait(limit_s) else "passed"
        except subprocess.TimeoutExpired:
            outcome = "FAILED: out of time"
            parent = psutil.Process(process.pid)
            for each in [*parent.children(recursive=True), parent]:
                with suppress(psutil.Error):
                    each.kill()
        log.seek(0)
        return outcome, log.read()[-MAX_LOG_CHARACTERS:]


def sanitize(limit_s: float) -> tuple[str, str]:
    tool = shutil.which("compute-sanitizer")
    if tool is None:
        return "skipped: compute-sanitizer is not installed", ""
    # Libraries probe for features with calls that may fail; the driver's errors in ours are raised anyway.
    options = ["--error-exitcode=1", "--report-api-errors=no", "--target-processes=application-only"]
    outcome, log = step([tool, *options, *VERIFY, "-k", "not cublas"], limit_s)
    return "skipped: compute-sanitizer refuses this device" if "Device not supported" in log else outcome, log


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uname = entry.gname = ""
    return entry


def main(archive: Annotated[Path, typer.Argument()] = Path("warpmeter-selftest.tar.gz")) -> None:
    """Make a default run, run the `gpu` tests and a compute-sanitizer pass, and pack all into ARCHIVE."""
    try:
        usable_driver()
        packed = tarfile.open(archive, "x:gz")  # noqa: SIM115
    except (NoGpu, OSError) as reason:
        print(f"Cannot test: {reason}", file=sys.stderr)
        raise typer.Exit(2) from None
    deadline, lines = time.monotonic() + LIMIT_S, []
    with packed, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run = [sys.executable, "-m", "warpmeter", "run", "--require-gpu", "--out", str(folder / "run")]
        steps = {
            "run": lambda limit_s: step(run, 0.6 * limit_s),
            "tests": lambda limit_s: step([*PYTEST, "tests/gpu"], 0.6 * limit_s),
            "sanitizer": sanitize,
        }
        for title, take in steps.items():
            began = time.monotonic()
            outcome, log = take(deadline - began)
            (folder / f"{title}.log").write_text("\n".join(map(scrub, log.splitlines())), encoding="utf-8")
            lines.append(f"{title}: {outcome} ({time.monotonic() - began:.0f} s)")
            print(lines[-1], flush=True)
        (folder / "summary.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
        packed.add(folder, "warpmeter-selftest", filter=anonymous)
    print(f"Packed into {archive}")
    raise typer.Exit(any("FAILED" in line for line in lines))


if __name__ == "__main__":
    typer.run(main)
