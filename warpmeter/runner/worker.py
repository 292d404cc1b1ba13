"""The worker process: pytest, tied to its supervisor's life."""

import ctypes
import os
import signal
import sys
import threading

_PR_SET_PDEATHSIG = 1


def _end_with_supervisor() -> None:
    """The supervisor holds our standard input open, so that closes however it ends."""
    lifeline = os.dup(sys.stdin.fileno())
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # on Windows, loading NumPy waits for a pending read of it

    def wait() -> None:
        os.read(lifeline, 1)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
    if sys.platform == "linux":  # that thread cannot run while a hung call holds the interpreter's lock
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def main() -> None:
    _end_with_supervisor()
    import pytest

    sys.exit(pytest.main(sys.argv[1:]))


if __name__ == "__main__":
    main()
