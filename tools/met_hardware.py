"""Check that each kernel that has met hardware still compiles to the very code that ran.

A run in `reference/` has a hash of each result's machine code. Another compiler gives other code, so
`nox -s hardware` runs this with the run's own. A result whose code has changed on purpose is listed in
`changed.txt` beside the run, until a GPU has run it again.
"""

import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from warpmeter.kernels._cuda.build import build_all
from warpmeter.kernels.audit import every_build
from warpmeter.record import Run, read_run
from warpmeter.reports.compare.settings import matches

CHANGED_FILE = "changed.txt"


def todays_hashes(run: Run) -> set[str]:
    """The hash of each kernel of the run's families, as it compiles now for the run's GPUs."""
    families = {result.family for result in run.results}
    builds = every_build(sorted({gpu.arch for gpu in run.gpus}))
    wanted = [build for build in builds if build.kernel.family in families]
    return {evidence["code_hash"] for _, evidence in build_all(wanted) if not isinstance(evidence, str)}


def problems(run: Run, hashes: Collection[str], known: Collection[str]) -> Iterator[str]:
    """Name each result whose code has changed and is not `known`, and each known one that has not changed."""
    on_gpu = [result for result in run.results if result.device != "cpu" and "code_hash" in result.evidence]
    changed = [result.key for result in on_gpu if result.evidence["code_hash"] not in hashes]
    for key in dict.fromkeys(changed):
        if not any(matches(pattern, [key]) for pattern in known):
            yield f"{key} is no longer the code that ran. If you mean that, add it to {CHANGED_FILE}."
    for pattern in known:
        if not matches(pattern, changed):
            yield f"{pattern} is the code that ran. Take it out of {CHANGED_FILE}."


def main(folder: Path) -> int:
    run = read_run(folder)
    file = folder / CHANGED_FILE
    lines = file.read_text(encoding="utf-8").splitlines() if file.exists() else []
    known = [line for line in lines if line and not line.startswith("#")]
    found = list(problems(run, todays_hashes(run), known))
    print("\n".join(found) or f"Every kernel of {folder.name} is the code that ran, or is in {CHANGED_FILE}.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
