"""The checks of a GPU's memory: its size, and the test of every word."""

from collections.abc import Iterator

from warpmeter.hardware.devices import Gpu
from warpmeter.record import Result, Run
from warpmeter.reports.analysis.verdict.check import RUN_AGAIN, Check, failed, passed, unchecked
from warpmeter.reports.format import binary, number
from warpmeter.reports.specs.catalog import datasheets_named
from warpmeter.reports.specs.peaks import GpuSpec

MEMORY_TEST = "memory_test"  # its bound's name
GIB = 1 << 30
# What a healthy card may lack of its datasheet's size. Outside HBM, ECC or the system takes a sixteenth too.
ECC_SHARE = 1 / 16
RESERVED_SHARE = 0.04
LEAST_RESERVED_BYTES = GIB
# What the test may leave out, for our own context and its margin.
UNTESTED_SHARE = 0.10
LEAST_UNTESTED_BYTES = 3 * GIB // 2
MIN_SHARE_BESIDE_THE_SYSTEM = 0.25  # where the test leaves half of what is free to a display or the CPU


def size_checks(spec: GpuSpec) -> Iterator[Check]:
    """Hold a whole card's memory to its datasheet, or to the smallest one of its name."""
    gpu = spec.gpu
    datasheets = [spec.datasheet] if spec.datasheet else datasheets_named(gpu.name)
    stated_gb = min((datasheet.memory_gb or 0 for datasheet in datasheets), default=0)
    if not stated_gb or gpu.is_slice:
        return
    stated_bytes = stated_gb * GIB
    least_bytes = stated_bytes - max(RESERVED_SHARE * stated_bytes, LEAST_RESERVED_BYTES)
    if spec.memory != "hbm":
        least_bytes -= ECC_SHARE * stated_bytes
    measured = binary(gpu.memory_bytes)
    text = f"It has {measured} of memory, and its datasheet states {number(stated_gb)} GB."
    if gpu.memory_bytes >= least_bytes:
        yield passed("capacity", gpu.device, text=text)
    else:
        expected = f"{binary(least_bytes)} or more (datasheet: {number(stated_gb)} GB)"
        yield failed(
            "capacity", gpu.device, text=text, cause="missing memory", measured=measured, expected=expected
        )


def _least_tested_bytes(gpu: Gpu, result: Result) -> float:
    """How much of the memory the test covers on a GPU that nobody else holds."""
    if result.evidence.get("leaves_half") or gpu.integrated or gpu.board.display:
        return MIN_SHARE_BESIDE_THE_SYSTEM * gpu.memory_bytes
    untested_bytes = max(UNTESTED_SHARE * gpu.memory_bytes, LEAST_UNTESTED_BYTES)
    return max(gpu.memory_bytes - untested_bytes, gpu.memory_bytes / 2)


def _test_check(gpu: Gpu, result: Result) -> Check:
    if result.fails:
        measured = result.reason.partition(": ")[2] or result.reason
        text = f"The test failed: {measured}."
        return failed(
            "memory",
            gpu.device,
            text=text,
            cause="memory errors",
            measured=measured,
            expected="no wrong word",
        )
    if result.status == "failed":
        why = f"our experimental test did not pass on any GPU: {result.reason}"
        return unchecked("memory", gpu.device, why=why, remedy="That may be our bug.")
    if result.status != "ok":
        return unchecked("memory", gpu.device, why=result.reason)
    tested_bytes = result.evidence.get("footprint_bytes", 0)
    free_bytes = result.evidence.get("free_bytes", 0)
    if tested_bytes >= _least_tested_bytes(gpu, result):
        text = (
            f"The test found no errors. It covered {binary(tested_bytes)} of the {binary(free_bytes)} "
            "that was free."
        )
        return passed("memory", gpu.device, text=text)
    why = f"the test covered only {binary(tested_bytes)} of {binary(gpu.memory_bytes)}"
    if free_bytes < _least_tested_bytes(gpu, result):
        why += f", since {binary(gpu.memory_bytes - free_bytes)} was already in use"
    return unchecked(
        "memory", gpu.device, why=why, remedy="End the other processes on this GPU, and measure again."
    )


def memory_test_checks(run: Run, gpu: Gpu) -> Iterator[Check]:
    """Check the outcome of one GPU's memory test, which only `--expect` requires."""
    tests = [
        result for result in run.results if result.device == gpu.device and result.bound.name == MEMORY_TEST
    ]
    if tests:
        yield _test_check(gpu, tests[0])
    elif run.expect:
        yield unchecked("memory", gpu.device, why="this run has no memory test", remedy=RUN_AGAIN)
