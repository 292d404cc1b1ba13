"""A kernel compiled and audited, once for each content, and many of them in parallel."""

import json
import multiprocessing
import os
import subprocess
import threading
from collections.abc import Collection, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from typing import Any, NamedTuple

from warpmeter.cache import cached, digest, entry, source_digest
from warpmeter.hardware import host
from warpmeter.kernels._cuda import compilers
from warpmeter.kernels._cuda.backends import Backend
from warpmeter.kernels._cuda.claims import NoSpills, Steps
from warpmeter.kernels._cuda.kernel import Kernel, Target
from warpmeter.kernels._cuda.sass import ELF, Instruction, disassemble, read_cubin, scheduled
from warpmeter.workload import MIB, AuditError, Unsupported

MAX_COMPILERS = 8
COMPILER_BYTES = 400 * MIB


class Build(NamedTuple):
    kernel: Kernel
    backend: Backend
    target: Target

    def __str__(self) -> str:
        return f"{self.target} {self.backend.name} {self.kernel}"


@cache
def _nvdisasm() -> str | None:
    from cuda.pathfinder import find_nvidia_binary_utility

    path: str | None = find_nvidia_binary_utility("nvdisasm")
    return path


def _listing(image: bytes, code_hash: str, arch: int) -> list[Instruction]:
    """The disassembly; empty without nvdisasm, or for an architecture that it refuses."""
    nvdisasm = _nvdisasm()
    if nvdisasm is None or arch < 70:  # older code has instructions of another size
        return []
    try:
        text = cached(
            ["sass", code_hash, str(arch)], lambda: json.dumps(disassemble(image, nvdisasm)).encode()
        )
    except subprocess.CalledProcessError:
        return []
    return scheduled([Instruction(*row[:3]) for row in json.loads(text)], read_cubin(image).text)


@cache
def audit(build: Build, image: bytes) -> dict[str, Any]:
    """Hold `image` to the kernel's claims, and return the evidence. Raises `AuditError`.

    The evidence's "audit" is empty where the code could not be disassembled.
    """
    if not image.startswith(ELF):
        return {"audit": [], "code_hash": digest([image])[:16]}
    cubin, kernel = read_cubin(image), build.kernel
    code_hash = digest([cubin.text])[:16]
    code = _listing(image, code_hash, build.target.arch)
    try:
        if cubin.parameter_bytes != build.backend.parameter_bytes(kernel):
            raise AuditError(f"takes parameters of {cubin.parameter_bytes} bytes, not {kernel.signature}")
        proofs = [claim.prove(code) for claim in (*kernel.claims, NoSpills())] if code else []
    except AuditError as error:
        raise AuditError(f"{build}: {error}") from None
    facts = next((claim.facts(code) for claim in kernel.claims if code and isinstance(claim, Steps)), {})
    return {"audit": proofs, "code_hash": code_hash, "registers": cubin.registers, **facts}


def _key(build: Build) -> list[str]:
    shared = ("backends.py", "compilers.py", "ptx.cuh", "common.cuh", "ptx.py", "common.py")
    kernel, own = build.kernel, build.kernel.folder / build.backend.source_file
    sources = source_digest(own, *(compilers.HEADERS / name for name in shared))
    return [
        sources,
        kernel.expression,
        kernel.signature,
        kernel.ptx,
        str(build.target),
        compilers.toolchain(),
    ]


def _compile(kernel: Kernel, backend: Backend, target: Target) -> bytes:
    known = compilers.supported_archs()
    if target.arch < known[0]:
        raise RuntimeError(f"this CUDA compiles for sm_{known[0]} and later; install the cu12 extra instead")
    if target.arch in known:
        return backend.compile(kernel, target, "cubin")
    if kernel.arch_specific:  # PTX for an earlier architecture cannot hold its instructions
        raise Unsupported(f"this CUDA cannot compile for {target}")
    return backend.compile(kernel, Target(max(arch for arch in known if arch < target.arch)), "ptx")


def image_of(build: Build) -> bytes:
    """A cubin; or, for a GPU newer than the compiler, PTX for its driver to finish."""
    return cached(_key(build), lambda: _compile(*build))


def _outcome(build: Build) -> dict[str, Any] | str:
    try:
        return audit(build, image_of(build))
    except Exception as error:  # whatever a compiler raises is this build's outcome, and no other's
        return str(error) if isinstance(error, AuditError) else f"{build}: {error}"


def _end_with_parent() -> None:
    def wait() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def build_all(builds: Collection[Build]) -> Iterator[tuple[Build, dict[str, Any] | str]]:
    """Each build with its evidence, or with why it has none. What is not cached is built on several cores."""
    fresh = [build for build in builds if not entry(_key(build)).exists()]
    cores = min(os.cpu_count() or 1, host.quota_cores(), host.memory_bytes()[1] // 2 // COMPILER_BYTES)
    workers = int(min(cores, MAX_COMPILERS, len(fresh) // 2))
    pooled = fresh if workers > 1 else []
    yield from ((build, _outcome(build)) for build in builds if build not in pooled)
    if pooled:
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _end_with_parent) as pool:
            yield from zip(pooled, pool.map(_outcome, pooled), strict=True)
