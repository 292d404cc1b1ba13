"""The folders of `warpmeter report`: what the runs in them are called, and where the report goes."""

import secrets
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from warpmeter.errors import InputError
from warpmeter.privacy import scrub
from warpmeter.record import Run, read_run
from warpmeter.record.files import RUN_FILE, run_file
from warpmeter.reports.format import printable

_RunOrReason = TypeVar("_RunOrReason", bound=Run | str)


def run_or_reason(path: Path) -> Run | str:
    """Read a run, or say why it cannot be read. The reason goes to the vendor, so it names no path."""
    try:
        return read_run(path)
    except InputError as error:
        without_path = str(error).removeprefix(f"{run_file(path)}: ")
        without_advice = without_path.partition("; give ")[0]
        return f"There is no readable run: {scrub(without_advice)}."


def _name_of_path(path: Path) -> str:
    """The name of a run's folder, or the one that its file was given."""
    file = run_file(path).resolve()
    if file.name == RUN_FILE:
        return file.parent.name
    return file.stem if file.is_file() else file.name


def by_name(paths: Sequence[Path], runs: Sequence[_RunOrReason]) -> dict[str, _RunOrReason]:
    """Give each run a name of its own: its label, its folder, or both where labels repeat."""
    labels = [run.label.strip() if isinstance(run, Run) else "" for run in runs]
    label_counts = Counter(labels)
    named: dict[str, _RunOrReason] = {}
    for path, label, run in zip(paths, labels, runs, strict=True):
        if not label:
            name = _name_of_path(path)
        elif label_counts[label] > 1:
            name = f"{label} ({_name_of_path(path)})"
        else:
            name = label
        name = printable(name)
        while name in named:
            name += f" #{len(named) + 1}"
        named[name] = run
    return named


def _new_folder(kind: str) -> Path:
    return Path("results", f"{kind}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(2)}")


def _is_inside(out: Path, folders: Sequence[Path]) -> bool:
    return any(out.resolve().is_relative_to(folder.resolve()) for folder in folders)


def _refuse_folder_of_a_run(out: Path) -> None:
    if (out / RUN_FILE).exists():
        raise InputError(
            f"{out}: holds a run, whose report this would replace; choose another folder with --out"
        )


def for_one_run(path: Path, out: Path | None) -> Path:
    """Choose where one run's report goes: by default in its own folder, and never in another run's."""
    file = run_file(path)
    if out is None:
        out = file.parent if file.name == RUN_FILE else file.with_name(f"{file.stem}-report")
    is_own_folder = (out / RUN_FILE).exists() and file.samefile(out / RUN_FILE)
    if not is_own_folder:
        _refuse_folder_of_a_run(out)
    return out


def for_comparison(out: Path | None) -> Path:
    """Choose where the report of several runs goes: by default in a new folder, and never in a run's."""
    if out is None:
        return _new_folder("comparison")
    _refuse_folder_of_a_run(out)
    return out


def for_acceptance(paths: Sequence[Path], out: Path | None) -> Path:
    """Choose where an order's verdict goes: by default in a new folder, and never in a node's."""
    if out is None:
        return _new_folder("fleet")
    _refuse_folder_of_a_run(out)
    if out.resolve() in [path.resolve() for path in paths]:
        raise InputError(f"{out} is among the runs, so it would count as a node; choose another --out")
    return out


def for_history(paths: Sequence[Path], out: Path | None) -> Path:
    """Choose where a history's page goes: by default in a new folder, and never in the history."""
    if out is None:
        out = _new_folder("history")
        holder = next((path.resolve() for path in paths if _is_inside(out, [path])), None)
        if holder and holder.name:  # as for `warpmeter report results`
            out = holder.with_name(f"{holder.name}-report")
    if _is_inside(out, paths):
        raise InputError(f"{out} is inside the history, which is only read; choose another folder with --out")
    _refuse_folder_of_a_run(out)
    return out
