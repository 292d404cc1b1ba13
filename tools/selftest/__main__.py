"""Taking the steps. The archive is written again after each, and is all that a later call needs to go on."""

import io
import json
import shutil
import signal
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from tools.selftest import steps
from tools.selftest.steps import OUT_OF_TIME, ROOT, Failed, NotRun, Work
from warpmeter.atomic import write_atomically
from warpmeter.cache import source_digest
from warpmeter.hardware.machine import find_gpus
from warpmeter.hardware.probe import NoGpu
from warpmeter.record import Json

STATE = "steps.json"
PASSED, FAILED, NOT_RUN = "passed", "FAILED", "did not run"


def _code() -> str:
    folders = ("benchmarks", "kernels", "reports", "warpmeter")
    files = (file for name in folders for kind in ("py", "cu*") for file in (ROOT / name).rglob(f"*.{kind}"))
    return source_digest(*sorted(files))[:12]


def _summary(state: Json, code: str) -> str:
    lines = [f"On {state['gpus']}:"]
    for name, _ in steps.steps():
        step = state["steps"].get(name, {"outcome": NOT_RUN, "why": OUT_OF_TIME, "code": code})
        took = f" in {step['seconds']} s" if step["outcome"] != NOT_RUN else ""
        earlier = ", on earlier code" * (step["code"] != code)
        lines.append(f"{name}: {step['outcome']}{took}{earlier}{step['why'] and ': '}{step['why']}")
        lines += [f"  without {what}" for what in step.get("left_out", ())]
    return "\n".join(lines) + "\n"


def _anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uname = entry.gname = ""
    return entry


def _pack(folder: Path, archive: Path, state: Json, code: str) -> None:
    (folder / STATE).write_text(json.dumps(state, indent=1), encoding="utf-8")
    (folder / "summary.txt").write_text(_summary(state, code), encoding="utf-8")
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as packed:
        packed.add(folder, folder.name, filter=_anonymous)
    write_atomically(archive, content.getvalue())


def _take(take: Callable[[Work], None], work: Work) -> Json:
    shutil.rmtree(work.folder, ignore_errors=True)
    work.folder.mkdir()
    began, outcome, why = time.monotonic(), PASSED, ""
    try:
        take(work)
    except (Failed, NotRun) as error:
        outcome, why = FAILED if isinstance(error, Failed) else NOT_RUN, str(error)
    return {
        "outcome": outcome,
        "why": why,
        "seconds": round(time.monotonic() - began),
        "left_out": work.left_out,
    }


def main(
    archive: Annotated[Path, typer.Argument()] = Path("warpmeter-selftest.tar.gz"),
    minutes: Annotated[float, typer.Option(min=0, help="Stop after this long.")] = 8,
    only: Annotated[list[str] | None, typer.Option(help="Take this step, even again. May repeat.")] = None,
) -> None:
    """Take the steps that ARCHIVE lacks. Exit 0 if all that can run here passed, and 1 if not."""
    table, code, deadline = dict(steps.steps()), _code(), time.monotonic() + 60 * minutes
    if unknown := {*(only or ())} - {*table}:
        raise typer.BadParameter(f"no step is called {min(unknown)}; choose from {', '.join(table)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name, "warpmeter-selftest")).mkdir()
        try:
            gpus = find_gpus()
            state: Json = {"gpus": ", ".join(gpu.name for gpu in gpus), "steps": {}}
            if archive.exists():
                with tarfile.open(archive) as packed:
                    packed.extraction_filter = getattr(tarfile, "data_filter", None)  # new in Python 3.11.4
                    packed.extractall(name)
                if (earlier := json.loads((folder / STATE).read_bytes()))["gpus"] != state["gpus"]:
                    raise NoGpu(f"{archive} is of {earlier['gpus']}; name another")
                state = earlier
            _pack(folder, archive, state, code)
        except (NoGpu, OSError, tarfile.TarError) as reason:
            print(f"Cannot test: {reason}", file=sys.stderr)
            raise typer.Exit(2) from None

        def urgency(step: str) -> int:
            """First what was never tried or may be mended, then what passed on earlier code."""
            done = state["steps"].get(step, {"outcome": NOT_RUN})
            return (
                0
                if done["outcome"] == NOT_RUN
                else 2
                if done["code"] == code
                else int(done["outcome"] == PASSED)
            )

        for step in only or sorted((step for step in table if urgency(step) < 2), key=urgency):
            if time.monotonic() < deadline:
                state["steps"][step] = _take(table[step], Work(folder / step, gpus, deadline)) | {
                    "code": code
                }
                _pack(folder, archive, state, code)
                print(f"{step}: {state['steps'][step]['outcome']}", flush=True)
    print(f"\n{_summary(state, code)}Packed into {archive}. The same command goes on from here.")
    wanted = [state["steps"].get(step) for step in only or table]
    raise typer.Exit(
        any(not s or s["code"] != code or s["outcome"] == FAILED or s["why"] == OUT_OF_TIME for s in wanted)
    )


if __name__ == "__main__":
    typer.run(main)
