"""The history gate's jobs: checking recorded runs, accepting one, and gating a run that has just ended."""

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from warpmeter.errors import InputError
from warpmeter.privacy import scrub
from warpmeter.record import Run, read_run, write_run
from warpmeter.record.entries import read_snapshot
from warpmeter.record.files import RUN_FILE, run_file
from warpmeter.record.gate_section import COMMENT_FILE, VERDICTS_FILE
from warpmeter.record.history import (
    History,
    add_acceptance,
    add_run,
    known_label,
    labels_in,
    read_history,
    require_writable,
)
from warpmeter.record.snapshot import Snapshot, snapshot_of
from warpmeter.reports.compare.bisect_command import commands_for
from warpmeter.reports.compare.history.judge import HistoryOutcome, judge_runs, judge_with_repeats
from warpmeter.reports.compare.history.missing import expected
from warpmeter.reports.compare.history.past import covers
from warpmeter.reports.compare.settings import read_settings
from warpmeter.reports.format import counted, listed, printable
from warpmeter.reports.views import comment


def _read_run(path: Path, hardware: str) -> Snapshot:
    run = read_snapshot(path, hardware)
    if hardware and not run.is_foreign:
        print(f"warpmeter: {path} names its own hardware, so --hardware does not apply", file=sys.stderr)
    return run


def _require_folder(history: Path) -> None:
    if not history.is_dir():
        raise InputError(f"{history}: no such folder; give --history the earlier runs, or an empty folder")


def _label_notes(history: Path, hardware: str) -> Iterator[str]:
    """Say so if another project's file has no label, or one that the history lacks."""
    if not hardware:
        yield (
            "Files of pytest-benchmark and Google Benchmark do not name a GPU. If the benchmarks used one, "
            "give --hardware LABEL."
        )
    labels = labels_in(history)
    if labels and hardware not in labels:
        lacking = f"no entry for --hardware {hardware!r}. It has " if hardware else ""
        yield f"The history has {lacking}entries for {listed(map(repr, labels))}."


def _with_commands(outcome: HistoryOutcome) -> HistoryOutcome:
    """Add the commands that find the commits of the regressions that fail the gate."""
    failing = [outcome.regressions.get(finding.id, []) for finding in outcome.findings if finding.fails]
    return replace(outcome, bisect_commands=commands_for(failing))


def _write_verdict(outcome: HistoryOutcome, out: Path) -> None:
    (out / VERDICTS_FILE).write_text(f"{outcome.as_json()}\n", encoding="utf-8")
    (out / COMMENT_FILE).write_text(comment.markdown(outcome), encoding="utf-8")


def _refuse_wrong_out(out: Path, paths: Sequence[Path], history: Path) -> None:
    """Refuse a folder for the verdict that is another run's, or in which it would count as an entry."""
    if (out / RUN_FILE).exists():
        if (out / RUN_FILE).resolve() not in [run_file(path).resolve() for path in paths]:
            raise InputError(f"{out}: holds a run that is not being judged; choose another folder with --out")
    elif out.resolve().is_relative_to(history.resolve()):
        raise InputError(f"{out} is inside the history, which is only read; choose another folder with --out")


def _publish_check(outcome: HistoryOutcome, out: Path) -> None:
    """Write the verdict and its page. In a run's own folder, that is the run's report."""
    from warpmeter.reports.analysis import analyse  # these are slow to import
    from warpmeter.reports.links import find_links
    from warpmeter.reports.publish import publish, publish_gate
    from warpmeter.reports.views.history.gate_section import section_data

    section = section_data(outcome, find_links([Path()]))
    if (out / RUN_FILE).exists():
        publish(analyse(read_run(out)), out, section)
    else:
        publish_gate(outcome, section, out)
    _write_verdict(outcome, out)


def check_runs(
    paths: Sequence[Path], history: Path, hardware: str, out: Path | None = None
) -> HistoryOutcome:
    """Judge recorded runs against a history, which stays as it is. Any `out` gets the verdict."""
    settings = read_settings(Path.cwd())
    hardware = known_label(history, hardware) or hardware
    runs = [_read_run(path, hardware) for path in paths]
    _require_folder(history)
    earlier, runs = read_history(history, hardware).beside(runs)
    if out:
        _refuse_wrong_out(out, paths, history)
        earlier = earlier.fit_to_post(history)
    outcome = _with_commands(judge_runs(runs, earlier.without(runs), settings))
    if any(run.is_foreign for run in runs):
        outcome = replace(outcome, notes=[*outcome.notes, *_label_notes(history, hardware)])
    if out:
        _publish_check(outcome, out)
    return outcome


def accept_run(path: Path, history: Path, hardware: str, only: Sequence[str]) -> tuple[int, Path]:
    """Make a run the baseline of the benchmarks that match `only`, or of all.

    Give the number of those benchmarks, and the history's new entry.
    """
    hardware = known_label(history, hardware) or hardware
    run = _read_run(path, hardware)
    is_new = not history.is_dir()
    earlier = History([]) if is_new else read_history(history, hardware)
    earlier, (run,) = earlier.beside([run])
    for benchmark in run.benchmarks:
        if benchmark.failed and covers(only, benchmark):
            name = printable(benchmark.id)
            raise InputError(f"{path}: {name} failed; accept a run in which no benchmark failed")
    measured = [benchmark for benchmark in run.benchmarks if not benchmark.problem]
    if not measured:
        raise InputError(f"{path}: the run is empty; accept a whole run")
    if not run.complete:
        raise InputError(f"{path}: the run is cut short; accept a whole run")
    known = [*measured, *expected(run, earlier.runs)]
    for pattern in only:
        if not any(covers([pattern], benchmark) for benchmark in known):
            remedy = f"give the start of an id, as in {known[0].id!r}"
            raise InputError(f"--only {pattern!r} matches no benchmark; {remedy}")
    newest = max(run.time, earlier.newest or run.time)
    notes = list(_label_notes(history, hardware)) if run.is_foreign and hardware else []
    if is_new:
        notes.append(f"{history} did not exist, so this starts a new history.")
    entry = add_acceptance(history, run_file(path), newest, hardware, only)
    for note in notes:
        print(printable(note))
    return len({benchmark.id for benchmark in known if covers(only, benchmark)}), entry


def prepare_history(history: Path, record: bool = True) -> None:
    """Refuse now what would otherwise be refused only after measuring."""
    read_settings(Path.cwd())
    if record:
        require_writable(history)
    else:
        _require_folder(history)
    read_history(history)


def gate_run(
    run: Run, out: Path, history: Path, remeasure: Callable[[Collection[str]], Run], record: bool = True
) -> HistoryOutcome:
    """Judge the run in `out` and confirm its suspects. With `record`, add it to the history first."""
    snapshot = snapshot_of(run)
    earlier = read_history(history).without([snapshot]).fit_to_post(history)
    is_entry_already = out.resolve().is_relative_to(history.resolve())
    if record and not is_entry_already:
        try:
            add_run(history, out / RUN_FILE, snapshot.time)
        except InputError as error:
            note = f"The run was NOT added to the history: {scrub(str(error))}."
            earlier = replace(earlier, notes=[*earlier.notes, note])
    numbers = count(1)

    def measure_again(suspects: Collection[str]) -> Snapshot:
        print(f"Measuring {counted(len(suspects), 'suspect')} again.", flush=True)
        repeat = remeasure(suspects)
        write_run(repeat, out / f"again-{next(numbers)}.json")
        return snapshot_of(repeat)

    outcome = _with_commands(judge_with_repeats(snapshot, earlier, read_settings(Path.cwd()), measure_again))
    _write_verdict(outcome, out)
    return outcome
