"""The CPU kernels of every family."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from warpmeter.kernels._cpu.kernel import CpuKernel
from warpmeter.kernels._cpu.target import Target
from warpmeter.workload import AuditError


def all_kernels(target: Target) -> Iterator[CpuKernel]:
    """Every kernel that a family's `cpu.py` lists in its `kernels(target)`, each once."""
    families = sorted(path.parent.name for path in Path(__file__).parent.parent.glob("*/cpu.py"))
    modules = (import_module(f"warpmeter.kernels.{family}.cpu") for family in families)
    yield from {kernel.name: kernel for module in modules for kernel in module.kernels(target)}.values()


def audit_all(target: Target | None = None) -> Iterator[tuple[str, list[str] | AuditError]]:
    """The name and the outcome of every CPU kernel, by default for this host."""
    for kernel in all_kernels(target or Target.host()):
        try:
            yield kernel.name, kernel.audit()
        except AuditError as error:
            yield kernel.name, error
