"""The benchmark of a long history really judges that history."""

import re
import sys
from pathlib import Path

import pytest

from tools import history_speed

RUN = Path(__file__).parents[1] / "record/format2/cpu"


@pytest.mark.skipif(sys.platform == "win32", reason="it needs wait4")
def test_it_gives_a_row_for_each_length_in_which_the_benchmark_was_compared(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["history_speed", str(RUN), "--runs", "6", "2"])
    history_speed.main()
    assert re.findall(r"^\| (\d+) \| (\d+) \|", capsys.readouterr().out, re.MULTILINE) == [
        ("2", "1"),
        ("6", "1"),
    ]
