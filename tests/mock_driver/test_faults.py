"""What the user gets when something goes wrong."""

import math
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import psutil
import pytest

from tests.mock_driver.cards import MIB, TINY
from tests.mock_driver.machine import MockMachine, needs_tools, once
from warpmeter.hardware.devices import Board
from warpmeter.reports.analysis import analyse

pytestmark = pytest.mark.slow


needs_tools()

QUICK = ("--quick", "--device=0")


def wait_until(condition, what, limit_s=600):
    deadline = time.monotonic() + limit_s
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)


@pytest.fixture
def faulty(tmp_path_factory):
    """A run in which three of the four benchmarks end badly, each in its own way. NVML is absent too."""
    from tests import emulation
    from warpmeter.kernels.fma.gpu import PEAK

    def run(folder):
        emulation.runtime_library()
        for kernel in PEAK["fp32"] + PEAK["fp64"]:  # or building them would count towards the time limit
            for frontend in kernel.frontends:
                emulation.library_of(kernel, frontend)
        faults = {"fp32.* cupy": "illegal address", "fp32.* numba": "crash", "fp64.* cupy": "hang"}
        machine = MockMachine(
            folder, TINY, faults=faults, absent=["nvml"], environment={"WARPMETER_TIMEOUT": "8"}
        )
        return machine.run(*QUICK, "--only=fma")

    return once(tmp_path_factory, "faulty", run).ends_with(1)


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("cupy/dtype=fp32", "CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("numba/dtype=fp32", "SIGSEGV"),
        ("cupy/dtype=fp64", "hung: no answer within 8 s"),
    ],
)
def test_a_fault_a_crash_or_a_hang_fails_one_benchmark_with_its_cause(faulty, key, cause):
    assert cause in faulty.reasons("failed")[f"gpu0/fma/peak/{key}"]
    assert cause in faulty.report.replace("\\", "")


def test_the_rest_run_in_a_fresh_process_and_without_nvml(faulty):
    assert faulty.run.complete
    assert list(faulty.table["value"].items()) == [
        ("gpu0/fma/peak/numba/dtype=fp64", pytest.approx(TINY.gflops("fp64"), 0.005))
    ]
    assert faulty.run.gpus[0].board == Board()
    assert "driver" not in faulty.run.versions


@pytest.fixture
def crowded(tmp_path_factory):
    """A card that another process keeps busy and nearly full, where cupy does not import."""

    def run(folder):
        card = replace(TINY, used_bytes=TINY.memory_bytes - 48 * MIB, busy_percent=90)
        return MockMachine(folder, card, missing=("cupy",)).run(*QUICK, "--only=bandwidth,latency")

    return once(tmp_path_factory, "crowded", run).ends_with(0)


def test_one_front_end_is_measured_when_the_other_does_not_import(crowded):
    assert set(crowded.table["frontend"]) == {"numba"}
    reasons = [reason for key, reason in crowded.reasons("skipped").items() if "/cupy/" in key]
    assert reasons
    assert all(reason.startswith("cupy cannot be used: ModuleNotFoundError") for reason in reasons)
    assert "ModuleNotFoundError" in crowded.report


def test_one_front_end_is_measured_when_the_other_cannot_compile(tmp_path):
    # numba's dispatcher compiles in every run, whatever the cache holds.
    outcome = MockMachine(tmp_path, TINY, missing=("cuda.bindings.nvjitlink",)).run(*QUICK, "--only=launch")
    assert set(outcome.ends_with(0).table["frontend"]) == {"cupy"}
    reasons = outcome.reasons("skipped").values()
    assert reasons
    assert all(reason.startswith("numba cannot be used") for reason in reasons)
    assert "nvjitlink" in outcome.report.lower()


def test_with_little_free_memory_sizes_shrink_or_the_benchmark_is_skipped(crowded):
    assert "shrunk" in crowded.table.loc["gpu0/bandwidth/dram/numba/op=triad", "flags"]
    assert "free 4" in crowded.reasons("skipped")["gpu0/latency/level/numba/level=DRAM"]


def test_a_busy_gpu_is_named_at_the_start_and_its_results_are_flagged(crowded):
    assert crowded.output.startswith("Another process is using gpu0 (90% busy)")
    assert crowded.table["flags"].str.contains("shared").all()


def test_a_loaded_cpu_is_named_at_the_start_and_its_results_are_flagged(tmp_path):
    """The machine has no driver either, so this is also the whole run of a user without a GPU."""
    machine = MockMachine(tmp_path, absent=["driver", "nvml"])
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})  # both children inherit the one core
    try:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as burner:
            try:
                process = machine.start_run("--quick", "--only=launch")
                wait_until(lambda: (tmp_path / "run").exists() or process.poll() is not None, "it starts")
            finally:
                burner.kill()
    finally:
        os.sched_setaffinity(0, allowed)
    outcome = machine.finish(process).ends_with(0)
    assert outcome.output.startswith("The CPU is loaded")
    assert set(outcome.table["device"]) == {"cpu"}
    assert outcome.table["flags"].str.contains("shared").all()
    assert "No GPU was measured: no NVIDIA driver was found" in outcome.report


def test_in_a_container_sizes_shrink_to_its_limit_or_the_benchmark_is_skipped(tmp_path):
    group = tmp_path / "root/sys/fs/cgroup"
    for file, text in {
        tmp_path / "root/proc/self/cgroup": "0::/\n",
        group / "memory.max": f"{300 * MIB}\n",
        group / "memory.current": f"{100 * MIB}\n",
    }.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    script = """if True:
        from pathlib import Path
        from warpmeter.hardware import driver
        from warpmeter.hardware import host
        from warpmeter.hardware.probe import probe
        from warpmeter.kernels._support.gpu import fit
        from warpmeter.kernels.transfer.gpu import copy
        from warpmeter.workload import MIB, Frontend, Unsupported
        from warpmeter.hardware.devices import Gpu

        host.ROOT = Path("root")
        driver.activate()
        discrete, integrated = (Gpu(**gpu) for gpu in probe().gpus)
        print(fit(discrete, 1024 * MIB, MIB) // MIB, fit(integrated, 1024 * MIB, MIB) // MIB)
        try:
            copy(Frontend("cupy", discrete), "to_device", "pinned", 256 * MIB)
        except Unsupported as reason:
            print(reason)
    """
    outcome = MockMachine(tmp_path, TINY, replace(TINY, integrated=True)).python("-c", script).ends_with(0)
    assert outcome.output.startswith("1024 64\n")
    assert "the host's free 200 MiB" in outcome.output


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda sent: sent.name)
def test_a_signal_keeps_what_was_measured_and_leaves_no_process(tmp_path, sent):
    machine = MockMachine(tmp_path, TINY, faults={"fp32.* numba": "hang"})
    process = machine.start_run(*QUICK, "--only=fma")
    journal = tmp_path / "run/journal.jsonl"
    try:
        wait_until(
            lambda: "fault\t" in (tmp_path / "log").read_text() or process.poll() is not None, "it hangs"
        )
        wait_until(journal.read_text, "the first result is kept", 30)
        workers = psutil.Process(process.pid).children(recursive=True)
    finally:
        process.send_signal(sent)
    outcome = machine.finish(process).ends_with(-sent if sent == signal.SIGKILL else 1)

    def alive(worker):
        try:
            return worker.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    assert workers
    wait_until(lambda: not any(map(alive, workers)), "the workers end", 10)
    if sent == signal.SIGKILL:
        machine.python("-m", "warpmeter", "report", "run").ends_with(0)
    assert not outcome.run.complete
    assert list(outcome.table.index) == ["gpu0/fma/peak/cupy/dtype=fp32"]
    assert "partial" in outcome.report.lower()


@pytest.mark.parametrize(
    ("there", "refusal"), [("run", "cannot write to run"), ("run/run.json", "holds a run")]
)
def test_an_unusable_folder_is_refused_before_measuring(tmp_path, there, refusal):
    file = tmp_path / there  # a file in the folder's place stops even root
    file.parent.mkdir(exist_ok=True)
    file.write_text("mine")
    outcome = MockMachine(tmp_path, TINY).run(*QUICK).ends_with(2)
    assert refusal in outcome.output
    assert outcome.output.count("\n") == 1
    assert (tmp_path / "log").read_text() == ""
    assert file.read_text() == "mine"


def test_impossible_figures_are_flagged_and_kept_out_of_the_headlines(tmp_path):
    times = {"fp32.* cupy": 1 / 3, "fp32.* numba": 0, "fp64.* cupy": math.nan, "fp64.* numba": math.inf}
    outcome = MockMachine(tmp_path, TINY, faults=times).run(*QUICK, "--only=fma,divergence")
    assert outcome.reasons("failed") == {}
    invalid = outcome.ends_with(0).table["flags"].str.contains("invalid")
    assert list(outcome.table[invalid]["family"]) == ["fma"] * 4
    assert not invalid.all()
    assert "invalid" in outcome.output
    assert "2.97" not in outcome.output  # three times the synthetic TFLOP/s
    statuses = {check.name: check.status for check in analyse(outcome.run).verdict.checks}
    assert statuses["fp32"] != "as expected"


NO_GPU = {
    "no NVIDIA driver was found": {"absent": ["driver", "nvml"]},
    "the driver is too old, with CUDA 11.8": {"cuda_version": 11080},
    "the extra cu13 is not installed": {"missing": ("cuda",)},
    "none is visible": {"environment": {"CUDA_VISIBLE_DEVICES": ""}},
    "the driver answered cuInit with CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": {"init_status": 803},
}


@pytest.mark.parametrize("reason", NO_GPU)
def test_a_required_gpu_that_cannot_be_used_is_one_line_and_status_2(tmp_path, reason):
    outcome = MockMachine(tmp_path, TINY, **NO_GPU[reason]).run("--require-gpu").ends_with(2)
    assert outcome.output.startswith(f"warpmeter: no usable GPU: {reason}")
    assert outcome.output.count("\n") == 1
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("cc", "cuda_version"), [((9, 0), 12020), ((7, 0), 13000)])
def test_the_cu13_extra_is_refused_on_an_older_driver_or_card(tmp_path, cc, cuda_version):
    script = "from unittest.mock import patch; from warpmeter.cli import main\n"
    script += "with patch('importlib.metadata.version', return_value='13.0.0'): main()"
    machine = MockMachine(tmp_path, replace(TINY, cc=cc), cuda_version=cuda_version)
    outcome = machine.python("-c", script, "run", "--require-gpu").ends_with(2)
    assert "CUDA 13 is too new for this driver or GPU; install cu12" in outcome.output


@pytest.mark.parametrize("reason", list(NO_GPU)[1:])
def test_otherwise_the_cpu_is_measured_and_the_reason_is_given(tmp_path, reason):
    (tmp_path / "bench_sum.py").write_text("def bench_sum(measure):\n    measure(lambda: sum(range(99)))\n")
    outcome = MockMachine(tmp_path, TINY, **NO_GPU[reason]).run("--quick", "bench_sum.py").ends_with(0)
    assert list(outcome.table["device"]) == ["cpu"]
    assert f"No GPU was measured: {reason}" in outcome.report.replace("\\", "")


@pytest.mark.parametrize("missing", [("cupy", "cuda.bindings.nvjitlink"), ()], ids=["broken", "on the CPU"])
def test_a_required_gpu_without_a_result_is_status_2(tmp_path, missing):
    (tmp_path / "bench_sum.py").write_text("def bench_sum(measure):\n    measure(list, device='cpu')\n")
    chosen = ["--only=launch"] if missing else ["bench_sum.py"]
    machine = MockMachine(tmp_path, TINY, missing=missing)
    outcome = machine.run("--quick", "--require-gpu", *chosen).ends_with(2)
    assert set(outcome.table["device"]) == {"cpu"}
    assert "GPU is required" in outcome.output
