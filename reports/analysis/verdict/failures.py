"""The checks of benchmarks that can only pass or fail: the test of the memory, and any that went wrong."""

from collections.abc import Collection, Iterator, Sequence

from warpmeter.record import Result, Run
from warpmeter.reports.analysis.verdict.check import Check, not_checked, passed
from warpmeter.reports.format import binary, counted

MEMORY_TEST = "memory_test"  # its bound's name


def _memory_check(result: Result) -> Check:
    if result.fails:
        measured = result.reason.partition(": ")[2] or result.reason
        return Check(
            "memory",
            result.device,
            status="low",
            text=f"The test failed: {measured}.",
            cause="memory errors",
            measured=measured,
            expected="no wrong word",
        )
    if result.status != "ok":
        return not_checked("memory", result.device, why=result.reason.rstrip("."))
    tested = binary(result.evidence.get("footprint_bytes", 0))
    free = binary(result.evidence.get("free_bytes", 0))
    return passed("memory", result.device, text=f"No wrong word in {tested} of the free {free}.")


def memory_checks(run: Run, device: str) -> Iterator[Check]:
    """Check the outcome of one GPU's memory test. Its absence is listed only under `--expect`."""
    tests = [result for result in run.results if result.device == device and result.bound.name == MEMORY_TEST]
    if tests:
        yield _memory_check(tests[0])
    elif run.expect:
        yield not_checked("memory", device, why="only `run --expect` tests the memory")


def _errors_check(device: str, failed: Sequence[Result]) -> Check:
    measured = f"{counted(len(failed), 'benchmark')} failed"
    return Check(
        "errors",
        device,
        status="low",
        text=f"{measured}, first {failed[0].id}: {failed[0].reason}",
        cause="failed",
        measured=measured,
        expected="none",
    )


def error_checks(run: Run, checks: Sequence[Check], judged_bounds: Collection[str]) -> list[Check]:
    """Make a check for each device with a failed benchmark that none of `checks` names.

    An example is one front end's wrong output. It makes `run --expect` exit 1, so the verdict must show it.
    Benchmarks with one of `judged_bounds` are left out, since they have checks of their own.
    """
    if not run.expect:
        return []
    failing = {(check.device, check.name) for check in checks if check.fails}
    failed_by_device: dict[str, list[Result]] = {}
    for result in run.results:
        is_named = (result.device, result.check) in failing or (result.device, result.family) in failing
        if result.fails and not is_named and result.bound.name not in judged_bounds:
            device = "" if result.device == "cpu" else result.device  # the CPU's failures are the node's
            failed_by_device.setdefault(device, []).append(result)
    return [_errors_check(device, failed) for device, failed in failed_by_device.items()]
