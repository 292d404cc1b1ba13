"""Rewrite what follows from the runs in `reference/`: the headline results that ship, and the pictures."""

import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from warpmeter.record import read_run
from warpmeter.reports.analysis import analyse
from warpmeter.reports.analysis.reference import FILE, Known, model_of
from warpmeter.reports.publish import publish

REFERENCE = Path(__file__).parent.parent / "reference"
DOCS = REFERENCE.with_name("docs")
README_RUN = "nvidia-h100-80gb-hbm3"


def table() -> str:
    """Of each run, its first GPU, or else its CPU."""
    known = []
    for run in map(read_run, sorted(REFERENCE.glob("*/run.json"))):
        device = run.gpus[0].device if run.gpus else "cpu"
        for result in (
            row.result for row in analyse(run).reliable_headlines(device).values() if row.result.label
        ):
            what = result.label, result.name, str(result.version), f"{result.value:.5g}", result.unit
            known.append(Known(model_of(run, device), run.started, *what))
    return pd.DataFrame(known).to_csv(index=False, lineterminator="\n")


def redraw() -> None:
    """Each picture that a page shows as `plots/<run>/<name>`."""
    text = "".join(page.read_text(encoding="utf-8") for page in DOCS.glob("*.md"))
    shutil.rmtree(DOCS / "plots", ignore_errors=True)
    for run in sorted({*re.findall(r"\(plots/([\w-]+)/", text)}):
        (DOCS / "plots" / run).mkdir(parents=True)
        with TemporaryDirectory() as folder:
            publish(analyse(read_run(REFERENCE / run)), Path(folder))
            for name in re.findall(rf"\(plots/{run}/(.+?)\)", text):
                shutil.copy(Path(folder, "plots", name), DOCS / "plots" / run)


def photograph() -> None:
    """Take the README's picture of a report's first screen."""
    from playwright.sync_api import sync_playwright

    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        publish(analyse(read_run(REFERENCE / README_RUN)), Path(folder))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 690})
        page.goto(Path(folder, "report.html").as_uri())
        page.screenshot(path=DOCS / "report.png")


if __name__ == "__main__":
    Path(str(FILE)).write_text(table(), encoding="utf-8", newline="\n")
    redraw()
    photograph()
