"""A damaged cache, missing system files, a narrow encoding, and the wrong wheels."""

import sys
from contextlib import nullcontext
from importlib import metadata

import pytest

from tests.support.children import python
from tests.support.gate_runs import foreign, save
from warpmeter import cache
from warpmeter.hardware import machine
from warpmeter.hardware.probe import Driver, NoGpu
from warpmeter.kernels._cuda import compilers
from warpmeter.measure import sustain


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: b[:-40],
        lambda b: bytes(len(b)),
        lambda b: b[:9] + b"?" + b[10:],
        lambda b: b * 2,
    ],
)
def test_a_damaged_cache_entry_is_made_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("WARPMETER_CACHE", str(tmp_path))
    code, made = bytes(range(256)), []
    for _ in range(2):
        cache.cached(["key"], lambda: made.append(1) or code)
    cache.entry(["key"]).write_bytes(damage(cache.entry(["key"]).read_bytes()))
    assert [cache.cached(["key"], lambda: made.append(1) or code) for _ in range(2)] == [code] * 2
    assert len(made) == 2


def test_an_entry_under_another_name_is_not_taken_and_a_cache_need_not_be_writable(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPMETER_CACHE", str(tmp_path))
    cache.store(["one"], b"code")
    cache.entry(["one"]).rename(cache.entry(["other"]))
    assert cache.fetch(["other"]) is None
    monkeypatch.setenv("WARPMETER_CACHE", str(cache.entry(["other"]) / "below a file"))
    assert cache.cached(["one"], lambda: b"code") == b"code"


@pytest.mark.slow
def test_a_run_survives_a_cache_that_was_cut_short(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPMETER_CACHE", str(tmp_path / "cache"))
    command = "warpmeter", "run", "--quick", "--device=cpu", "--only=launch"
    assert python(tmp_path, *command).returncode == 0 and list((tmp_path / "cache").iterdir())
    for file in (tmp_path / "cache").iterdir():
        file.write_bytes(file.read_bytes()[:-400])
    assert python(tmp_path, *command).returncode == 0


def test_a_machine_without_its_sensors_files(monkeypatch):
    def absent():
        raise FileNotFoundError(2, "No such file or directory", "/sys/class/power_supply")

    for name in ("sensors_battery", "sensors_temperatures"):
        monkeypatch.setattr(f"psutil.{name}", absent, raising=False)
    assert machine.on_battery() is False and sustain.CpuSensors().read()["temperature_c"] is None


@pytest.mark.slow
def test_a_name_that_the_output_cannot_hold_changes_no_verdict(tmp_path, monkeypatch):
    name = "test_step_\u03b1"
    for day in range(5):
        save(foreign(day, names=[name]), tmp_path / "history" / str(day))
    faster = save(foreign(5, {name: 0.5}, names=[name]), tmp_path / "now")
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    done = python(tmp_path, "warpmeter", "check", faster, "--history=history")
    assert done.returncode == 0 and "test_step_?" in done.stdout


def test_a_python_without_gpu_wheels_is_named(monkeypatch):
    monkeypatch.setattr(machine, "probe", lambda: Driver((13, 0), [{"cc": "9.0"}]))
    monkeypatch.setattr(machine, "find_spec", lambda _: None)
    with pytest.raises(NoGpu, match="cu13"):
        machine.usable_driver()
    monkeypatch.setattr(machine, "NO_GPU_WHEELS", sys.version_info[:2])
    with pytest.raises(NoGpu, match=r"Python 3\.15"):
        machine.usable_driver()


@pytest.mark.parametrize(
    ("linker", "bindings", "refused"),
    [("12.8.93", "12.9.4", True), ("12.9.41", "12.9.4", False), ("12.8.93", "13.0.1", False)],
)
def test_a_linker_older_than_nvvm_is_named(monkeypatch, linker, bindings, refused):
    wheels = {"nvidia-cuda-nvcc-cu12": "12.9.86", "nvidia-nvjitlink-cu12": linker, "cuda-bindings": bindings}
    real = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: wheels.get(name) or real("not installed"))
    with pytest.raises(RuntimeError, match=r"12\.8.*12\.9") if refused else nullcontext():
        compilers._require_matching_linker.__wrapped__()
