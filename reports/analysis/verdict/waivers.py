"""What `--waive` may name, and whether a run waives a check."""

import re
from collections.abc import Iterable

from warpmeter.errors import InputError
from warpmeter.record import Run
from warpmeter.record.model import SHARED_CHECKS
from warpmeter.reports.analysis.verdict.counters import COUNTER_RULES

ALL_UNCHECKED = "unchecked"  # stands for every check that could not be made
# Each family also has a check of its own name.
GPU_CHECKS = (
    *SHARED_CHECKS,
    "slice",
    "power",
    "heat",
    *COUNTER_RULES,
    "nvlink",
    "xid",
    "fabric",
    "capacity",
    "memory",
    "errors",
    "twins",
    ALL_UNCHECKED,
)
NODE_CHECKS = ("count", "model", "complete", "allreduce", "network")


def _normalise(names: Iterable[str]) -> list[str]:
    """Split the names at commas, and remove their spaces and letter case."""
    return ["".join(part.split()).lower() for name in names for part in name.split(",")]


def is_waived(run: Run, device: str, name: str) -> bool:
    """Whether the run waives this check, on every device or on this one."""
    spellings = set(_normalise([name, f"{device}:{name}"]))
    return not spellings.isdisjoint(_normalise(run.waived))


def check_waivers(names: Iterable[str], families: Iterable[str]) -> None:
    """Refuse a `--waive` that names no check, as `NAME` or `gpuN:NAME`. A user's file is a family too."""
    known = dict.fromkeys([*GPU_CHECKS, *families])
    for waiver in _normalise(names):
        name = re.sub(r"^gpu(0|[1-9]\d*):", "", waiver)
        if waiver not in NODE_CHECKS and name not in known and not name.endswith(".py"):
            raise InputError(
                f"--waive {waiver[:40]!r} names no check; give one of {', '.join(NODE_CHECKS)}, "
                f"or as NAME or gpuN:NAME one of {', '.join(known)}"
            )
