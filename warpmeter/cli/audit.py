"""`warpmeter audit`."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from warpmeter.errors import InputError

ARCHS = (75, 80, 86, 89, 90, 100, 120)


def _archs(names: list[str]) -> list[int]:
    """An architecture covers its "a" target too, so sm_90 and sm_90a mean the same here."""
    from warpmeter.kernels._cuda.compilers import supported_archs

    known, archs = {str(arch): arch for arch in supported_archs() if arch >= ARCHS[0]}, []
    for name in (part for text in names for part in text.replace(",", " ").split()):
        number = name.lower().removeprefix("sm").lstrip("_").replace(".", "").removesuffix("a")
        if number not in known:
            raise InputError(f"cannot audit {name!r}; choose from sm_{', sm_'.join(known)}")
        archs.append(known[number])
    return archs or list(ARCHS)


def audit(
    arch: Annotated[
        list[str] | None, typer.Option(help="An architecture, as sm_90. May repeat. [default: all seven]")
    ] = None,
    keep: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the cubins here.")] = None,
) -> None:
    """Prove that each kernel's machine code does the work that it declares. Needs no GPU."""
    if not (find_spec("cuda") and find_spec("numba_cuda")):
        raise InputError("the audit needs the extra cu13 or cu12, which install on Python 3.11 to 3.14")
    from warpmeter.kernels._cpu.families import audit_all
    from warpmeter.kernels._cuda.backends import backend
    from warpmeter.kernels._cuda.build import Build, build_all, image_of
    from warpmeter.kernels._cuda.kernel import every_kernel

    kernels = {(str(kernel), kernel.archs): kernel for kernel in every_kernel()}.values()
    builds = [
        Build(k, backend(name), k.target(a))
        for a in _archs(arch or [])
        for k in kernels
        if a in k.archs
        for name in k.frontends
    ]
    if keep:
        try:
            keep.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot write to {keep}: {error.strerror}; choose another --keep") from None
    passed = []
    for build, evidence in build_all(builds):
        if isinstance(evidence, str):
            print(f"FAILED {evidence}")
        elif not evidence["audit"]:
            raise InputError("no disassembler can read the code; install nvidia-cuda-nvdisasm")
        else:
            print(f"ok {build}: {'; '.join(evidence['audit'])}")
            if keep:
                name = "-".join(re.findall(r"\w+", str(build)))
                (keep / f"{name}.cubin").write_bytes(image_of(build))
        passed.append(not isinstance(evidence, str))
    for name, proofs in audit_all():
        print(
            f"ok cpu {name}: {'; '.join(proofs)}" if isinstance(proofs, list) else f"FAILED {name}: {proofs}"
        )
        passed.append(isinstance(proofs, list))
    print(f"{sum(passed)} kernels proven, {passed.count(False)} failed")
    raise typer.Exit(0 if all(passed) else 1)
