"""What the supervisor tells a worker."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from warpmeter.errors import InputError
from warpmeter.hardware.devices import Cpu, Gpu

POISONED = 75  # a worker's exit status when its context has faulted, and a fresh process should go on
DISK_FULL = 174  # and when it cannot write its journal

# A GPU's benchmark needs all the GPUs; or the host to itself; or only its own GPU.
PARTS = NODE, ALONE, DEVICE = "node", "alone", "device"

ARGUMENTS = ("-q", "--tb=short", "-pno:cacheprovider", "-pno:warpmeter", "-pwarpmeter.runner.plugin")
OWN_ARGUMENTS = (
    *ARGUMENTS,
    "-pwarpmeter.runner.own",
    "--continue-on-collection-errors",
    "--override-ini=addopts=",
    "--override-ini=python_files=bench_*.py test_*.py *_test.py",
    "--override-ini=python_functions=bench_* test*",
)


class Chosen(NamedTuple):
    """A file or folder of the user's benchmarks, as the command line names it."""

    path: Path
    test: str = ""  # "::bench_x", if only that is wanted

    @classmethod
    def parse(cls, text: str) -> "Chosen":
        path, colons, test = text.partition("::")
        chosen = cls(Path(path), colons + test)
        if not (
            (chosen.path.is_dir() and not colons) or (chosen.path.is_file() and chosen.path.suffix == ".py")
        ):
            raise InputError(f"{path} is no Python file or folder; give your pytest files")
        return chosen


def own_job(chosen: Sequence[Chosen], keyword: str) -> "Job":
    paths = [os.path.abspath(each.path) for each in chosen]  # noqa: PTH100  (as pytest does: links stay)
    wanted = [path + each.test for path, each in zip(paths, chosen, strict=True)]
    arguments = [*OWN_ARGUMENTS, *[f"-k={keyword}"] * bool(keyword), *dict.fromkeys(paths)]
    return Job(arguments, own=True, wanted=wanted if any(each.test for each in chosen) else [])


@dataclass(frozen=True)
class Job:
    """The benchmarks in some files, on one device."""

    arguments: list[str]  # for pytest
    cpu: Cpu | None = None  # if it is to be measured
    gpu: Gpu | None = None  # the first that the worker sees
    peers: tuple[Gpu, ...] = ()  # and the others
    parts: tuple[str, ...] = PARTS  # the kinds of GPU benchmark to measure
    mode: str = "default"
    shared: list[str] = field(default_factory=list)  # the devices that something else is using
    only: list[str] | None = None  # the only keys to measure
    own: bool = False  # the files are the user's
    wanted: list[str] = field(default_factory=list)  # of those: absolute paths, each with any "::test"
    all_wanted: bool = True  # whether a "::test" that is not there is a mistake
    sustain_s: float = 0
    # The supervisor fills in the rest.
    journal: str = ""
    done: list[str] = field(default_factory=list)  # keys to leave out
    hung: list[str] = field(default_factory=list)  # experimental kernels to skip
    go: str = ""  # a file whose appearance starts the sustained load on all GPUs at once
