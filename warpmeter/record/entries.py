"""Reading one entry of a history, quickly: only the fields that a snapshot needs are decoded.

The general reader is twenty times slower. It takes every file that is not a plain, sound run of ours, and it
names what is wrong with one.
"""

from dataclasses import replace
from functools import cache, lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct

from warpmeter.errors import InputError, validated
from warpmeter.record import foreign, migrations
from warpmeter.record.files import MAX_RUN_BYTES, parse_run, read_document, run_file
from warpmeter.record.model import Json, Param, Result
from warpmeter.record.snapshot import (
    CYCLES,
    TIME,
    Benchmark,
    Snapshot,
    benchmark_of,
    hardware_of,
    measurements_of,
    small_hash,
    snapshot_of,
)

ONLY_KEY = "accepted_only"
KNOWN_FORMATS = "a warpmeter run, pytest-benchmark's JSON or Google Benchmark's JSON"


def read_snapshot(path: Path, label: str = "") -> Snapshot:
    """Read and check all of a run folder or a file. `label` names the hardware of another project's."""
    document = read_document(path, KNOWN_FORMATS)
    where = f"{run_file(path)}: a damaged run"
    if "warpmeter" in document:
        run = snapshot_of(parse_run(document, path))
    elif foreign.is_google_benchmark(document):
        run = foreign.of_google_benchmark(document, label, where)
    elif foreign.is_pytest_benchmark(document):
        run = foreign.of_pytest_benchmark(document, label, where)
    else:
        raise InputError(f"{run_file(path)}: not a known format; give {KNOWN_FORMATS}")
    return replace(run, accepted_only=validated(document.get(ONLY_KEY, ()), tuple[str, ...], where))


class _Sensors(Struct, frozen=True, gc=False):
    memory_clock_mhz: float | None = None


class _Evidence(Struct, gc=False):
    code_hash: str = ""
    shape: Raw = Raw(b"{}")
    work_per_call: float = 0
    sensors: _Sensors = _Sensors()


class _ExtraInfo(Struct, gc=False):
    """The fields of a `Result` that a snapshot uses, with the same defaults."""

    family: str
    name: str
    device: str
    frontend: str
    unit: Literal["GFLOP/s", "GOP/s", "GB/s", "ns", "cycles"]
    status: Literal["ok"] = "ok"
    version: int = 1
    method: int = 1
    timer: str = ""
    origin: str = ""
    group: str = ""
    own: bool = False
    headline: bool = False
    experimental: str = ""
    compute_bound: bool = False
    clocks_mhz: tuple[float, ...] = ()
    flags: tuple[str, ...] = ()
    evidence: _Evidence = msgspec.field(default_factory=_Evidence)


class _Samples(Struct, gc=False):
    data: Annotated[tuple[float, ...], Meta(min_length=1)]


class _Row(Struct, gc=False):
    params: Raw
    extra_info: _ExtraInfo
    stats: _Samples


class _File(Struct):
    machine_info: Json
    datetime: str
    warpmeter: Json
    benchmarks: list[_Row]
    commit_info: Json | None = None
    accepted_only: tuple[str, ...] = ()


_DECLARED = [name for name in _ExtraInfo.__struct_fields__ if name not in ("clocks_mhz", "flags", "evidence")]
_declaration_of = attrgetter(*_DECLARED, "evidence.work_per_call")
_Declaration = tuple[Any, ...]  # the values of those fields
_Hardware = tuple[tuple[tuple[str, bool], str], ...]  # the items of `hardware_of`


@cache
def _benchmark(
    declaration: _Declaration, params: bytes, hardware: _Hardware, stored_format: int
) -> Benchmark:
    """Make a benchmark once, however many runs have it."""
    *values, work_per_call = declaration
    result = Result(
        **dict(zip(_DECLARED, values, strict=True)),
        params=msgspec.json.decode(params, type=dict[str, Param]),
        evidence={"work_per_call": work_per_call},
    )
    result = migrations.migrate_result(result, stored_format)
    return benchmark_of(result, dict(hardware)[result.device, result.timer == "host"])


@lru_cache(maxsize=16)
def _benchmarks(
    declarations: tuple[_Declaration, ...], params: tuple[bytes, ...], hardware: _Hardware, stored_format: int
) -> tuple[Benchmark, ...]:
    """Make a run's benchmarks. Most runs of a history have the very same ones."""
    rows = zip(declarations, params, strict=True)
    return tuple(_benchmark(declaration, own, hardware, stored_format) for declaration, own in rows)


@cache
def _launch_hash(shape: bytes) -> float:
    return small_hash(msgspec.json.decode(shape, type=Json))


_code_hash = cache(small_hash)


def _read_quickly(file: Path) -> Snapshot | None:
    """Read a plain, sound run of ours. For any other file, give None or raise."""
    if not file.is_file() or file.stat().st_size > MAX_RUN_BYTES:
        return None
    stored = msgspec.json.decode(file.read_bytes(), type=_File)
    rows = stored.benchmarks
    if not rows:  # its results may be in a journal
        return None
    run = parse_run(msgspec.structs.asdict(stored) | {"benchmarks": []}, file, with_journal=False)
    infos = [row.extra_info for row in rows]
    benchmarks = _benchmarks(
        tuple(map(_declaration_of, infos)),
        tuple([bytes(row.params) for row in rows]),
        tuple(hardware_of(run).items()),
        run.format,
    )
    measurements = measurements_of(
        benchmarks,
        samples_s=[row.stats.data for row in rows],
        clocks_mhz=[info.clocks_mhz for info in infos],
        flags=[info.flags for info in infos],
        memory_clocks_mhz=[info.evidence.sensors.memory_clock_mhz for info in infos],
        code_hashes=[_code_hash(info.evidence.code_hash) for info in infos],
        launch_hashes=[_launch_hash(bytes(info.evidence.shape)) for info in infos],
    )
    if np.isnan(measurements[:, [TIME, CYCLES]]).all(axis=1).any():
        return None
    unmeasured = snapshot_of(run)
    return replace(
        unmeasured,
        benchmarks=benchmarks + unmeasured.benchmarks,
        measurements=np.concatenate([measurements, unmeasured.measurements]),
        accepted_only=stored.accepted_only,
    )


def read_entry(file: Path, label: str) -> Snapshot:
    """Read a file of a history. It keeps none of its samples."""
    try:
        run = _read_quickly(file)
    except (OSError, ValueError, KeyError, RecursionError):
        run = None
    return replace(run or read_snapshot(file, label), results=())
