"""Running the product, unchanged, in processes that find the mock driver where a driver would be."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from tests.mock_driver.mock import PLAN_VARIABLE, Plan
from tests.support.children import child_environment
from tests.support.needs import needs
from warpmeter import load
from warpmeter.record import read_run

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
SONAMES = {"driver": "libcuda.so.1", "nvml": "libnvidia-ml.so.1"}
TIMEOUT_S = 1200  # a cold cache takes minutes


def needs_tools():
    needs(sys.platform == "linux", "the mock driver is for Linux")
    needs(shutil.which("g++"), "g++ is not installed")
    needs(all(map(find_spec, ("cupy", "numba_cuda", "cuda"))), "neither extra, cu12 or cu13, is installed")


@dataclass
class Outcome:
    """What a command left behind."""

    folder: Path
    status: int
    output: str

    def logged(self, kind):
        """The lines of this kind that the mock driver logged."""
        lines = (self.folder / "log").read_text().splitlines()
        return [line.partition("\t")[2] for line in lines if line.startswith(f"{kind}\t")]

    @cached_property
    def run(self):
        return read_run(self.folder / "run")

    @cached_property
    def table(self):
        return load(self.folder / "run").set_index("id")

    @cached_property
    def report(self):
        return (self.folder / "run/report.md").read_text()

    @cached_property
    def page(self):
        return (self.folder / "run/report.html").read_text()

    def reasons(self, status):
        """The reason of each result that has this status, by id."""
        return {result.id: result.reason for result in self.run.results if result.status == status}

    def ends_with(self, status):
        """Assert the exit status, and that no rule of the mock driver was broken."""
        assert not self.logged("violation"), self.logged("violation")[:5]
        assert self.status == status, self.output
        assert "Traceback" not in self.output, self.output
        return self


class MockMachine:
    """A machine with these cards. `absent` libraries do not load; the rest are fields of `Plan`."""

    def __init__(self, folder, *cards, absent=(), environment=None, **fields):
        needs_tools()
        from tests.mock_driver.mock.libraries import libraries

        self.folder = folder
        (folder / "lib").mkdir(parents=True, exist_ok=True)
        for name in absent:  # the loader stops at an empty file, so this hides a real one too
            (folder / "lib" / SONAMES[name]).touch()
        present = {name: path for name, path in libraries().items() if name not in absent}
        (folder / "log").touch()
        (folder / "plan").write_bytes(pickle.dumps(Plan(cards, folder / "log", present, **fields)))
        self.environment = child_environment("CUDA_VISIBLE")
        self.environment |= {PLAN_VARIABLE: str(folder / "plan"), "CUPY_CACHE_IN_MEMORY": "1"}
        self.environment |= environment or {}
        self._prepend("PYTHONPATH", HERE / "mock/site", ROOT)
        self._prepend("LD_LIBRARY_PATH", folder / "lib")
        if fields.get("sanitize"):
            self._sanitize()

    def _prepend(self, variable, *paths):
        entries = [str(path) for path in paths]
        if self.environment.get(variable):
            entries.append(self.environment[variable])
        self.environment[variable] = os.pathsep.join(entries)

    def _sanitize(self):
        """Preload AddressSanitizer, which the kernels' host builds need."""
        from cuda.pathfinder import load_nvidia_dynamic_lib

        asked = (["g++", f"-print-file-name={name}"] for name in ("libasan.so", "libstdc++.so"))
        paths = [Path(subprocess.check_output(command, text=True).strip()) for command in asked]
        needs(paths[0].exists(), "g++ has no AddressSanitizer")
        self._prepend("LD_PRELOAD", *paths)
        # The sanitizer's dlopen forgets its caller's own search path, which NVRTC needs.
        self._prepend("LD_LIBRARY_PATH", Path(load_nvidia_dynamic_lib("nvrtc").abs_path).parent)
        self.environment["ASAN_OPTIONS"] = "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=1"

    def start(self, *arguments):
        with (self.folder / "output").open("w") as output:
            return subprocess.Popen(
                [sys.executable, *map(str, arguments)],
                env=self.environment, cwd=self.folder, stdout=output, stderr=output,
                # A shell's background job ignores SIGINT, and so would its children.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )  # fmt: skip

    def finish(self, process):
        try:
            status = process.wait(TIMEOUT_S)
        finally:
            process.kill()
        return Outcome(self.folder, status, (self.folder / "output").read_text())

    def python(self, *arguments):
        return self.finish(self.start(*arguments))

    def start_run(self, *arguments):
        return self.start("-m", "warpmeter", "run", *arguments, "--out", "run")

    def run(self, *arguments):
        """Run `warpmeter run` to its end, and return its `Outcome`."""
        return self.finish(self.start_run(*arguments))


def once(tmp_path_factory, name, make):
    """Return `make(folder)`, made once in a session even if pytest-xdist spreads the tests that share it."""
    import fcntl  # which Windows lacks

    base = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        base = base.parent
    folder = base / name
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "outcome").exists():
            (folder / "outcome").write_bytes(pickle.dumps(make(folder)))
        return pickle.loads((folder / "outcome").read_bytes())
