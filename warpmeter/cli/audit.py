"""`warpmeter audit`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from warpmeter.errors import InputError


def audit(
    arch: Annotated[
        list[str] | None,
        typer.Option(help="An architecture, such as sm_90. Can be repeated. [default: all seven]"),
    ] = None,
    keep: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the cubins here.")] = None,
) -> None:
    """Prove that each kernel's machine code does the work that it declares. Needs no GPU."""
    if not (find_spec("cuda") and find_spec("numba_cuda")):
        raise InputError("the audit needs the extra cu13 or cu12, which install on Python 3.11 to 3.14")
    from warpmeter.kernels.audit import parse_archs, print_audits

    if not print_audits(parse_archs(arch or []), keep):
        raise typer.Exit(1)
