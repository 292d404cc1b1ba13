"""Saying since when a benchmark has been slow, for people and in `gate.json`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from warpmeter.record import Json
from warpmeter.record.snapshot import Snapshot
from warpmeter.reports.compare.history.cause import other_changes
from warpmeter.reports.compare.history.timeline import Step
from warpmeter.reports.format import commit_text, counted, listed

MOST_SENTENCES = 3
TO_THE_PAGE = "`warpmeter report HISTORY` shows when each one began."


def date_of(run: Snapshot) -> str:
    """A run's day in UTC. It is empty for a file that has no time."""
    return run.time.date().isoformat() if run.is_dated else ""


def since_keys(steps: Sequence[Step]) -> Json:
    """The keys of `gate.json` for a regression that is made of these steps. With none, they are null."""
    if not steps:
        return {"since": None, "last_good": None, "first_bad": None}
    first_bad = steps[0].first_bad.run
    return {
        "since": first_bad.time.isoformat() if first_bad.is_dated else None,
        "last_good": steps[0].last_good.run.commit.id,
        "first_bad": first_bad.commit.id,
    }


def _commits(last_good: Snapshot, first_bad: Snapshot) -> str:
    good = last_good.commit
    bad = first_bad.commit
    if not good.id or not bad.id:
        return ""
    if good.id == bad.id and not good.dirty and not bad.dirty:
        return (
            f"the commit was {commit_text(bad.id)} before and after, so the cause is outside the repository"
        )
    good_text = commit_text(good.id, good.dirty)
    return f"the last good commit is {good_text}, and the first bad one is {commit_text(bad.id, bad.dirty)}"


def _further_step(steps: Sequence[Step]) -> str:
    """Name the largest of the later steps of a regression, if that made it worse."""
    step = max(steps[1:], key=lambda step: step.log_ratio, default=None)
    if not step or step.log_ratio <= 0 or not step.first_bad.run.is_dated:
        return ""
    sentence = f"On {date_of(step.first_bad.run)} it became a further {step.change}"
    changes = other_changes(step)
    return f"{sentence}, with {listed(changes)}." if changes else f"{sentence}."


def _sentence(regressions: Sequence[Sequence[Step]]) -> str:
    """Say when some regressions began, whose first steps lie between the same two runs."""
    step = regressions[0][0]
    commits = _commits(step.last_good.run, step.first_bad.run)
    if not commits and not step.first_bad.run.is_dated:
        return ""
    subject = regressions[0][-1].first_bad.benchmark.id
    if len(regressions) > 1:
        subject += f" and {counted(len(regressions) - 1, 'other benchmark')}"
    sentence = f"{subject} {'have' if len(regressions) > 1 else 'has'} been slower"
    if step.first_bad.run.is_dated:
        sentence += f" since {date_of(step.first_bad.run)}"
    if step.is_gradual:
        sentence += ", after a gradual drift"
    sentence += f": {commits}." if commits else "."
    changes = [other_changes(steps[0]) for steps in regressions]
    shared = [change for change in changes[0] if all(change in own for own in changes)]
    if shared:
        sentence += f" That step came with {listed(shared)}."
    if len(regressions) == 1:
        return f"{sentence} {_further_step(regressions[0])}".strip()
    return sentence


def by_first_step(regressions: Sequence[Sequence[Step]]) -> list[list[Sequence[Step]]]:
    """Group the regressions that began between the same two runs. Those without steps are left out."""
    groups = defaultdict(list)
    for steps in regressions:
        if steps:
            groups[steps[0].last_good.run, steps[0].first_bad.run].append(steps)
    return list(groups.values())


def since_sentences(regressions: Sequence[Sequence[Step]], pointer: str = TO_THE_PAGE) -> Iterator[str]:
    """Say when the first of these regressions began. Each is given as its steps."""
    groups = by_first_step(regressions)
    yield from filter(None, map(_sentence, groups[:MOST_SENTENCES]))
    if len(groups) > MOST_SENTENCES:
        others = counted(sum(map(len, groups[MOST_SENTENCES:])), "more regression")
        yield f"{others} began in other runs. {pointer}"
