"""Ending whatever a worker started, however it was orphaned: each such process inherits a variable.

Run as a script, this waits for its standard input to close, which it does however the parent ends.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Scratch(NamedTuple):
    """What one command's workers share."""

    folder: Path  # for their temporary files
    variable: str  # which they have in their environment, so that what they start can be found


def end_group(leader: int) -> None:
    """Kill the processes of a worker's session, which holds those too that have another environment."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


def end_marked(variable: str, value: str | None = None) -> None:
    """Kill the processes that have `variable`, with `value` if that is given, and all that they started."""
    ended: set[psutil.Process] = set()
    while True:  # one may start another just before it ends
        found = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                held = process.environ().get(variable)
                if held and value in (None, held):
                    found |= {process, *process.children(recursive=True)}
        if found <= ended:
            return
        for process in found - ended:
            with suppress(psutil.Error):
                process.kill()
                end_group(process.pid)
        ended |= found


@contextmanager
def scratch() -> Iterator[Scratch]:
    """Make a folder and a variable. The folder and the marked processes go, however this process ends."""
    folder = Path(tempfile.mkdtemp(prefix="warpmeter-"))
    variable = f"WARPMETER_{uuid.uuid4().hex.upper()}"
    command = [sys.executable, "-P", __file__, variable, str(folder)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield Scratch(folder.resolve(), variable)


if __name__ == "__main__":
    sys.stdin.read()
    end_marked(sys.argv[1])
    shutil.rmtree(sys.argv[2], ignore_errors=True)
