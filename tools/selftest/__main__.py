"""Takes the steps. The archive is written again after each, and is all that a later call needs to go on."""

import io
import json
import shutil
import signal
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from tools.selftest.runner import OUT_OF_TIME, ROOT, StepFailed, StepNotRun, StepRunner
from tools.selftest.steps import STEPS, Step
from warpmeter.atomic import write_atomically
from warpmeter.cache import source_digest
from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.machine import find_gpus
from warpmeter.hardware.probe import NoGpu
from warpmeter.record import Json

STATE_FILE = "steps.json"
PASSED = "passed"
FAILED = "FAILED"
NOT_RUN = "did not run"


def _code_digest() -> str:
    """A hash of the product's source, which tells whether a step was taken on this very code."""
    files: list[Path] = []
    for folder in ("benchmarks", "kernels", "reports", "warpmeter"):
        for pattern in ("*.py", "*.cu*"):
            files += (ROOT / folder).rglob(pattern)
    return source_digest(*sorted(files))[:12]


def _summary(state: Json, code: str) -> str:
    """A line for each step, and one for each thing that it passed without."""
    lines = [f"On {state['gpus']}:"]
    for name in STEPS:
        record = state["steps"].get(name, {"outcome": NOT_RUN, "why": OUT_OF_TIME, "code": code})
        line = f"{name}: {record['outcome']}"
        if record["outcome"] != NOT_RUN:
            line += f" in {record['seconds']} s"
        if record["code"] != code:
            line += ", on earlier code"
        if record["why"]:
            line += f": {record['why']}"
        lines.append(line)
        lines += [f"  without {what}" for what in record.get("left_out", ())]
    return "\n".join(lines) + "\n"


def _without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uname = entry.gname = ""
    return entry


def _pack(folder: Path, archive: Path, state: Json, code: str) -> None:
    """Write the state and the summary into `folder`, and replace the archive with that folder."""
    (folder / STATE_FILE).write_text(json.dumps(state, indent=1), encoding="utf-8")
    (folder / "summary.txt").write_text(_summary(state, code), encoding="utf-8")
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as packed:
        packed.add(folder, folder.name, filter=_without_owner)
    write_atomically(archive, content.getvalue())


def _unpack(folder: Path, archive: Path, gpus: list[Gpu]) -> Json:
    """Unpack the archive into `folder`, and return its state. Without an archive, the state is empty."""
    names = ", ".join(gpu.name for gpu in gpus)
    if not archive.exists():
        return {"gpus": names, "steps": {}}
    with tarfile.open(archive) as packed:
        packed.extraction_filter = getattr(tarfile, "data_filter", None)  # new in Python 3.11.4
        packed.extractall(folder.parent)
    state: Json = json.loads((folder / STATE_FILE).read_bytes())
    if state["gpus"] != names:
        raise NoGpu(f"{archive} is of {state['gpus']}; name another")
    return state


def _steps_to_take(records: Json, code: str) -> list[str]:
    """First the steps that have not run or may be mended, and then those that passed on earlier code."""
    first = []
    then = []
    for name in STEPS:
        record = records.get(name)
        if record is None or record["outcome"] == NOT_RUN:
            first.append(name)
        elif record["code"] == code:
            continue
        elif record["outcome"] == PASSED:
            then.append(name)
        else:
            first.append(name)
    return first + then


def _take(step: Step, runner: StepRunner, code: str) -> Json:
    """Take one step in an empty folder, and return its record."""
    shutil.rmtree(runner.folder, ignore_errors=True)
    runner.folder.mkdir()
    record: Json = {"outcome": PASSED, "why": ""}
    began_s = time.monotonic()
    try:
        step(runner)
    except StepFailed as error:
        record = {"outcome": FAILED, "why": str(error)}
    except StepNotRun as error:
        record = {"outcome": NOT_RUN, "why": str(error)}
    return record | {"seconds": round(time.monotonic() - began_s), "left_out": runner.left_out, "code": code}


def _is_satisfied(record: Json | None, code: str) -> bool:
    """Whether the step passed on this code, or is one that this machine cannot take."""
    if record is None or record["code"] != code:
        return False
    return bool(record["outcome"] != FAILED and record["why"] != OUT_OF_TIME)


def main(
    archive: Annotated[Path, typer.Argument()] = Path("warpmeter-selftest.tar.gz"),
    minutes: Annotated[float, typer.Option(min=0, help="Stop after this long.")] = 8,
    only: Annotated[list[str] | None, typer.Option(help="Take this step, even again. May repeat.")] = None,
) -> None:
    """Take the steps that ARCHIVE lacks. Exit 0 if all that can run here passed, and 1 if not."""
    code = _code_digest()
    deadline_s = time.monotonic() + 60 * minutes
    unknown = set(only or ()) - set(STEPS)
    if unknown:
        raise typer.BadParameter(f"no step is called {min(unknown)}; choose from {', '.join(STEPS)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "warpmeter-selftest")
        folder.mkdir()
        try:
            gpus = find_gpus()
            state = _unpack(folder, archive, gpus)
            _pack(folder, archive, state, code)
        except (NoGpu, OSError, tarfile.TarError) as reason:
            print(f"Cannot test: {reason}", file=sys.stderr)
            raise typer.Exit(2) from None
        records = state["steps"]
        for name in only or _steps_to_take(records, code):
            if time.monotonic() >= deadline_s:
                break
            records[name] = _take(STEPS[name], StepRunner(folder / name, gpus, deadline_s), code)
            _pack(folder, archive, state, code)
            print(f"{name}: {records[name]['outcome']}", flush=True)
    print(f"\n{_summary(state, code)}Packed into {archive}. The same command goes on from here.")
    satisfied = all(_is_satisfied(records.get(name), code) for name in only or STEPS)
    raise typer.Exit(0 if satisfied else 1)


if __name__ == "__main__":
    typer.run(main)
