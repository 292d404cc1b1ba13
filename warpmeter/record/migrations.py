"""Turning what an earlier release stored into today's model. Nothing outside `record/` knows of those.

- Format 1 stored no declarations, which `format1.py` derives from the names.
- Format 2 listed `-k` among the families, and did not say whether a run was the whole suite. An id
  could hold an absolute path, or go by position in place of one.
- Neither held fp8 or the triad to a peak, and both had only a note on why no GPU was measured. They took
  NCCL's lack of shared memory for a failure.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from msgspec import structs

from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.probe import NO_FABRIC_MANAGER
from warpmeter.record import format1
from warpmeter.record.model import SUSTAIN, Result, Run

if TYPE_CHECKING:
    from warpmeter.record.snapshot import Benchmark, Snapshot

_KEYWORD_PREFIX = "-k "
_PATH_OR_POSITION = re.compile(r"""[=\s('"-](/\w|[A-Za-z]:[/\\])|/case=(.*-)?[A-Za-z_]\w*\d+(-|$)""")
_NO_GPU_PREFIX = "No GPU was measured: "
_NOT_READY = re.compile(r"(SYSTEM_NOT_READY|error 802); .*")
_LATER_CHECKS = {"DRAM triad": "dram", "tensor fp8": "tensor"}  # by label
_WHOLE_SUITE = {  # by format
    1: format1.FAMILIES,
    2: format1.FAMILIES | {"hierarchy", "instructions", "interconnect", "sync"},
}


def migrate_result(result: Result, stored_format: int, gpu: Gpu | None = None) -> Result:
    """A result with today's id and declarations."""
    if stored_format not in _WHOLE_SUITE:
        return result
    if stored_format == 1:
        result = format1.migrate(result, gpu)
    if result.device != "cpu" and result.label in _LATER_CHECKS and result.name != "tuned":
        return replace(result, check=_LATER_CHECKS[result.label])
    if result.bound.name == "collective" and "NCCL_ERROR_SYSTEM_ERROR" in result.reason:
        return replace(result, status="skipped", reason=f"{result.reason}; in a container, raise --shm-size")
    return result


def _why_no_gpu(run: Run) -> str:
    for note in run.notes:
        if note.startswith(_NO_GPU_PREFIX):
            reason = note.removeprefix(_NO_GPU_PREFIX).removesuffix(".")
            return _NOT_READY.sub(rf"\1; {NO_FABRIC_MANAGER}", reason)
    return ""


def migrate_run(run: Run) -> Run:
    """A run as today's format would have stored it. Its `format` still says where it came from."""
    if run.format not in _WHOLE_SUITE:
        return run
    keywords = [family for family in run.families if family.startswith(_KEYWORD_PREFIX)]
    return replace(
        run,
        families=tuple(family for family in run.families if family not in keywords),
        keyword="".join(keywords).removeprefix(_KEYWORD_PREFIX),
        whole_suite=_WHOLE_SUITE[run.format].issubset(run.families),
        no_gpu=_why_no_gpu(run),
        results=tuple(migrate_result(result, run.format, run.gpu(result.device)) for result in run.results),
    )


def _is_still_measured(benchmark: "Benchmark") -> bool:
    """Whether a benchmark of format 1 keeps its id and device. Users' may not, nor the sustained load."""
    return bool(benchmark.sweep) and not benchmark.sweep.startswith(f"{SUSTAIN}/")


@cache
def _with_requirements(benchmarks: tuple["Benchmark", ...], is_recent: bool) -> tuple["Benchmark", ...]:
    return tuple(structs.replace(b, required=is_recent and _is_still_measured(b)) for b in benchmarks)


def _may_have_another_id(benchmark: "Benchmark") -> bool:
    """Whether it is a user's benchmark of format 2 that is now named by a relative path.

    The record does not say where the repository was, so today's id cannot be worked out.
    """
    return not benchmark.sweep and bool(_PATH_OR_POSITION.search(benchmark.id))


@cache
def _without_old_ids(benchmarks: tuple["Benchmark", ...]) -> tuple["Benchmark", ...]:
    return tuple(structs.replace(b, required=False) if _may_have_another_id(b) else b for b in benchmarks)


def migrate_history(runs: Sequence["Snapshot"]) -> list["Snapshot"]:
    """Let old runs require only what a run of today can have, and what their own gate required.

    The gate of format 1 forgot a benchmark that many runs in a row lacked, so its removal was never accepted.
    """
    later_runs = Counter[object]()
    migrated = []
    for run in reversed(runs):
        if run.format == 1:
            is_recent = later_runs[run.selection, run.hardware] <= format1.RUNS_UNTIL_FORGOTTEN
            later_runs[run.selection, run.hardware] += 1
            run = replace(run, benchmarks=_with_requirements(run.benchmarks, is_recent))
        elif run.format == 2:
            run = replace(run, benchmarks=_without_old_ids(run.benchmarks))
        migrated.append(run)
    return migrated[::-1]
