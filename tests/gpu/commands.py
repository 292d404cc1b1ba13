"""Running a command from the tests that need a real GPU."""

import subprocess
import sys

from tests.support.children import ROOT, child_environment


def run_module(*arguments):
    """Run `python -m ...` in the repository's root, with the GPU visible. It must succeed; returns stdout."""
    command = [sys.executable, "-m", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, env=child_environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
