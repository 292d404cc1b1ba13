"""What the tests of `run` and of `compare` share."""

import json
import sys
import time

import psutil
import pytest

from tests.support.gate_runs import warpmeter

GOOD = "def bench_a(measure): measure(list)\n"
on_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and resource limits")


def _is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def survivors(folder):
    """The processes in the folder's file `pids` that are still there, once they have had time to end."""
    pids = list(map(int, (folder / "pids").read_text().split()))
    deadline = time.monotonic() + 20
    while any(map(_is_alive, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return list(filter(_is_alive, pids))


def compare(*arguments):
    return warpmeter("compare", *(arguments or ["b"]), "--base=HEAD", "--budget=0.001", "--json")


def verdicts(done):
    assert done.out, done.err
    return {row["id"].split("/", 1)[1].replace("/python", ""): row["verdict"] for row in json.loads(done.out)}
