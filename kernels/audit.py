"""Auditing every kernel's machine code, as `warpmeter audit` does."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from warpmeter.errors import InputError
from warpmeter.kernels._cpu.families import audit_all
from warpmeter.kernels._cuda.backends import backend
from warpmeter.kernels._cuda.build import Build, build_all, image_of
from warpmeter.kernels._cuda.compilers import supported_archs
from warpmeter.kernels._cuda.kernel import every_kernel

ARCHS = (75, 80, 86, 89, 90, 100, 120)


class KernelAudit(NamedTuple):
    """What the audit of one kernel found."""

    is_proven: bool
    text: str  # the kernel's name, with its proofs or with what is wrong


def parse_archs(texts: Sequence[str]) -> list[int]:
    """The architectures that the user names, or else all. sm_90 covers sm_90a, so both mean the same."""
    known = {str(arch): arch for arch in supported_archs() if arch >= ARCHS[0]}
    archs = []
    for name in " ".join(texts).replace(",", " ").split():
        number = name.lower().removeprefix("sm").lstrip("_").replace(".", "").removesuffix("a")
        if number not in known:
            raise InputError(f"cannot audit {name!r}; choose from sm_{', sm_'.join(known)}")
        archs.append(known[number])
    return archs or list(ARCHS)


def every_build(archs: Sequence[int]) -> list[Build]:
    """Each kernel for each of its front ends on these architectures. One that families share comes once."""
    kernels = {(str(kernel), kernel.archs): kernel for kernel in every_kernel()}.values()
    return [
        Build(kernel, backend(frontend), kernel.target(arch))
        for arch in archs
        for kernel in kernels
        if arch in kernel.archs
        for frontend in kernel.frontends
    ]


def audit_gpu_kernels(archs: Sequence[int], keep: Path | None) -> Iterator[KernelAudit]:
    """Compile and audit every GPU kernel, and write the cubins of the proven ones to any folder `keep`."""
    for build, evidence in build_all(every_build(archs)):
        if isinstance(evidence, str):
            yield KernelAudit(is_proven=False, text=evidence)
            continue
        if not evidence["audit"]:
            raise InputError("no disassembler can read the code; install nvidia-cuda-nvdisasm")
        if keep:
            name = "-".join(re.findall(r"\w+", str(build)))
            (keep / f"{name}.cubin").write_bytes(image_of(build))
        yield KernelAudit(is_proven=True, text=f"{build}: {'; '.join(evidence['audit'])}")


def audit_cpu_kernels() -> Iterator[KernelAudit]:
    """Compile and audit every CPU kernel, for this host."""
    for name, proofs in audit_all():
        if isinstance(proofs, list):
            yield KernelAudit(is_proven=True, text=f"cpu {name}: {'; '.join(proofs)}")
        else:
            yield KernelAudit(is_proven=False, text=f"{name}: {proofs}")


def print_audits(archs: Sequence[int], keep: Path | None) -> bool:
    """Audit every kernel, print a line for each, and return whether all are proven."""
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
    return not failed
