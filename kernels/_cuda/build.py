"""Compiles and audits kernels, with the results cached by content. Many can be built in parallel."""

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
from warpmeter.kernels._cuda.sass import Instruction, disassemble, read_cubin, with_control_bits
from warpmeter.machine_code.elf import ELF
from warpmeter.machine_code.tools import find_tool
from warpmeter.workload import MIB, AuditError, Unsupported

MAX_COMPILERS = 8
COMPILER_BYTES = 400 * MIB  # the memory that one compiler process takes


class Build(NamedTuple):
    """One kernel, for one front end and one target."""

    kernel: Kernel
    backend: Backend
    target: Target

    def __str__(self) -> str:
        return f"{self.target} {self.backend.name} {self.kernel}"


def _listing(image: bytes, code_hash: str, arch: int) -> list[Instruction]:
    """The disassembly; empty without nvdisasm, or for an architecture that it refuses."""
    nvdisasm = find_tool("nvdisasm")
    if nvdisasm is None or arch < 70:  # older code has instructions of another size
        return []
    key = ["sass", code_hash, str(arch)]
    try:
        text = cached(key, lambda: json.dumps(disassemble(image, nvdisasm)).encode())
    except subprocess.CalledProcessError:
        return []
    code = [Instruction(predicate, opcode, operands) for predicate, opcode, operands, *_ in json.loads(text)]
    return with_control_bits(code, read_cubin(image).text)


@cache
def audit(build: Build, image: bytes) -> dict[str, Any]:
    """Hold `image` to the kernel's claims, and return the evidence. Raises `AuditError`.

    The evidence's "audit" is empty where the code could not be disassembled.
    """
    if not image.startswith(ELF):
        return {"audit": [], "code_hash": digest([image])[:16]}
    cubin = read_cubin(image)
    kernel = build.kernel
    code_hash = digest([cubin.text])[:16]
    code = _listing(image, code_hash, build.target.arch)
    try:
        if cubin.parameter_bytes != build.backend.parameter_bytes(kernel):
            raise AuditError(f"takes parameters of {cubin.parameter_bytes} bytes, not {kernel.signature}")
        proofs = [claim.prove(code) for claim in (*kernel.claims, NoSpills())] if code else []
    except AuditError as error:
        raise AuditError(f"{build}: {error}") from None
    evidence = {"audit": proofs, "code_hash": code_hash, "registers": cubin.registers}
    for claim in kernel.claims:
        if code and isinstance(claim, Steps):
            return evidence | claim.facts(code)
    return evidence


def _key(build: Build) -> list[str]:
    """The cache key of a build: everything that decides its code."""
    shared = ("backends.py", "compilers.py", "ptx.cuh", "common.cuh", "ptx.py", "common.py")
    kernel = build.kernel
    own_source = build.kernel.folder / build.backend.source_file
    sources = source_digest(own_source, *(compilers.HEADERS / name for name in shared))
    return [
        sources,
        kernel.expression,
        kernel.signature,
        kernel.ptx,
        str(build.target),
        compilers.toolchain(),
    ]


def _compile(kernel: Kernel, backend: Backend, target: Target) -> bytes:
    """Compile to a cubin, or to PTX if the target is newer than the compiler."""
    supported = compilers.supported_archs()
    if target.arch < supported[0]:
        raise RuntimeError(
            f"this CUDA compiles for sm_{supported[0]} and later; install the cu12 extra instead"
        )
    if target.arch in supported:
        return backend.compile(kernel, target, "cubin")
    if kernel.arch_specific:  # PTX for an earlier architecture cannot hold its instructions
        raise Unsupported(f"this CUDA cannot compile for {target}")
    newest_older = max(arch for arch in supported if arch < target.arch)
    return backend.compile(kernel, Target(newest_older), "ptx")


def image_of(build: Build) -> bytes:
    """The build's cubin. For a GPU newer than the compiler it is PTX, which the driver finishes."""
    return cached(_key(build), lambda: _compile(*build))


def _evidence_or_error(build: Build) -> dict[str, Any] | str:
    try:
        return audit(build, image_of(build))
    except Exception as error:  # whatever a compiler raises is this build's failure alone
        return str(error) if isinstance(error, AuditError) else f"{build}: {error}"


def _end_with_parent() -> None:
    """Make this worker process exit when its parent does."""

    def wait() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _worker_count(uncached_builds: int) -> int:
    """How many compilers to run at once. They get at most half of the available memory."""
    available_bytes = host.memory_bytes()[1]
    fit_in_memory = available_bytes // 2 // COMPILER_BYTES
    cores = min(os.cpu_count() or 1, host.quota_cores())
    return int(min(cores, fit_in_memory, MAX_COMPILERS, uncached_builds // 2))


def build_all(builds: Collection[Build]) -> Iterator[tuple[Build, dict[str, Any] | str]]:
    """Yield each build with its evidence, or with its error. What is not cached is built on several cores."""
    uncached = [build for build in builds if not entry(_key(build)).exists()]
    workers = _worker_count(len(uncached))
    in_parallel = uncached if workers > 1 else []
    for build in builds:
        if build not in in_parallel:
            yield build, _evidence_or_error(build)
    if in_parallel:
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(workers, mp_context=context, initializer=_end_with_parent) as pool:
            yield from zip(in_parallel, pool.map(_evidence_or_error, in_parallel), strict=True)
