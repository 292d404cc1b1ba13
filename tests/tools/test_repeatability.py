"""The spread between runs, from synthetic tables."""

import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from tools import repeatability


def run_table(cpu_value, gpu_value):
    """A run with a headline of each device, each known to 1%, and two results that do not count."""
    table = pd.DataFrame(
        [
            ("cpu/a", "cpu", cpu_value, True, False),
            ("gpu0/a", "gpu0", gpu_value, True, False),
            ("cpu/sweep", "cpu", cpu_value, False, False),
            ("cpu/invalid", "cpu", cpu_value, True, True),
        ],
        columns=["id", "device", "value", "headline", "invalid"],
    )
    return table.assign(low=0.99 * table.value, high=1.01 * table.value)


@pytest.mark.parametrize(
    ("gpu_values", "gpu_spread", "status"), [((999, 1000, 1001), "0.1%", 0), ((992, 1000, 1008), "0.8%", 1)]
)
def test_each_kind_of_device_is_held_to_its_own_target(monkeypatch, gpu_values, gpu_spread, status):
    runs = map(run_table, (98, 100, 102), gpu_values)
    monkeypatch.setattr(repeatability, "quick_run", lambda _: next(runs))
    app = typer.Typer()
    app.command()(repeatability.main)
    done = CliRunner().invoke(app, ["--runs=3"])
    assert done.exit_code == status
    assert done.output.splitlines()[:5] == [
        "| id | spread | interval | covered |",
        "| --- | --: | --: | --: |",
        "| cpu/a | 2.0% | 1.0% | 33.3% |",
        f"| gpu0/a | {gpu_spread} | 1.0% | 100.0% |",
        "",
    ]
    assert f"gpu: a median spread of {gpu_spread}, against a target of 0.5%" in done.output
