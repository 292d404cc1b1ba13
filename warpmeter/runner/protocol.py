"""The messages between a worker and its parent. Each is one line of JSON on the worker's standard streams.

The parent first sends the `Job`. The worker then reports what happens, and after a `Question` it waits:

    the worker asks      the parent answers
    Collected            Measure
    Started              Go, or Skip
    Ready, Sampled       TakeSample, or Go
    Finished             Go
    WrongImport          nothing: it ends the worker
"""

import json
from dataclasses import asdict, dataclass, field
from typing import get_args

from warpmeter.errors import validated
from warpmeter.record import Result
from warpmeter.runner.job import Job

MARKER = b"\0warpmeter "  # begins a message, so that nothing printed as Python starts is taken for one


@dataclass(frozen=True)
class Importing:
    """A file or folder of the user's is being imported, so a crash now is its fault."""

    name: str


@dataclass(frozen=True)
class Imported:
    """That import is over. If it failed or skipped itself, `problem` is a result that says so."""

    problem: Result | None = None


@dataclass(frozen=True)
class Collected:
    """The job's benchmarks, as results without samples, in the best order to measure them."""

    benchmarks: list[Result]
    files: dict[str, str] = field(default_factory=dict)  # of each, by its key


@dataclass(frozen=True)
class Started:
    """A benchmark is next, or a further round of one."""

    benchmark: Result


@dataclass(frozen=True)
class Ready:
    """The benchmark is set up and warm, and the parent decides when it is sampled."""

    calls: int = 0  # of a user's function: those that fill one sample


@dataclass(frozen=True)
class Sampled:
    """The times of one call, in the sample that the parent asked for."""

    seconds: float
    host_s: float  # to launch it


@dataclass(frozen=True)
class Progress:
    """A call of the user's function has returned, so the worker is not hung."""


@dataclass(frozen=True)
class Ended:
    """A benchmark's result. A later one replaces it, after more rounds or a teardown that fails."""

    result: Result


@dataclass(frozen=True)
class WrongImport:
    """The worker has loaded the project's code from outside its own checkout."""

    file: str


@dataclass(frozen=True)
class Finished:
    """No benchmark is left. The worker waits so that the parent can still find the processes below it."""


@dataclass(frozen=True)
class Exited:
    """The process is gone. The parent writes this line itself, behind the worker's last."""


@dataclass(frozen=True)
class Measure:
    """Measure these benchmarks, in this order."""

    keys: list[str]


@dataclass(frozen=True)
class Go:
    """Carry on."""


@dataclass(frozen=True)
class Skip:
    """Skip the benchmark that is next."""

    reason: str


@dataclass(frozen=True)
class TakeSample:
    """Take one sample of so many calls, beginning on this core."""

    calls: int
    core: int


Question = Collected | Started | Ready | Sampled | WrongImport | Finished
Answer = Measure | Go | Skip | TakeSample
Message = Job | Importing | Imported | Progress | Ended | Exited | Question | Answer

_KINDS: dict[str, type[Message]] = {kind.__name__: kind for kind in get_args(Message)}


def encode(message: Message) -> bytes:
    """A message as a line. Python's own JSON is used because it keeps a sample that is NaN or infinite."""
    return MARKER + json.dumps([type(message).__name__, asdict(message)]).encode() + b"\n"


def decode(line: bytes) -> Message:
    """The message at the end of a line. Before it may be stray output, or a message that was cut short."""
    kind, fields = json.loads(line.rpartition(MARKER)[2])
    return validated(fields, _KINDS[kind], f"a worker's message {kind}")
