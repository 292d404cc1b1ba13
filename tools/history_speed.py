"""Time `warpmeter check` on long histories, from cold, and print its seconds and peak memory.

    python -m tools.history_speed reference/nvidia-h100-80gb-hbm3 --runs 100 1000 10000

Each history is made of copies of the given run, in the format that it is stored in, a day apart and with
synthetic noise. It takes about as many bytes in the temporary folder as that many runs would.
It does not work on Windows.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from warpmeter.record import Json
from warpmeter.record.files import run_file
from warpmeter.reports.render.tables import markdown_table

DEVICE_NOISE = 0.005  # from run to run, as a share of the time
HOST_NOISE = 0.04
FIRST_DAY = datetime(2000, 1, 1, tzinfo=UTC)


def noisy_copy(document: Json, day: int) -> bytes:
    """The run as another day might have given it."""
    generator = np.random.default_rng(day)
    benchmarks = []
    for entry in document["benchmarks"]:
        noise = DEVICE_NOISE if entry["extra_info"]["timer"] == "device" else HOST_NOISE
        factor = generator.lognormal(0, noise)
        data = [float(f"{sample * factor:.7g}") for sample in entry["stats"]["data"]]
        benchmarks.append(entry | {"stats": entry["stats"] | {"data": data}})
    changes = {"datetime": (FIRST_DAY + timedelta(days=day)).isoformat(), "benchmarks": benchmarks}
    return json.dumps(document | changes, separators=(",", ":")).encode()


def time_check(run: Path, history: Path) -> tuple[float, float, int]:
    """Run the command with an empty cache. Give its seconds, its peak MB, and how many it compared."""
    command = [sys.executable, "-m", "warpmeter", "check", str(run), "--history", str(history), "--json"]
    environment = os.environ | {"WARPMETER_CACHE": str(run.with_name("cache"))}
    began = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
    ) as child:
        assert child.stdout
        output = child.stdout.read()
        _, _, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - began
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds, peak_bytes / 1e6, sum(finding["change"] is not None for finding in json.loads(output))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path, help="a run folder or its run.json")
    parser.add_argument("--runs", type=int, nargs="+", default=[100, 1000], help="the histories' lengths")
    arguments = parser.parse_args()
    document = json.loads(run_file(arguments.run).read_bytes())
    rows = []
    with TemporaryDirectory() as folder:
        history = Path(folder, "history")
        history.mkdir()
        newest = Path(folder, "newest.json")
        newest.write_bytes(noisy_copy(document, max(arguments.runs)))
        written = 0
        for length in sorted(arguments.runs):
            for day in range(written, length):
                (history / f"{day}.json").write_bytes(noisy_copy(document, day))
            written = length
            seconds, peak_mb, compared = time_check(newest, history)
            rows.append([f"{length:,}", str(compared), f"{seconds:.1f}", f"{peak_mb:.0f}"])
    print("\n".join(markdown_table(["runs", "benchmarks compared", "seconds", "peak MB"], rows)))


if __name__ == "__main__":
    main()
