"""Grouping failed checks into faults. A hot GPU fails four checks, and the vendor has one thing to mend."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from warpmeter.record.model import SHARED_CHECKS
from warpmeter.reports.analysis.verdict import identical
from warpmeter.reports.analysis.verdict.check import Check
from warpmeter.reports.analysis.verdict.diagnosis import UNEXPLAINED

# The checks that find a cause and not a symptom, the deepest first. Each explains the checks that have its
# own cause, and those with the causes listed here.
EXPLAINED_CAUSES = {
    "slice": (),
    "power": (),
    "heat": (),
    "fabric": ("dead link", "slow link", "no peer access", "failed"),
    "nvlink": ("slow link", "no peer access", "link errors", "GPU fault"),
    "ecc": ("worn memory", "GPU fault", "wrong output", "corrupt data", "failed"),
    "memory": ("wrong output", "corrupt data"),
    "xid": ("failed",),
    "pcie": (),
    "interconnect": ("slow link",),
}


@dataclass
class Fault:
    """A failed check, with the others that follow from it."""

    check: Check
    consequences: list[Check] = field(default_factory=list)
    is_on_every_gpu: bool = False  # of several, and then `check` is the first one's


def _explains(fault: Fault, check: Check) -> bool:
    """Whether `check` follows from a fault of the same GPU or, for a check of the node, of any GPU."""
    root = fault.check
    if check.device not in (root.device, ""):
        return False
    is_slow = any(each.name in SHARED_CHECKS for each in (root, *fault.consequences))
    if is_slow and check.name == identical.CHECK_NAME:
        return True
    if check.cause == root.cause:
        return check.cause != UNEXPLAINED
    return check.cause in EXPLAINED_CAUSES.get(root.name, ())


def _depth(check: Check) -> int:
    """The sort key that puts a cause before what it explains."""
    names = list(EXPLAINED_CAUSES)
    if check.name in names:
        return names.index(check.name)
    return len(names) + (1 if check.name == identical.CHECK_NAME else 0)


def _merge_shared(faults: Sequence[Fault], gpu_count: int) -> list[Fault]:
    """Make one fault of those that every GPU has, as when the host or a setting is to blame."""
    by_kind: dict[tuple[str, str], list[Fault]] = {}
    for fault in faults:
        by_kind.setdefault((fault.check.name, fault.check.cause), []).append(fault)
    merged = []
    for fault in faults:
        alike = by_kind[fault.check.name, fault.check.cause]
        is_shared = gpu_count > 1 and len(alike) == gpu_count and all(each.check.device for each in alike)
        if not is_shared:
            merged.append(fault)
        elif fault is alike[0]:
            merged.append(replace(fault, is_on_every_gpu=True))
    return merged


def faults_among(checks: Iterable[Check], gpu_count: int) -> list[Fault]:
    """Group the failed checks of one run. The faults come in the order of their checks."""
    failed = [check for check in checks if check.fails]
    faults: list[Fault] = []
    for check in sorted(failed, key=_depth):
        cause = next((fault for fault in faults if _explains(fault, check)), None)
        if cause:
            cause.consequences.append(check)
        else:
            faults.append(Fault(check))
    return _merge_shared(sorted(faults, key=lambda fault: failed.index(fault.check)), gpu_count)
