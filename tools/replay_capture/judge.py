"""The part of a replay that runs on the mock driver: the product reads the cards, and gives its verdict."""

import io
import pickle
import sys
import traceback
from contextlib import redirect_stderr
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from tests.mock_driver.mock import driver
from tools.replay_capture.speeds import healthy_results
from warpmeter.errors import InputError
from warpmeter.hardware import machine
from warpmeter.hardware.health import HealthWatch
from warpmeter.hardware.probe import probe
from warpmeter.reports.analysis import analyse
from warpmeter.runner.choices import RunOptions
from warpmeter.runner.survey import survey


def judge(expect: str, waived: list[str]) -> int:
    """Print each check that is not as expected and then the verdict, and give its exit status."""
    # It does not matter how busy this machine's CPU is, nor whether its CUDA compiles for the dump's cards.
    with redirect_stderr(io.StringIO()), patch.object(machine, "usable_driver", lambda suite: probe()):
        run = survey(RunOptions(mode="quick", expect=expect, waive=waived)).run
    watches = {gpu.device: HealthWatch(gpu) for gpu in run.gpus}
    cards = {gpu.device: driver.instance().card(ordinal) for ordinal, gpu in enumerate(run.gpus)}
    results = healthy_results(run, cards)
    health = {device: watch.end() for device, watch in watches.items()}
    verdict = analyse(replace(run, results=results, health=health)).verdict
    print("The readings are the dump's. Every speed is synthetic, and so are the NVLinks and the Xid events.")
    for check in verdict.checks:
        if check.status != "as expected":
            print(f"{check.device or 'node'} {check.name}, {check.status}: {check.text}")
    print(verdict.summary)
    return verdict.outcome.value


if __name__ == "__main__":
    try:
        sys.exit(judge(*pickle.loads(Path(sys.argv[1]).read_bytes())))
    except InputError as error:
        print(error)
    except Exception:  # whose status would be 1, which returns a node
        traceback.print_exc()
    sys.exit(2)
