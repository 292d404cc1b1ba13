"""`nox -s bench` measures this machine, and `wheels` packs for another. The rest are for contributors."""

import json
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
TEST_TORCH = "torch==2.13.0"
TEST_TRITON = "triton==3.9.0"
HEAVY_PACKAGES = ("cupy", "numba-cuda")  # which the light extras must not bring
# The wheels that decide our machine code, each with the name of its version in a run.
COMPILER_WHEELS = {
    "nvidia-cuda-nvrtc": "nvrtc",
    "nvidia-nvjitlink": "nvjitlink",
    "nvidia-nvvm": "nvjitlink",
    "numba-cuda": "numba-cuda",
    "numba": "numba",
}
# The wheels of each CUDA that hold NVVM, and the linker that must be as new.
NVVM_WHEEL = {12: "nvidia-cuda-nvcc-cu12", 13: "nvidia-nvvm"}
LINKER_WHEEL = {12: "nvidia-nvjitlink-cu12", 13: "nvidia-nvjitlink"}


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
    """The extras that this machine's GPUs call for."""
    if not driver():
        return []
    names = ["cu", "cublas"]
    if len(driver().gpus) > 1 and sys.platform == "linux":
        names.append("nccl")
    return [f"{name}{cuda_major()}" for name in names]


def torch_wheels() -> list[str]:
    """The torch to install: only for a GPU under Linux, where it brings Triton."""
    if sys.platform != "linux":
        return []
    if cuda_major() == 12:
        return ["torch==2.9.*"]  # PyPI's newer builds need CUDA 13
    if cuda_major() == 13:
        return ["torch"]
    return []


def compiler_extras() -> list[str]:
    """The extras that compile and audit kernels. They need no GPU, but there are none for macOS."""
    if sys.platform == "darwin":
        return []
    return gpu_extras() or ["cu13"]


def install(session: nox.Session, extras: list[str], *more: str) -> None:
    """Install warpmeter in editable mode with these extras, and `more` packages."""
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
    nvcc = ["nvidia-cuda-nvcc"] if "cu13" in compiler_extras() else []  # CUDA 12's wheel has no nvcc
    install(session, [*compiler_extras(), "test"], "kubernetes-validate", *nvcc, *torch_wheels())
    session.run("pytest", *(session.posargs or ["-n", "logical", "--maxprocesses=8", "--dist=loadgroup"]))


def install_test_torch(session: nox.Session) -> None:
    """Install a torch for the CPU. Unlike uv, pip reads pip.conf, which may offer a build without CUDA."""
    session.install("pip")
    session.run("python", "-m", "pip", "install", "--quiet", "--no-compile", TEST_TORCH)


@nox.session
def torch(session: nox.Session) -> None:
    """Test the timer with real torch, which the other tests go without unless there is a GPU."""
    install(session, [], "hypothesis")
    install_test_torch(session)
    session.run("pytest", "tests/measure/test_torch.py", *session.posargs)


@nox.session
def triton(session: nox.Session) -> None:
    """Test `warpmeter diff` with real Triton, and with only its own light extra."""
    install(session, ["diff"], TEST_TRITON, "hypothesis")
    session.run("pytest", "tests/machine_code/test_triton.py", *session.posargs)


@nox.session
@nox.parametrize("reference", [folder.name for folder in sorted(ROOT.glob("reference/nvidia-*"))])
def hardware(session: nox.Session, reference: str) -> None:
    """Check that each kernel of a run in `reference/` still compiles to the code that ran."""
    folder = ROOT / "reference" / reference
    versions = json.loads((folder / "run.json").read_bytes())["machine_info"]["versions"]
    install(session, ["cu13"], *(f"{wheel}=={versions[name]}" for wheel, name in COMPILER_WHEELS.items()))
    session.run("python", "-m", "tools.met_hardware", str(folder))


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
        for command in (
            "",
            "run",
            "report",
            "check",
            "accept",
            "compare",
            "diff",
            "bisect",
            "spec",
            "warps",
            "audit",
        ):
            session.run("warpmeter", *command.split(), "--help", silent=True)
        session.run("warpmeter", "run", "--quick", "--device=cpu", "--out=run", "--history=history")
        session.run("warpmeter", "check", "run", "--history=history", "--out=check", "--junit=junit.xml")
        session.run("warpmeter", "report", "history", "--out=page")
        session.run("warpmeter", "report", str(ROOT / "reference/nvidia-h100-80gb-hbm3"), "--out=h100")


@nox.session
def offline(session: nox.Session) -> None:
    """On Linux: install from a folder of wheels as docs/cluster.md says, with no index, and measure."""
    session.install("pip", "uv")
    manual = (ROOT / "docs" / "cluster.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```sh manual\n(.*?)```", manual, re.DOTALL)
    (steps,) = (block for block in blocks if "--no-index" in block)
    target = "--cuda=none", f"--python=3.{sys.version_info.minor}", f"--arch={platform.machine()}"
    with TemporaryDirectory() as folder, session.chdir(folder):
        session.run("python", str(ROOT / "tools" / "wheels.py"), *target, "--out=wheels")
        nowhere_else = {"PIP_CONFIG_FILE": os.devnull, "PIP_FIND_LINKS": None}
        session.run("bash", "-ec", steps, env=nowhere_else, external=True, silent=True)
        session.run("env/bin/warpmeter", "run", "--quick", "--device=cpu", "--only=launch", external=True)


def resolved_versions(
    session: nox.Session, *requirements: str, python: str = "3.12"
) -> dict[str, tuple[int, ...]]:
    """The version of each package that uv would install on Linux for these requirements."""
    target = "--python-platform=x86_64-manylinux_2_28", f"--python-version={python}"
    with TemporaryDirectory() as folder:
        file = Path(folder, "requirements.in")
        file.write_text("\n".join(requirements))
        pins = session.run("uv", "pip", "compile", "-q", *target, str(file), silent=True, external=True)
    versions = {}
    for name, *parts in re.findall(r"^([\w-]+)==(\d+)\.(\d+)\.?(\d*)", str(pins), re.MULTILINE):
        versions[name] = tuple(int(part or 0) for part in parts)
    return versions


def resolve_beside(session: nox.Session, extras: str, framework: str) -> dict[str, tuple[int, ...]]:
    """Resolve our extras together with a framework's requirement. Fail if they hold the framework back."""
    versions = resolved_versions(session, f".[{extras}]", framework)
    name = re.split(r"\W", framework)[0]
    if versions[name] != resolved_versions(session, framework)[name]:
        session.error(f"[{extras}] holds {framework} back at {versions[name]}")
    return versions


@nox.session(venv_backend="none")
def resolve(session: nox.Session) -> None:
    """Check that the extras resolve beside torch and JAX, and hold neither back. Nothing is installed."""
    frameworks = [(13, "torch"), (13, "jax[cuda13]"), (12, "jax[cuda12]"), (12, "torch==2.8.*")]
    for cuda, framework in (*frameworks, (12, "torch==2.9.*")):
        versions = resolve_beside(session, f"cu{cuda},cublas{cuda},nccl{cuda}", framework)
        linker = LINKER_WHEEL[cuda]
        nvvm = NVVM_WHEEL[cuda]
        if versions[linker][:2] < versions[nvvm][:2]:
            session.error(f"beside {framework}, {linker} is older than {nvvm}")
    for cuda, framework in frameworks:
        for wheel in resolve_beside(session, f"timer{cuda},diff", framework):
            if any(heavy in wheel for heavy in HEAVY_PACKAGES):
                session.error(f"beside {framework}, timer{cuda} or diff brings {wheel}")
    resolved_versions(session, ".[cu13,cublas13,nccl13]", python="3.15")


@nox.session
@by_wheels
def audit(session: nox.Session, cuda: int | None) -> None:
    """Prove every kernel's machine code, for all seven architectures."""
    install(session, compiler_extras())
    session.run("warpmeter", "audit", *session.posargs)


@nox.session
@by_wheels
def peers(session: nox.Session, cuda: int | None) -> None:
    """Measure warpmeter and each installed reference tool in turn."""
    tools = torch_wheels()
    if tools:
        tools = ["cuda-bench", *tools]
    install(session, gpu_extras(), *tools)
    if not tools:
        install_test_torch(session)
    session.run("python", "-m", "tools.peers", *session.posargs)
