"""Make a folder of wheels from which a Linux node installs warpmeter with no index: `nox -s wheels`."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parent.parent
GLIBC_MINOR = 28  # as in RHEL 8; Ubuntu 20.04 has 31


def _run_module(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *arguments], check=True)


def make(out: Path, cuda: str, python: str, arch: str) -> None:
    """Fill `out` with the wheels of warpmeter and its dependencies, for that CUDA, Python and CPU.

    uv chooses the versions, since pip would read each dependency's markers as this machine.
    """
    extras = []
    if cuda != "none":
        extras = [f"--extra={name}{cuda}" for name in ("cu", "cublas", "nccl")]
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(GLIBC_MINOR, 4, -1))]
    target = "--quiet", f"--python-version={python}", "--only-binary=:all:"
    with TemporaryDirectory() as scratch:
        pins = Path(scratch, "pins.txt")
        wheels = Path(scratch, "wheels")
        platform = f"--python-platform={arch}-manylinux_2_{GLIBC_MINOR}"
        _run_module("uv", "pip", "compile", *target, platform, *extras, ROOT / "pyproject.toml", "-o", pins)
        platforms = (f"--platform={tag}_{arch}" for tag in tags)
        # pip goes along, because Debian's and Ubuntu's Python comes without it.
        _run_module("pip", "download", *target, *platforms, "--no-deps", "--dest", wheels, "-r", pins, "pip")
        # By way of an sdist, so that nothing of an earlier build gets in.
        _run_module("uv", "build", "--quiet", "--out-dir", scratch, ROOT)
        shutil.move(next(Path(scratch).glob("*.whl")), wheels)
        shutil.copytree(wheels, out, dirs_exist_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="nox -s wheels --", description=__doc__)
    parser.add_argument("--cuda", required=True, choices=["12", "13", "none"], help="the nodes' CUDA")
    pythons = ["3.11", "3.12", "3.13", "3.14"]
    parser.add_argument("--python", required=True, choices=pythons, help="the nodes' Python")
    parser.add_argument("--arch", default="x86_64", choices=["x86_64", "aarch64"], help="the nodes' CPU")
    parser.add_argument("--out", type=Path, default=Path("dist/wheels"), help="default: %(default)s")
    options = parser.parse_args()
    if options.out.exists() and (options.out.is_file() or any(options.out.iterdir())):
        parser.error(f"{options.out} is not an empty folder, and old wheels would be installed too")
    try:
        make(options.out, cuda=options.cuda, python=options.python, arch=options.arch)
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
    print(f"Wheels: {options.out}")


if __name__ == "__main__":
    main()
