"""`nox -s bench` measures this machine, and `wheels` packs for another. The rest are for contributors."""

import os
import platform
import re
import runpy
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nox

nox.needs_version = ">=2024.3.2"
nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_venv = "yes"
nox.options.sessions = ["lint", "tests"]

ROOT = Path(__file__).parent
HEAVY = ("cupy", "numba-cuda")
CU12_NVVM, CU12_LINKER = "nvidia-cuda-nvcc-cu12", "nvidia-nvjitlink-cu12"


@cache
def driver() -> Any:
    """This machine's `probe.Driver`; None without a usable GPU."""
    probe = runpy.run_path(str(ROOT / "warpmeter" / "hardware" / "probe.py"))
    try:
        return probe["probe"]()
    except probe["NoGpu"]:
        return None


def cuda_major() -> int | None:
    """Which CUDA's wheels this machine's driver and GPUs call for."""
    return driver().cuda_major if driver() else None


def gpu_extras() -> list[str]:
    if not driver():
        return []
    with_nccl = len(driver().gpus) > 1 and sys.platform == "linux"
    return [f"{name}{cuda_major()}" for name in ("cu", "cublas", *["nccl"] * with_nccl)]


def torch_wheels() -> list[str]:
    """For a GPU under Linux, where torch brings Triton. PyPI's newer builds need CUDA 13."""
    return {12: ["torch==2.9.*"], 13: ["torch"]}.get(cuda_major() or 0, []) * (sys.platform == "linux")


def compiler_extras() -> list[str]:
    """The CUDA wheels compile and audit without a GPU, but there are none for macOS."""
    return [] if sys.platform == "darwin" else gpu_extras() or ["cu13"]


def install(session: nox.Session, extras: list[str], *more: str) -> None:
    session.env["UV_COMPILE_BYTECODE"] = "1"  # or the first run would spend seconds on it
    session.install("-e", f".[{','.join(extras)}]" if extras else ".", *more)


# The wheels are a parameter, so that each choice has an environment of its own and none ends up with both.
by_wheels = nox.parametrize(
    "cuda", [nox.param(cuda_major(), id=f"cu{cuda_major()}" if cuda_major() else "cpu")]
)


@nox.session
@by_wheels
def bench(session: nox.Session, cuda: int | None) -> None:
    """Measure this machine. Arguments after `--` go to `warpmeter run`."""
    install(session, gpu_extras())
    with session.chdir(session.invoked_from):
        session.run("warpmeter", "run", *session.posargs)


@nox.session
def wheels(session: nox.Session) -> None:
    """Make a folder of wheels for nodes with no internet: `-- --cuda 13 --python 3.12`."""
    session.install("pip", "uv")
    with session.chdir(session.invoked_from):
        session.run("python", str(ROOT / "tools" / "wheels.py"), *session.posargs)


@nox.session
@by_wheels
def tests(session: nox.Session, cuda: int | None) -> None:
    """Run the tests. They need no GPU; those marked `gpu` run where there is one."""
    install(session, [*compiler_extras(), "test"], "kubernetes-validate", *torch_wheels())
    session.run("pytest", *(session.posargs or ["-n", "logical", "--maxprocesses=8", "--dist=loadgroup"]))


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff, mypy and the import rules."""
    install(session, ["lint"])
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")


@nox.session(venv_backend="uv")
def oldest(session: nox.Session) -> None:
    """Run the commands on the oldest declared version of each dependency."""
    session.install("--resolution=lowest-direct", "--reinstall-package=warpmeter", ".")
    with TemporaryDirectory() as folder, session.chdir(folder):
        for command in ("", "run", "report", "check", "accept", "compare", "spec", "warps", "audit"):
            session.run("warpmeter", *command.split(), "--help", silent=True)
        session.run("warpmeter", "run", "--quick", "--device=cpu", "--out=run", "--history=history")
        session.run("warpmeter", "report", str(ROOT / "reference/nvidia-h100-80gb-hbm3"), "--out=h100")


@nox.session
def offline(session: nox.Session) -> None:
    """On Linux: install from a folder of wheels as docs/cluster.md says, with no index, and measure."""
    session.install("pip", "uv")
    manual = (ROOT / "docs" / "cluster.md").read_text(encoding="utf-8")
    (steps,) = (
        block for block in re.findall(r"```sh manual\n(.*?)```", manual, re.DOTALL) if "--no-index" in block
    )
    target = "--cuda=none", f"--python=3.{sys.version_info.minor}", f"--arch={platform.machine()}"
    with TemporaryDirectory() as folder, session.chdir(folder):
        session.run("python", str(ROOT / "tools" / "wheels.py"), *target, "--out=wheels")
        nowhere_else = {"PIP_CONFIG_FILE": os.devnull, "PIP_FIND_LINKS": None}
        session.run("bash", "-ec", steps, env=nowhere_else, external=True, silent=True)
        session.run("env/bin/warpmeter", "run", "--quick", "--device=cpu", "--only=launch", external=True)


@nox.session(venv_backend="none")
def resolve(session: nox.Session) -> None:
    """Check that the extras resolve beside torch and JAX, and hold neither back. Nothing is installed."""

    def versions(*requirements: str, python: str = "3.12") -> dict[str, tuple[int, ...]]:
        with TemporaryDirectory() as folder:
            (file := Path(folder, "requirements.in")).write_text("\n".join(requirements))
            target = "--python-platform=x86_64-manylinux_2_28", f"--python-version={python}"
            pins = session.run("uv", "pip", "compile", "-q", *target, str(file), silent=True, external=True)
        found = re.findall(r"^([\w-]+)==(\d+)\.(\d+)\.?(\d*)", str(pins), re.MULTILINE)
        return {name: tuple(int(part or 0) for part in parts) for name, *parts in found}

    newest = [(13, "torch"), (13, "jax[cuda13]"), (12, "jax[cuda12]")]
    for cuda, other in (*newest, (12, "torch==2.8.*"), (12, "torch==2.9.*")):
        extras = f"cu{cuda},cublas{cuda},nccl{cuda}"
        both, name = versions(f".[{extras}]", other), re.split(r"\W", other)[0]
        if both[name] != versions(other)[name]:
            session.error(f"[{extras}] holds {other} back at {both[name]}")
        nvvm, linker = ("nvidia-nvvm", "nvidia-nvjitlink") if cuda == 13 else (CU12_NVVM, CU12_LINKER)
        if both[linker][:2] < both[nvvm][:2]:
            session.error(f"beside {other}, {linker} is older than {nvvm}")
    for cuda, other in (*newest, (12, "torch==2.8.*")):
        both, name = versions(f".[timer{cuda}]", other), re.split(r"\W", other)[0]
        if both[name] != versions(other)[name] or any(heavy in wheel for heavy in HEAVY for wheel in both):
            session.error(f"timer{cuda} holds {other} back, or brings one of {HEAVY}")
    versions(".[cu13,cublas13,nccl13]", python="3.15")


@nox.session
@by_wheels
def audit(session: nox.Session, cuda: int | None) -> None:
    """Prove every kernel's machine code, for all seven architectures."""
    install(session, compiler_extras())
    session.run("warpmeter", "audit", *session.posargs)


@nox.session
@by_wheels
def peers(session: nox.Session, cuda: int | None) -> None:
    """Measure warpmeter and each installed peer in turns."""
    install(session, gpu_extras(), *(["cuda-bench", *torch_wheels()] if torch_wheels() else []))
    session.run("python", "-m", "tools.peers", *session.posargs)
