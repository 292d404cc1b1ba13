"""What a process that a test starts should inherit."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def child_environment(*dropped):
    """Ours, less the variables of the pytest that runs us, and those that begin with any of `dropped`."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", *dropped))}


def python(folder, *arguments, **options):
    """`python -m ...` in `folder`, with no GPU, and with its subfolder `site` on the path."""
    environment = child_environment() | {
        "PYTHONPATH": f"{ROOT}{os.pathsep}{folder / 'site'}",
        "CUDA_VISIBLE_DEVICES": "",
    }
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, **options)
