"""The CPU kernels of every family."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from warpmeter.kernels._cpu.kernel import CpuKernel
from warpmeter.kernels._cpu.target import CpuTarget
from warpmeter.workload import AuditError


def all_kernels(target: CpuTarget) -> Iterator[CpuKernel]:
    """Every kernel that a family's `cpu.py` lists in its `kernels(target)`, each once."""
    families = sorted(path.parent.name for path in Path(__file__).parent.parent.glob("*/cpu.py"))
    by_name = {}
    for family in families:
        for kernel in import_module(f"warpmeter.kernels.{family}.cpu").kernels(target):
            by_name[kernel.name] = kernel
    yield from by_name.values()


def audit_all(target: CpuTarget | None = None) -> Iterator[tuple[str, list[str] | AuditError]]:
    """Audit every CPU kernel, by default for this host. Yield its name, with its proofs or its error."""
    for kernel in all_kernels(target or CpuTarget.host()):
        try:
            yield kernel.name, kernel.audit()
        except AuditError as error:
            yield kernel.name, error
