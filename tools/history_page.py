"""Time the page of a long history, and try it in Chromium, wide and at a phone's width.

    python -m tools.history_page reference/nvidia-h100-80gb-hbm3 --runs 1000 --benchmarks 150
    python -m tools.history_page HISTORY.csv --pictures DIR --show tdseq

From a run, it makes the history of synthetic copies, in which each benchmark has one step. A CSV file has the
columns `run`, `commit`, `unix_time`, `name` and `mean_s`, and becomes files of pytest-benchmark.
It needs the extra `test`.
"""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import pandas as pd
import typer
from playwright.sync_api import Page, expect, sync_playwright

from tools.history_speed import noisy_copy
from warpmeter.record import Json
from warpmeter.record.files import run_file

WIDTHS = {"wide": 1280, "phone": 360}
HEIGHT = 800
STEP = 1.3
MOST_MAKING_S = 15
MOST_MB = 5
MOST_RESPONSE_S = 2


def _slowed(entry: Json) -> Json:
    return entry | {"stats": entry["stats"] | {"data": [sample * STEP for sample in entry["stats"]["data"]]}}


def copies_of(run: Path, runs: int, benchmarks: int) -> Iterator[bytes]:
    """Copy some benchmarks of a run, evenly spread over it. They become slower one after another."""
    document = json.loads(run_file(run).read_bytes())
    measured = [entry for entry in document["benchmarks"] if entry["stats"]["data"]]
    count = min(benchmarks, len(measured))
    fast = [measured[at * len(measured) // count] for at in range(count)]
    slow = list(map(_slowed, fast))
    for day in range(runs):
        stepped = day * (count + 1) // runs
        commit = {"id": f"{day:07x}".ljust(40, "0"), "branch": "main", "dirty": False}
        changes = {"benchmarks": slow[:stepped] + fast[stepped:], "commit_info": commit}
        yield noisy_copy(document | changes, day)


def files_of(csv: Path) -> Iterator[bytes]:
    """Write each run of a CSV file as pytest-benchmark would."""
    for _, rows in pd.read_csv(csv, dtype={"commit": str}).groupby("run"):
        document = {
            "datetime": datetime.fromtimestamp(rows["unix_time"].iloc[0], UTC).isoformat(),
            "commit_info": {"id": rows["commit"].iloc[0]},
            "benchmarks": [{"name": row.name, "stats": {"mean": row.mean_s}} for row in rows.itertuples()],
        }
        yield json.dumps(document).encode()


@contextmanager
def _timing(times_s: dict[str, float], name: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    times_s[name] = time.perf_counter() - began


def try_as_a_reader(page: Page, file: Path) -> dict[str, float]:
    """Open the page, filter for its last chart, and point at a run there. Give each step's seconds."""
    times_s: dict[str, float] = {}
    charts = page.locator("figure.chart")
    with _timing(times_s, "opening"):
        page.goto(file.as_uri())
        charts.first.scroll_into_view_if_needed()
        charts.first.locator(".plot svg").wait_for()
    with _timing(times_s, "filtering"):
        page.fill("#filter", charts.last.locator("strong").inner_text())
        charts.last.scroll_into_view_if_needed()
        charts.last.locator(".plot svg").wait_for()
    latest = charts.last.locator(".readout").inner_text()
    with _timing(times_s, "pointing"):
        charts.last.locator(".plot svg").hover(position={"x": 55, "y": 80})
        expect(charts.last.locator(".readout")).not_to_have_text(latest)
    return times_s


def try_in_chromium(file: Path, pictures: Path | None, show: str) -> list[float]:
    """Print how soon the page responds at each width, and give those times."""
    all_times_s: list[float] = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("google-chrome")
        )
        for name, width in WIDTHS.items():
            page = browser.new_page(viewport={"width": width, "height": HEIGHT})
            times_s = try_as_a_reader(page, file)
            print(f"{name}: {', '.join(f'{step} {seconds:.2f} s' for step, seconds in times_s.items())}")
            all_times_s += times_s.values()
            page.fill("#filter", "")
            if page.evaluate("document.documentElement.scrollWidth") > width:
                sys.exit(f"The page is wider than {width} pixels.")
            if pictures:
                page.fill("#filter", show)
                page.evaluate("dispatchEvent(new Event('beforeprint'))")  # which draws every chart
                page.screenshot(path=pictures / f"{name}.png", full_page=True)
    return all_times_s


def main(
    source: Annotated[Path, typer.Argument(help="A run folder, or a CSV file.")],
    runs: Annotated[int, typer.Option(min=2, help="Copies of the run.")] = 1000,
    benchmarks: Annotated[int, typer.Option(min=1, help="Of the run, that the copies have.")] = 150,
    pictures: Annotated[Path | None, typer.Option(help="A folder for a picture at each width.")] = None,
    show: Annotated[str, typer.Option(help="What the pictures are filtered by.")] = "",
) -> None:
    """The exit status is 1 if a target is missed."""
    with TemporaryDirectory() as folder:
        history = Path(folder, "history")
        history.mkdir()
        entries = files_of(source) if source.suffix == ".csv" else copies_of(source, runs, benchmarks)
        for number, entry in enumerate(entries):
            (history / f"{number}.json").write_bytes(entry)
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "warpmeter", "report", "history", "--out=page"], cwd=folder, check=True
        )
        making_s = time.perf_counter() - began
        file = Path(folder, "page", "report.html")
        size_mb = file.stat().st_size / 1e6
        print(f"\nThe page took {making_s:.1f} s, and has {size_mb:.2f} MB.")
        response_s = max(try_in_chromium(file, pictures, show))
    raise typer.Exit(making_s > MOST_MAKING_S or size_mb >= MOST_MB or response_s > MOST_RESPONSE_S)


if __name__ == "__main__":
    typer.run(main)
