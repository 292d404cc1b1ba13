"""What a reader must know before trusting a run: what is missing from it, and what is flagged."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from warpmeter.record import Result, Run
from warpmeter.record.model import (
    ABOVE_PEAK,
    FLAGS,
    HOST_BOUND,
    LONG_LAUNCH_S,
    POSITIONAL,
    UNRELIABLE,
    WARM_L2,
)
from warpmeter.reports.analysis.rows import Row, device_name
from warpmeter.reports.analysis.verdict.health import fault
from warpmeter.reports.analysis.verdict.speed import is_doubted
from warpmeter.reports.format import counted, listed, quantity
from warpmeter.reports.specs.peaks import GpuSpec


class Notice(NamedTuple):
    """One thing that a report says before its results, with the results that it is about."""

    kind: str
    text: str
    results: tuple[Result, ...] = ()


def first_line(reason: str, most: int = 200) -> str:
    """The first line of a reason, without its full stop, and cut to `most` characters."""
    line = reason.strip().partition("\n")[0].rstrip(".") or "no reason was recorded"
    return line if len(line) <= most else f"{line[: most - 3]}..."


def throttle_words(row: Row) -> str:
    """List the reasons that NVML gave for a lowered clock."""
    return listed(reason.replace("_", " ") for reason in sorted(row.result.throttle_reasons))


def _some_ids(results: Iterable[Result]) -> str:
    return listed((result.id for result in results), most=3)


def _lost_frontend_notices(run: Run) -> list[Notice]:
    """A notice for each front end that measured nothing on some GPU, with its most common reason."""
    by_device_and_frontend: dict[tuple[str, str], list[Result]] = {}
    for result in run.results:
        if result.device != "cpu":
            by_device_and_frontend.setdefault((result.device, result.frontend), []).append(result)
    by_frontend_and_reason: dict[tuple[str, str], list[Result]] = {}
    for (_, frontend), results in by_device_and_frontend.items():
        if all(result.status != "ok" for result in results):
            reason = Counter(first_line(result.reason) for result in results).most_common(1)[0][0]
            by_frontend_and_reason.setdefault((frontend, reason), []).extend(results)
    notices = []
    for (frontend, reason), results in by_frontend_and_reason.items():
        devices = listed(dict.fromkeys(device_name(run, result.device) for result in results))
        text = f"{frontend} was not measured on {devices.replace('GPU', 'the GPU')}: {reason}."
        notices.append(Notice("front end", text, tuple(results)))
    return notices


def _failure_notices(results: Sequence[Result]) -> Iterator[Notice]:
    failed = tuple(result for result in results if result.fails)
    if failed:
        opening = "Failed:" if len(failed) == 1 else f"{len(failed)} benchmarks failed. First,"
        yield Notice("failed", f"{opening} {failed[0].id}: {first_line(failed[0].reason)}.", failed)


def _experimental_notices(
    run: Run, measured: Sequence[Row], specs: Mapping[str, GpuSpec], convicting: Collection[str]
) -> Iterator[Notice]:
    """A notice for each experimental kernel that failed, or that fell short with no fault to explain it.

    The results with an id in `convicting` are in the verdict, and get none.
    """
    problems_by_kernel: dict[str, list[tuple[Result, str]]] = {}

    def add(result: Result, problem: str) -> None:
        if result.id not in convicting:
            problems_by_kernel.setdefault(result.experimental, []).append((result, problem))

    for result in run.results:
        if result.experimental and result.status == "failed":
            add(result, f"failed: {first_line(result.reason)}")
    for row in measured:
        spec = specs.get(row.result.device)
        if spec and not row.invalid and is_doubted(spec, row) and not fault(spec.gpu, row.result):
            add(row.result, f"fell short, at {row}")
    for kernel, problems in problems_by_kernel.items():
        first_result, first_problem = problems[0]
        text = (
            f"{first_result.id} {first_problem}. Our kernel for {kernel} is experimental, so that may be our "
            "bug, and the verdict ignores this result."
        )
        yield Notice("experimental", text, tuple(result for result, _ in problems))


def _skip_notices(results: Sequence[Result]) -> Iterator[Notice]:
    """A notice of the user's own benchmarks that were skipped."""
    skipped = tuple(result for result in results if result.own and result.status == "skipped")
    if skipped:
        names = listed((f"{result.key} ({first_line(result.reason)})" for result in skipped), most=3)
        yield Notice("skipped", f"Skipped: {names}.", skipped)


def _flag_notices(run: Run) -> Iterator[Notice]:
    """A notice for each flag that asks the user to change a benchmark."""

    def flagged(flag: str) -> tuple[Result, ...]:
        return tuple(result for result in run.results if flag in result.flags)

    if positional := flagged(POSITIONAL):
        names = _some_ids(positional)
        text = (
            f"Give `parametrize` ids= for {names}. Without them, an id is a position in the list of "
            "parameters, and changes when that list does."
        )
        yield Notice(POSITIONAL, text, positional)
    if above_peak := flagged(ABOVE_PEAK):
        yield Notice(
            ABOVE_PEAK, f"Implausible result in {_some_ids(above_peak)}: {FLAGS[ABOVE_PEAK]}.", above_peak
        )
    if warm := flagged(WARM_L2):
        yield Notice(WARM_L2, f"Above the DRAM peak, {_some_ids(warm)}: {FLAGS[WARM_L2]}.", warm)
    slow = tuple(
        result for result in flagged(HOST_BOUND) if result.evidence.get("launch_s", 0) > LONG_LAUNCH_S
    )
    if slow:
        launches = [f"{result.id} ({quantity(result.evidence['launch_s'] * 1e9, 'ns')})" for result in slow]
        names = listed(launches, most=3)
        text = (
            f"In {names}, the host takes longer to launch the work than the GPU takes to run it. To gate the "
            'launch time too, add a device="cpu" case.'
        )
        yield Notice(HOST_BOUND, text, slow)


def notices_of(
    run: Run, measured: Sequence[Row], specs: Mapping[str, GpuSpec], convicting: Collection[str]
) -> Iterator[Notice]:
    """All of a run's notices. A result that was lost with its whole front end is not named again."""
    if not run.complete:
        text = f"A partial run: it ended early, after {counted(len(measured), 'measurement')}."
        yield Notice("partial", text)
    for note in run.notes:
        yield Notice("note", note)

    lost_ids: set[str] = set()
    for notice in _lost_frontend_notices(run):
        lost_ids.update(result.id for result in notice.results)
        reason = first_line(notice.results[0].reason)
        if not any(reason in note for note in run.notes):
            yield notice
    others = [result for result in run.results if result.id not in lost_ids]

    yield from _failure_notices(others)
    yield from _experimental_notices(run, measured, specs, convicting)
    yield from _skip_notices(others)
    yield from _flag_notices(run)
    if invalid := tuple(row.result for row in measured if row.invalid):
        text = f"Flagged as invalid, and kept out of the answers: {_some_ids(invalid)}."
        yield Notice("invalid", text, invalid)
    valid_headlines = [row for row in measured if row.result.headline and not row.invalid]
    if unreliable := tuple(row.result for row in valid_headlines if row.doubt == UNRELIABLE):
        names = _some_ids(unreliable)
        text = (
            f"The samples of {names} vary too much to compare with a peak or another result. Measure again "
            "when the machine is idle."
        )
        yield Notice(UNRELIABLE, text, unreliable)
