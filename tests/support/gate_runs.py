"""Made-up runs and histories for the tests of the gate. No figure here was measured."""

import hashlib
import json
import random
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from io import StringIO
from unittest.mock import patch

from tests.support.cards import H100, declared
from warpmeter.cli import main
from warpmeter.hardware.devices import Cpu
from warpmeter.record import Result, Run, write_run
from warpmeter.record.model import Commit

PEAK = "gpu0/fma/peak/cupy/dtype=fp32"
DRAM = "gpu0/bandwidth/dram/cupy/op=read"
STRIDE = "gpu0/bandwidth/stride/cupy/stride=2"  # not a headline figure
ENQUEUE = "gpu0/launch/enqueue/cupy/arguments=1"
CPU_PEAK = "cpu/fma/peak/numba/dtype=fp32/threads=2"
SUITE = (PEAK, DRAM, STRIDE, ENQUEUE, CPU_PEAK, "gpu0/latency/level/cupy/level=L2")
CPU = Cpu(model="A CPU", cores=(0, 1))


def when(day):
    return (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day)).isoformat()


def result(id_, cost=1.0, mhz=1980.0, **more):
    device, family, name, frontend, *params = id_.split("/")
    pairs = (param.split("=") for param in params)
    fields = {
        "params": {name: int(text) if text.isdigit() else text for name, text in pairs},
        "headline": id_ != STRIDE,
        "unit": {"bandwidth": "GB/s", "fma": "GFLOP/s"}.get(family, "ns"),
        "timer": "cpu" if device == "cpu" else "host" if family == "launch" else "device",
        "samples_s": (cost * 1e-3,) * 3,
        "clocks_mhz": (mhz,) * 3,
        "evidence": {"code_hash": "abc", "shape": {"block": 256}},
    }
    return declared(Result(device=device, family=family, name=name, frontend=frontend, **fields | more))


def ours(day, slow=None, rows=None, ids=SUITE, gpu=None, **more):
    """`slow` multiplies the time of some ids, and `rows` gives other arguments of `result`."""
    noise = random.Random(day)
    results = [
        result(id_, (slow or {}).get(id_, 1) * noise.gauss(1, 0.002), **(rows or {}).get(id_, {}))
        for id_ in ids
    ]
    fields = {"cpu": CPU, "gpus": (replace(H100, **gpu or {}),), "versions": {"driver": "570"}}
    return Run(started=when(day), results=tuple(results), **fields | more)


def foreign(day, slow=None, names=("test_a", "test_b[1]"), cpu="Xeon"):
    noise = random.Random(day)
    costs = {name: (slow or {}).get(name, 1) * noise.gauss(1, 0.01) for name in names}
    return {
        "machine_info": {"python_version": "3.12.1", "cpu": {"brand_raw": cpu, "count": 4}},
        "benchmarks": [
            {"name": name, "fullname": f"tests/x.py::{name}", "stats": {"median": cost, "mean": 2 * cost}}
            for name, cost in costs.items()
        ],
        "datetime": when(day),
        "version": "5.1.0",
    }


def save(run, folder):
    """Ours as a run folder, and another project's as a file."""
    if isinstance(run, Run):
        folder.mkdir(parents=True)
        write_run(run, folder / "run.json")
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.with_suffix(".json").write_text(json.dumps(run))
    return folder.with_suffix(".json")


def stored_as(stored_format, folders):
    """Relabel saved runs as an earlier format, without the keys that it lacked."""
    for folder in folders:
        document = json.loads((folder / "run.json").read_text())
        document["warpmeter"]["format"] = stored_format
        for key in ("whole_suite", "keyword"):
            del document["warpmeter"][key]
        (folder / "run.json").write_text(json.dumps(document))


@dataclass
class Answer:
    status: int
    out: str
    err: str

    def __getitem__(self, id_):
        return next(row for row in json.loads(self.out) if row["id"] == id_)

    @property
    def verdicts(self):
        return {row["id"]: row["verdict"] for row in json.loads(self.out)}

    @property
    def moved(self):
        return {id_: verdict for id_, verdict in self.verdicts.items() if verdict != "unchanged"}

    @property
    def said(self):
        return " ".join(self.err.split())


def warpmeter(*arguments):
    out, err, status = StringIO(), StringIO(), 0
    with (
        patch.object(sys, "argv", ["warpmeter", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as end:
            status = end.code
    return Answer(status, out.getvalue(), err.getvalue())


class Project:
    """A working folder with a history. Entries get names in no order."""

    def __init__(self, root, monkeypatch):
        self.root, self.history, self._names = root, root / "history", random.Random(0)
        self.history.mkdir()
        (root / "pyproject.toml").touch()
        monkeypatch.chdir(root)

    def save(self, run, folder=None):
        return save(run, (folder or self.root) / f"{self._names.getrandbits(64):x}")

    def add(self, runs, below=""):
        return [self.save(run, self.history / below) for run in runs]

    def check(self, *runs, flags=()):
        return warpmeter("check", *map(self.save, runs), "--history", self.history, "--json", *flags)

    def accept(self, run, flags=()):
        return warpmeter("accept", self.save(run), "--history", self.history, *flags)


def commit_on(day):
    return hashlib.sha1(str(day).encode()).hexdigest()


def night(day, slow=None, **more):
    """A run of ours at that day's own commit."""
    return ours(day, slow, **{"commit": Commit(commit_on(day))} | more)


def foreign_night(day, slow=None, **more):
    return foreign(day, slow, **more) | {"commit_info": {"id": commit_on(day), "dirty": False}}
