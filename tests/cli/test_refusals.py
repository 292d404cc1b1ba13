"""What every command does with a special file, and with an earlier verdict when it fails."""

import os

import pytest

from tests.runner.helpers import on_posix
from tests.support.children import python
from tests.support.gate_runs import ours, save, warpmeter


@pytest.mark.slow
@on_posix
@pytest.mark.parametrize(
    "command",
    [
        "report pipe.json",
        "report /dev/zero",
        "report piped",
        "report gated",
        "check pipe.json --history=.",
        "check gated --history=history",
        "accept /dev/zero --history=new",
        "run --sheet=pipe.json",
        "spec H100 --sheet=/dev/zero",
    ],
)
def test_a_special_file_is_refused(tmp_path, command):
    save(ours(0), tmp_path / "gated")
    for name in ("pipe.json", "piped/run.json", "gated/gate.json", "history/entry.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        os.mkfifo(tmp_path / name)
    done = python(tmp_path, "warpmeter", *command.split(), timeout=120)
    assert done.returncode == 2
    assert "a pipe or a device" in done.stderr


@pytest.mark.parametrize(
    ("command", "verdicts"),
    [
        ("report absent", "verdict.json report.md report.html"),
        ("report absent --expect=H100 --nodes=0", "verdict.json report.md report.html"),
        ("report absent --expect=H100 --waive=nonsense", "verdict.json report.md report.html"),
        ("run --quick --full", "verdict.json report.md gate.json gate.md"),
        ("compare . --base=HEAD --budget=soon", "compare.json compare.md"),
        ("compare .", "compare.json compare.md"),
    ],
)
def test_a_command_that_fails_leaves_no_earlier_verdict(tmp_path, command, verdicts):
    for name in ("notes.txt", *verdicts.split()):
        (tmp_path / name).write_text("Passed")
    assert warpmeter(*command.split(), "--out", tmp_path).status == 2
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("command", ["run --quick --full", "report absent"])
def test_a_runs_own_folder_loses_nothing(tmp_path, command):
    folder = save(ours(0), tmp_path / "run")
    (folder / "verdict.json").touch()
    (folder / "gate.json").touch()
    assert warpmeter(*command.split(), "--out", folder).status == 2
    assert {file.name for file in folder.iterdir()} == {"run.json", "verdict.json", "gate.json"}
