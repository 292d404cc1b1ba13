"""The wheel holds all that a run needs, under one import name."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from warpmeter.record import read_run

pytestmark = pytest.mark.slow


ROOT = Path(__file__).parent.parent
PACKAGES = ("kernels", "benchmarks", "reports")


def test_the_wheel_is_whole_and_runs_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site-packages"
    for name in ("warpmeter", *PACKAGES):
        shutil.copytree(
            ROOT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    wanted = {file.relative_to(source).as_posix() for file in source.rglob("*") if file.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
        wheel.extractall(site)
    assert held == {f"warpmeter/{name.removeprefix('warpmeter/')}" for name in wanted}

    command = [sys.executable, "-m", "warpmeter", "run", "--quick", "--device", "cpu", "--only", "launch"]
    environment = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run([*command, "--out", "out"], cwd=tmp_path, env=environment, check=True, capture_output=True)
    assert [result.status for result in read_run(tmp_path / "out").results] == ["ok"]
