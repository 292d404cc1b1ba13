"""Writing a run as pytest-benchmark's JSON, and reading it back."""

import json
import math
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from warpmeter.atomic import write_atomically
from warpmeter.errors import InputError, refuse_special_file, validated
from warpmeter.record import migrations
from warpmeter.record.model import FORMAT, Evidence, Json, Param, Result, Run

RUN_FILE = "run.json"
JOURNAL_FILE = "journal.jsonl"
MAX_RUN_BYTES = 256 << 20
_ENDED = "ended"  # the event of each line of a journal
_MACHINE = ("cpu", "gpus", "system", "versions")


@dataclass
class _Stats:
    data: tuple[float, ...]


@dataclass
class _Benchmark:
    params: dict[str, Param]
    stats: _Stats
    extra_info: Json


@dataclass
class _Document:
    machine_info: Json
    datetime: str
    warpmeter: Json


@dataclass
class _Contents:
    format: int
    unmeasured: list[Any]


def as_json(record: Any) -> Json:
    """A dataclass without the fields that are None."""
    return asdict(record, dict_factory=lambda pairs: {key: v for key, v in pairs if v is not None})


def extra_info(result: Result) -> Json:
    """Our fields of a measurement, beside pytest-benchmark's own, and the user's that have other names."""
    given = result.evidence.get("extra_info", {})
    theirs: Json = {name: value for name, value in given.items() if name not in Result.__dataclass_fields__}
    ours = {name: value for name, value in as_json(result).items() if name not in ("params", "samples_s")}
    return theirs | ours | dict(zip(("low", "value", "high"), result.estimate, strict=True))


def _benchmark(result: Result) -> Json:
    """A result as an entry of pytest-benchmark's JSON."""
    from pytest_benchmark.stats import Stats

    stats = Stats()
    for sample in result.samples_s:
        stats.update(sample if math.isfinite(sample) else 0.0)  # its statistics raise on NaN and infinity
    return {
        "group": result.group or f"{result.family}/{result.name}",
        "name": result.id,
        "fullname": result.id,
        "params": result.params,
        "param": "-".join(map(str, result.params.values())),
        "extra_info": extra_info(result),
        "options": {"timer": result.timer},
        "stats": stats.as_dict() | {"data": result.samples_s, "iterations": 1},
    }


def write_run(run: Run, path: Path) -> None:
    from pytest_benchmark import __version__

    ours = as_json(replace(run, format=FORMAT, results=tuple(r for r in run.results if r.status != "ok")))
    ours["unmeasured"] = ours.pop("results")
    document = {
        "machine_info": {name: ours.pop(name) for name in _MACHINE},
        "commit_info": ours.pop("commit"),
        "datetime": ours.pop("started"),
        "version": __version__,
        "warpmeter": ours,
        "benchmarks": [_benchmark(r) for r in run.results if r.status == "ok"],
    }
    write_atomically(path, json.dumps(document, separators=(",", ":")).encode() + b"\n")


def append_journal(path: Path, result: Result) -> None:
    """Keep a result at once, in case the run is killed."""
    with path.open("a", encoding="utf-8") as journal:
        journal.write(json.dumps([_ENDED, as_json(result)]) + "\n")


def _read_journal(path: Path) -> list[Result]:
    """Read the last result of each benchmark that ended. A last line that was cut short is left out."""
    results = {}
    for number, line in enumerate(path.read_bytes().split(b"\n")[:-1], 1):
        try:
            event, result = validated(json.loads(line), tuple[str, Result], f"{path}, line {number}")
        except ValueError:
            raise InputError(f"{path}: line {number} is not JSON") from None
        if event == _ENDED:
            results[result.id] = result
    return list(results.values())


def run_file(path: Path) -> Path:
    """The record that a RUN argument stands for: a folder's `run.json`, or the file itself."""
    return path / RUN_FILE if path.is_dir() else path


def read_document(path: Path, wanted: str = f"a run folder or its {RUN_FILE}") -> Json:
    """The JSON of a run folder, a `run.json` or another tool's results. A refusal says what is `wanted`."""
    file = run_file(path)
    refuse_special_file(file)
    content = b""
    try:
        if file.stat().st_size > MAX_RUN_BYTES:
            raise InputError(f"{file}: larger than the limit of {MAX_RUN_BYTES >> 20} MiB for a run")
        content = file.read_bytes()
        document = json.loads(content)
        if isinstance(document, dict) and isinstance(document.get("benchmarks"), list):
            return document
        cause = "not a known format, since it lists no benchmarks"
    except OSError as error:
        cause = str(error.strerror)
    except UnicodeDecodeError:
        cause = "not a known format, or not saved as UTF-8"
    except (ValueError, RecursionError) as error:
        cause = f"truncated, or not a known format, since it is not JSON ({error})"
        if content.startswith(b"version https://git-lfs"):
            cause = "a Git LFS pointer, which `git lfs pull` replaces by the file"
    raise InputError(f"{file}: {cause}; give {wanted}")


def _result(entry: Any, damaged: str, *, measured: bool) -> Result:
    """Check an entry of `benchmarks`, or of `unmeasured`. A refusal begins with `damaged`."""
    name = entry.get("fullname", entry.get("name")) if isinstance(entry, dict) else None
    where = f"{damaged}, in the benchmark {str(name)[:200]!r}"
    if measured:
        stored = validated(entry, _Benchmark, where)
        entry = stored.extra_info | {"params": stored.params, "samples_s": stored.stats.data}
    result = validated(entry, Result, where)
    validated(result.evidence, Evidence, f"{where}, in `evidence`")
    if result.status == "ok" and not result.unit:
        raise InputError(f"{where}: it has no `unit`")
    return result


def as_utc(text: str, where: str = "") -> datetime:
    """Parse a run's time. pytest-benchmark before version 5 wrote UTC without saying so."""
    try:
        time = datetime.fromisoformat(text)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InputError(f"{where}: its `datetime`, {text[:40]!r}, is no date in ISO 8601") from None


def parse_run(document: Json, path: Path, *, with_journal: bool = True) -> Run:
    """The run in a document that `read_document` got from `path`, migrated to the present format."""
    file = run_file(path)
    if "warpmeter" not in document:
        raise InputError(f"{file}: not a warpmeter run; only `check` and `accept` read other tools' results")
    damaged = f"{file}: a damaged run"
    top = validated(document, _Document, damaged)
    version = top.warpmeter.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise InputError(f"{file}: format {version} is newer than this warpmeter's {FORMAT}; upgrade it")
    unmeasured = validated(top.warpmeter, _Contents, f"{damaged}, in `warpmeter`").unmeasured
    more = {"started": document["datetime"], "commit": document.get("commit_info") or {}}
    as_utc(top.datetime, damaged)
    run = validated(top.warpmeter | top.machine_info | more, Run, damaged)
    results = [_result(entry, damaged, measured=True) for entry in document["benchmarks"]]
    results += [_result(entry, damaged, measured=False) for entry in unmeasured]
    journal = file.with_name(JOURNAL_FILE)
    if with_journal and not run.complete and not results and journal.is_file():
        results = _read_journal(journal)
    undescribed = {result.device for result in results} - {"cpu", *(gpu.device for gpu in run.gpus)}
    if undescribed:
        raise InputError(f"{damaged}: {min(undescribed)!r} has results but no description in `machine_info`")
    return migrations.migrate_run(replace(run, results=tuple(results)))


def read_run(path: Path) -> Run:
    """A run folder or its `run.json`. A run that was killed gives what its journal holds."""
    return parse_run(read_document(path), path)
