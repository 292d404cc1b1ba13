"""What the supervisor tells a worker."""

from dataclasses import dataclass, field

from warpmeter.devices import Cpu, Gpu

POISONED = 75  # a worker's exit status when its context has faulted, and a fresh process should go on
DISK_FULL = 174  # and when it cannot write its journal


@dataclass(frozen=True)
class Job:
    """The benchmarks in some files, on one device."""

    arguments: list[str]  # for pytest
    cpu: Cpu | None = None  # if it is to be measured
    gpu: Gpu | None = None  # the only one that the worker sees
    mode: str = "default"
    shared: list[str] = field(default_factory=list)  # the devices that something else is using
    only: list[str] | None = None  # the only keys to measure
    own: bool = False  # the files are the user's
    sustain_s: float = 0
    # The supervisor fills in the rest.
    journal: str = ""
    done: list[str] = field(default_factory=list)  # keys to leave out
    go: str = ""  # a file whose appearance starts the sustained load on all GPUs at once
