"""Reading from a worker's log why it ended."""

import re
import signal

from warpmeter.privacy import scrub

_FATAL = "Fatal Python error"  # with which faulthandler begins its report of a signal
_FRAME = re.compile(r'File "(?P<file>.*)", line (?P<line>\d+) in (?P<function>.*)')


def _last_error(log: str) -> str:
    """The line of pytest's or the benchmark's output that best says why the worker ended."""
    lines = log.strip().splitlines() or ["no message"]
    errors = [line.partition(" ")[2] for line in lines if line.startswith(("E  ", "ERROR: "))]
    last = (errors or lines)[-1]
    conftest = next((line for line in lines if "while loading conftest" in line), "")
    return f"{conftest} {last}".strip()


def _by_signal(name: str, log: str) -> str:
    """Name the signal, the line of Python at which it came, and what was printed last, as an abort does."""
    printed, _, report = log.partition(_FATAL)
    cause = f"the worker was ended by {name}"
    frame = _FRAME.search(report.partition("Current thread")[2])
    if frame:
        cause += f" in {frame['function']} ({frame['file']}, line {frame['line']})"
    if printed.strip():
        cause += f", after it printed: {printed.strip().splitlines()[-1]}"
    return cause


def cause_of_exit(status: int, log: str) -> str:
    """Say why a worker ended, from its exit status and the end of its log."""
    if -status in set(signal.Signals):
        return scrub(_by_signal(signal.Signals(-status).name, log))
    return scrub(f"the worker ended with status {status}: {_last_error(log)}")
