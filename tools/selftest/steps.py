"""What the self-test does, the most valuable first."""

import json
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import psutil

from tools.selftest.runner import PYTEST, WARPMETER, StepFailed, StepNotRun, StepRunner

COLD_RUN_TARGET_S = 180
COLD_RUN_TARGET_CPUS = 16  # with fewer, compiling alone may take longer
GATE_RUNS = 6

Step = Callable[[StepRunner], None]


def _default(runner: StepRunner) -> None:
    """Make a default run from a cold cache, and hold it to its target time."""
    began_s = time.monotonic()
    with tempfile.TemporaryDirectory() as cold_cache:
        runner.run(WARPMETER_CACHE=cold_cache)
    took_s = time.monotonic() - began_s
    if took_s > COLD_RUN_TARGET_S and (psutil.cpu_count() or 1) >= COLD_RUN_TARGET_CPUS:
        raise StepFailed(f"it took {took_s:.0f} s, against a target of {COLD_RUN_TARGET_S}")


def _expect(runner: StepRunner) -> None:
    """Check that this node is accepted as the GPUs that it has."""
    counts = Counter(gpu.name for gpu in runner.gpus)
    runner.run("--quick", "--expect", ", ".join(f"{count}x {name}" for name, count in counts.items()))


def _gate(runner: StepRunner) -> None:
    """Build a history of unchanged code. Every run must pass, and the last must have been judged."""
    with tempfile.TemporaryDirectory() as folder:
        options = "--quick", "--device=0", "--only=fma,bandwidth", f"--history={folder}/history"
        for number in range(GATE_RUNS):
            runner.command(*WARPMETER, "run", *options, f"--out={folder}/{number}")
        kept = shutil.copy(f"{folder}/{GATE_RUNS - 1}/gate.json", runner.folder)
    findings = json.loads(Path(kept).read_bytes())
    if not any(finding["verdict"] == "unchanged" for finding in findings):
        raise StepFailed("the gate judged nothing")


def _tool(name: str, *arguments: str) -> Step:
    """A step that runs one of `tools/`, and notes the rows of its table that were not measured."""

    def step(runner: StepRunner) -> None:
        lines = runner.command(sys.executable, "-m", f"tools.{name}", *arguments).splitlines()
        runner.left_out += [line.split("|")[1].strip() for line in lines if "| not measured" in line]

    return step


def _sanitizer(runner: StepRunner) -> None:
    """Verify every kernel under compute-sanitizer."""
    tool = shutil.which("compute-sanitizer")
    if tool is None:
        raise StepNotRun("compute-sanitizer is not installed")
    # Libraries probe for features with calls that may fail; the driver's errors in ours are raised anyway.
    options = "--error-exitcode=1", "--report-api-errors=no", "--target-processes=application-only"
    plugins = "-ptests.gpu.verify_only", "-pwarpmeter.runner.precompile"
    try:
        runner.command(tool, *options, *PYTEST, "benchmarks", *plugins, "-k", "not cublas")
    except StepFailed:
        if "Device not supported" in (runner.folder / "log").read_text(encoding="utf-8"):
            raise StepNotRun("compute-sanitizer refuses this device") from None
        raise


def _timer(runner: StepRunner) -> None:
    """Test `warpmeter.bench`, with the frameworks that are installed."""
    runner.left_out += [f"{name} (not installed)" for name in ("torch", "triton") if not find_spec(name)]
    runner.tests("tests/gpu/test_timer.py")


STEPS: dict[str, Step] = {
    "quick": lambda runner: runner.run("--quick", "--device=0"),
    "default": _default,
    "expect": _expect,
    "timer": _timer,
    "hardware": lambda runner: runner.tests("tests/gpu/test_hardware.py"),
    "sustain": lambda runner: runner.run("--quick", "--only=fma", "--device=0", "--sustain=20"),
    "peers": _tool("peers", "GPU", "--pairs=6"),
    "gate": _gate,
    "repeatability": _tool("repeatability", "--", "--device=0"),
    "sanitizer": _sanitizer,
    "full": lambda runner: runner.run("--full", "--device=0"),
}
