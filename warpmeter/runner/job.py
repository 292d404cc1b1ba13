"""What a worker is to measure."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from warpmeter.errors import InputError
from warpmeter.git import GitError, root_of
from warpmeter.hardware.devices import Cpu, Gpu
from warpmeter.record import Json

SUITE = Path(str(resources.files("warpmeter.benchmarks"))).resolve()

# The parts of the suite's GPU benchmarks, by what they need.
NODE = "node"  # all the GPUs
ALONE = "alone"  # the host to themselves
DEVICE = "device"  # only their own GPU
PARTS = (NODE, ALONE, DEVICE)

# Our suite must not meet the user's own pytest settings, nor their conftest.py.
_SUITE_ARGUMENTS = (
    "-pwarpmeter.runner.suite",
    "-pwarpmeter.runner.precompile",
    f"--config-file={os.devnull}",
    f"--rootdir={SUITE}",
    f"--confcutdir={SUITE}",
    "--import-mode=importlib",
    "--assert=plain",
    "--override-ini=python_functions=bench_*",
)
_OWN_ARGUMENTS = (
    "-pwarpmeter.runner.own",
    "-pwarpmeter.runner.benchmark_fixture",
    "--capture=no",  # or what a benchmark prints just before it crashes would be lost
    "--continue-on-collection-errors",
    "--override-ini=addopts=",
)


class Chosen(NamedTuple):
    """A file or folder of the user's benchmarks, as the command line names it."""

    path: Path
    test: str = ""  # "::bench_x", if only that is wanted

    @classmethod
    def parse(cls, text: str) -> "Chosen":
        name, colons, test = text.partition("::")
        path = Path(name)
        is_folder = path.is_dir() and not colons
        is_python_file = path.is_file() and path.suffix == ".py"
        if not (is_folder or is_python_file):
            raise InputError(f"{name} is not a Python file or a folder; give your pytest files")
        return cls(path, colons + test)

    @property
    def folder(self) -> Path:
        """The folder itself, or the one that holds the file."""
        return self.path if self.path.is_dir() else self.path.parent


@dataclass(frozen=True, kw_only=True)
class ImportRules:
    """What tells one side's own code from the other copies of the project."""

    redirect: Json  # the arguments of the side's `Redirect`
    installed: list[str]  # the files of the project's installed copies
    changed: list[str]  # the files in which the sides differ, relative to a checkout


@dataclass(frozen=True, kw_only=True)
class Job:
    """The benchmarks in some files, on one device."""

    arguments: list[str]  # for pytest
    cpu: Cpu | None = None  # if it is to be measured
    gpu: Gpu | None = None  # the first that the worker sees
    peers: tuple[Gpu, ...] = ()  # and the others
    mode: str = "default"
    shared: list[str] = field(default_factory=list)  # the devices that something else is using
    # For our suite:
    parts: tuple[str, ...] = PARTS  # the kinds of GPU benchmark to measure
    sustain_s: float = 0  # hold each benchmark's load for this long
    # For the user's files:
    own: bool = False
    wanted: list[tuple[str, str]] = field(default_factory=list)  # each `Chosen`, with an absolute path
    roots: list[str] = field(default_factory=list)  # of the project; a path in an id is relative to one
    may_lack_tests: bool = False  # whether a "::test" that is not there is no mistake
    paired: bool = False  # the parent asks for each sample, in turn with another worker's
    finds_code_use: bool = False  # whether a result is to list the project's files that it uses
    import_rules: ImportRules | None = None  # if the worker is to check what it imports

    @property
    def devices(self) -> list[str]:
        """The names of the devices that it measures."""
        names = [gpu.device for gpu in (self.gpu, *self.peers) if gpu]
        if self.cpu:
            names.append("cpu")
        return names


def _keyword_arguments(keyword: str) -> list[str]:
    return [f"-k={keyword}"] if keyword else []


def suite_job(families: Iterable[str], keyword: str = "") -> Job:
    """A job of these families of our suite, with no device yet."""
    files = [str(SUITE / f"bench_{family}.py") for family in families]
    return Job(arguments=[*_SUITE_ARGUMENTS, *_keyword_arguments(keyword), *files])


def _project_root(folder: Path) -> Path:
    """The root of the working tree that holds a folder. Without one, it is the current folder."""
    try:
        return root_of(folder)
    except GitError:
        return Path.cwd()


def own_job(chosen: Sequence[Chosen], keyword: str = "", roots: Sequence[Path] = ()) -> Job:
    """A job of the user's benchmarks, with no device yet."""
    wanted = [(os.path.abspath(path), test) for path, test in chosen]  # noqa: PTH100  (as in pytest, links stay)
    paths = dict.fromkeys(path for path, _ in wanted)
    return Job(
        arguments=[*_OWN_ARGUMENTS, *_keyword_arguments(keyword), *paths],
        own=True,
        wanted=wanted,
        roots=[str(root) for root in roots or [_project_root(chosen[0].folder)]],
    )
