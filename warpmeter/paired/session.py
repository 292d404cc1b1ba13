"""Sampling the two sides in turn, in fresh pairs of processes, until each ratio is clear."""

import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from warpmeter.errors import InputError
from warpmeter.hardware.cpu import describe_cpu
from warpmeter.paired.side import Side
from warpmeter.paired.strays import Strays
from warpmeter.paired.trees import Tree
from warpmeter.record import Result
from warpmeter.reports.compare.paired import PairedSamples, unsettled
from warpmeter.reports.compare.settings import Settings
from warpmeter.runner.job import Chosen, own_job

BUDGET_S, BUDGET_EACH_S = 80, 8  # in all, or for each benchmark if that is more
PAIRS_WHATEVER_THE_BUDGET = 8
SAMPLING_S = (0.12, 1.0)  # of one benchmark in one pair: the least, and the most
FEWEST_TURNS = 2
ALIKE = 4  # sides within this factor of each other get the same number of calls in a sample


def _match(base: Side, head: Side) -> list[PairedSamples]:
    """A benchmark whose id has changed, because a namesake came or went, is still known by its origin."""
    left, contests = base.planned | base.results, []
    ours = head.planned | head.results
    by_origin = {result.origin: key for key, result in base.planned.items() if key not in ours}
    for key, result in ours.items():
        contests.append(
            PairedSamples(left.pop(key, None) or left.pop(by_origin.get(result.origin, ""), None), result)
        )
    return [*contests, *(PairedSamples(result, None) for result in left.values())]


def _to_run(contest: PairedSamples) -> tuple[bool, bool]:
    """On the base, and on the head. What the head skips runs on the base, to see whether that does too."""
    base, head = contest.base, contest.head
    if not head or head.status == "failed":
        return False, False
    return bool(base and base.status == "ok" and base.version == head.version), head.status == "ok"


def _sample(
    contest: PairedSamples, sides: Sequence[Side], calls: Sequence[int], core: int, seconds: float
) -> None:
    if max(calls) <= ALIKE * min(calls):  # a sample's first call meets the other side's cache
        calls = [min(calls)] * 2
    turns, deadline = list[Sequence[tuple[float, float]]](), time.monotonic() + seconds
    while len(turns) < FEWEST_TURNS or time.monotonic() < deadline:
        times = {at: sides[at].sample(calls[at], core) for at in random.sample((0, 1), 2)}
        if not times[0] or not times[1]:
            return
        turns.append((times[0], times[1]))
    contest.add(turns)


@dataclass
class Session:
    trees: Sequence[Tree]  # the base's and the head's
    chosen: Sequence[Chosen]
    keyword: str
    strays: Mapping[str, Strays]  # by side
    variable: str  # which marks our processes for the reaper

    def _start(self, tree: Tree, checks: bool) -> Side:
        chosen = [Chosen(path, test) for given, test in self.chosen if (path := tree.moved(given)).exists()]
        job = replace(own_job(chosen, self.keyword), all_wanted=tree.name == "head")
        return Side(tree, job, self.strays[tree.name] if checks else None, self.variable)

    @contextmanager
    def _pair(self, checks: bool) -> Iterator[list[Side]]:
        with ExitStack() as stack:
            sides = {}
            for at in random.sample((0, 1), 2):
                sides[at] = self._start(self.trees[at], checks)
                stack.callback(sides[at].stop)
            for at in (1, 0):
                sides[at].collect()
            yield [sides[0], sides[1]]

    def _measure(
        self, sides: Sequence[Side], contests: Sequence[PairedSamples], sampling_s: float
    ) -> Iterator[PairedSamples]:
        """Each contest that this pair gets to. It ends early if a process does."""
        keys = [
            [
                result.key if result and runs else ""
                for result, runs in zip((c.base, c.head), _to_run(c), strict=True)
            ]
            for c in contests
        ]
        for at, side in enumerate(sides):
            side.begin([own[at] for own in keys])
        core = random.choice(describe_cpu().cores)
        for contest, own in zip(contests, keys, strict=True):
            running = [at for at in random.sample((0, 1), 2) if own[at]]
            if not all(sides[at].is_at(own[at]) for at in running):
                return
            calls = {at: sides[at].prepare() for at in running}
            ready = {at: count for at, count in calls.items() if count}
            if len(ready) == 2:
                _sample(contest, sides, [ready[0], ready[1]], core, sampling_s)
            else:
                for at, count in ready.items():
                    all(sides[at].sample(count, core) for _ in range(3))
            results: dict[int, Result] = {at: sides[at].finish() for at in running}
            contest.base, contest.head = results.get(0, contest.base), results.get(1, contest.head)
            yield contest

    def run(
        self, settings: Settings, budget_s: float | None, progress: Callable[[str], None]
    ) -> list[PairedSamples]:
        base, head = ([tree.moved(path).exists() for path, _ in self.chosen] for tree in self.trees)
        if not all(head):
            raise InputError(f"git ignores {self.chosen[head.index(False)].path}; add it to git")
        if not any(base):
            raise InputError("the base has none of these paths, so nothing can be compared yet")
        began, contests = time.monotonic(), list[PairedSamples]()
        unrun = wanted = contests
        while True:
            pair_began = time.monotonic()
            with self._pair(checks=not contests or bool(unrun)) as sides:
                if not contests:
                    if not (contests := _match(*sides)):
                        raise InputError("nothing to measure: no chosen test uses the `measure` fixture")
                    unrun = wanted = [contest for contest in contests if any(_to_run(contest))]
                # A pair's start is worth about as much time as its samples.
                share_s = (time.monotonic() - pair_began) / max(len(wanted), 1)
                sampling_s = min(max(share_s, SAMPLING_S[0]), SAMPLING_S[1])
                done = set(map(id, self._measure(sides, wanted, sampling_s)))
            if wanted and not done:
                raise InputError(f"{wanted[0].named.key} is not collected every time; give it a stable id")
            unrun = [contest for contest in unrun if id(contest) not in done]
            now = time.monotonic()
            left_s = (budget_s or max(BUDGET_S, BUDGET_EACH_S * len(contests))) - (now - began)
            open_ = {
                id(samples)
                for samples in unsettled(contests, settings)
                if left_s > now - pair_began or len(samples.log_ratios) < PAIRS_WHATEVER_THE_BUDGET
            }
            if not (wanted := [c for c in contests if id(c) in open_.union(map(id, unrun))]):
                return contests
            progress(f"{len(wanted)} of {len(contests)} still open")
