"""Real builds by nvcc, which NVIDIA's wheel has."""

import shutil
import subprocess
from pathlib import Path

from tests.support.needs import needs
from warpmeter.machine_code.tools import find_tool, has_tools


def nvcc():
    """The start of a command that compiles."""
    needs(has_tools(), "the extra diff is not installed")
    needs(find_tool("nvcc") and shutil.which("g++"), "nvcc or g++ is not installed")
    return [find_tool("nvcc"), f"-L{Path(find_tool('nvcc')).parent.parent / 'lib'}"]


def build(file, source, *options):
    """Compile the source into `file`, by default for sm_90."""
    file.parent.mkdir(parents=True, exist_ok=True)
    file.with_suffix(".cu").write_text(source)
    target = [] if any(option.startswith(("-arch", "-gencode")) for option in options) else ["-arch=sm_90"]
    subprocess.run([*nvcc(), *target, *options, file.with_suffix(".cu"), "-o", file], check=True)
    return file
