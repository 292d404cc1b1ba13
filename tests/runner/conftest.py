"""The fixture that the tests of `compare` share."""

import os

import pytest

from tests.support.children import child_environment


@pytest.fixture
def project(tmp_path, monkeypatch):
    """In this process, and with one pair of workers: enough for all but a ratio."""
    (folder := tmp_path / "my project").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr("warpmeter.runner.paired.PAIRS_WHATEVER_THE_BUDGET", 1)
    monkeypatch.setattr("warpmeter.runner.paired.MAX_SAMPLING_S", 0)
    monkeypatch.setattr("warpmeter.runner.pair.MAX_RARE_S", 0)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    for name in {*os.environ} - {*child_environment()}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"))
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    return folder
