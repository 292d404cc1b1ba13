"""`warpmeter audit`."""

from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from warpmeter.errors import InputError


def audit(
    arch: Annotated[
        list[str] | None, typer.Option(help="An architecture, as sm_90. May repeat. [default: all seven]")
    ] = None,
    keep: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the cubins here.")] = None,
) -> None:
    """Prove that each kernel's machine code does the work that it declares. Needs no GPU."""
    if not (find_spec("cuda") and find_spec("numba_cuda")):
        raise InputError("the audit needs the extra cu13 or cu12, which install on Python 3.11 to 3.14")
    from warpmeter.kernels.audit import audit_cpu_kernels, audit_gpu_kernels, parse_archs

    archs = parse_archs(arch or [])
    if keep:
        try:
            keep.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot write to {keep}: {error.strerror}; choose another --keep") from None
    proven = 0
    failed = 0
    for kernel in chain(audit_gpu_kernels(archs, keep), audit_cpu_kernels()):
        if kernel.is_proven:
            print(f"ok {kernel.text}")
            proven += 1
        else:
            print(f"FAILED {kernel.text}")
            failed += 1
    print(f"{proven} kernels proven, {failed} failed")
    raise typer.Exit(1 if failed else 0)
