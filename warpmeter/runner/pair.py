"""One pair of workers of `compare`, which take their samples in turn."""

import math
import random
import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath

from warpmeter.hardware.cpu import describe_cpu
from warpmeter.measure.sampler import sample_in_turn, sample_until
from warpmeter.measure.stopping import Count
from warpmeter.record import Result
from warpmeter.reports.compare.paired.samples import CallTime, PairedSamples, Rerun
from warpmeter.runner.side import BenchmarkEnded, Side

MIN_ROUNDS = 2
SAMPLES_ALONE = 3  # of a benchmark that runs on one side only
ALIKE_RATIO = 1.25  # sides within this ratio of each other get the same number of calls in a sample
# To meet a rare slow call, each side makes this many calls, or as many as usually take this long.
RARE_CALLS = 1200
RARE_S = 0.15
MAX_RARE_S = 0.75  # of the host's time for both sides, which a slow setup would otherwise stretch


@dataclass(frozen=True)
class EnoughCalls:
    """Stop a pair's rounds once its time has gone, and a rare slow call has had its chance."""

    seconds: float
    calls: int  # in a sample of the slower side

    def is_done(self, samples: Sequence[Sequence[CallTime]], elapsed_s: float) -> bool:
        if len(samples) < MIN_ROUNDS or elapsed_s < self.seconds:
            return False
        calls = self.calls * len(samples)
        usual_s = max(min(map(max, side)) for side in zip(*samples, strict=True))
        return calls >= RARE_CALLS or calls * usual_s >= RARE_S or elapsed_s >= MAX_RARE_S


def calls_in_turn(benchmark: PairedSamples, base_calls: int, head_calls: int) -> tuple[int, int]:
    """Choose the calls in a sample of the base and of the head, from those that fill a turn of each.

    Sides that are alike get equal counts, since a sample's first call meets the other side's cache. Others
    get equal times, since a loaded host interrupts a long sample more often than a short one.
    """
    ratio = base_calls / head_calls
    if benchmark.pairs:
        ratio = math.exp(statistics.median(benchmark.whole.logs))
    fewest = min(base_calls, head_calls)
    if ratio > ALIKE_RATIO:
        return min(round(head_calls * ratio), 2 * base_calls), head_calls
    if ratio < 1 / ALIKE_RATIO:
        return base_calls, min(round(base_calls / ratio), 2 * head_calls)
    return fewest, fewest


@dataclass(frozen=True)
class Pair:
    """A worker of each side."""

    base: Side
    head: Side

    def match_benchmarks(self) -> list[PairedSamples]:
        """Give each benchmark of the head its counterpart on the base, and add those that the head lacks.

        One whose id has changed, because another of its name came or went, is still known by its origin.
        """
        on_head = self.head.collected | self.head.results
        unmatched = self.base.collected | self.base.results
        key_by_origin = {each.origin: key for key, each in self.base.collected.items() if key not in on_head}
        matched = []
        for key, result in on_head.items():
            base_key = key if key in unmatched else key_by_origin.get(result.origin, "")
            matched.append(PairedSamples(base=unmatched.pop(base_key, None), head=result))
        return [*matched, *(PairedSamples(base=result, head=None) for result in unmatched.values())]

    def files_on_base(self, benchmarks: Sequence[PairedSamples]) -> dict[PairedSamples, PurePosixPath]:
        """The file of each benchmark that the base has."""
        files = self.base.files
        return {each: files[each.base.key] for each in benchmarks if each.base and each.base.key in files}

    def find_on_head(self, rerun: Rerun) -> Result | None:
        """A rerun's benchmark in its restored file, or else the result that says why that did not import.

        The head's own copy of a file that has moved is there too, so the id alone does not find it.
        """
        assert rerun.base
        in_file = [
            self.head.collected[key] for key, file in self.head.files.items() if str(file) == rerun.file
        ]
        same_key = [each for each in in_file if each.key == rerun.base.key]
        same_origin = [each for each in in_file if each.origin == rerun.base.origin]
        not_loaded = [
            each for each in self.head.results.values() if f"/{rerun.file}".endswith(f"/{each.family}")
        ]
        return next(iter([*same_key, *same_origin, *not_loaded]), None)

    def keys_to_run(self, benchmark: PairedSamples) -> dict[Side, str]:
        """The sides on which a benchmark is to run, each with its key for it.

        What the head skips or lacks runs on the base, to see whether that skips it.
        """
        base = benchmark.base
        head = benchmark.head
        keys: dict[Side, str] = {}
        if head and head.status == "failed":
            return keys
        if base and base.status == "ok" and not benchmark.has_new_version:
            keys[self.base] = base.key
        if head and head.status == "ok":
            keys[self.head] = head.key
        return keys

    def _sample_both(
        self, benchmark: PairedSamples, calls: dict[Side, int], core: int, sampling_s: float
    ) -> None:
        base_calls, head_calls = calls_in_turn(benchmark, calls[self.base], calls[self.head])
        takers = [partial(self.base.sample, base_calls, core), partial(self.head.sample, head_calls, core)]
        benchmark.add(sample_in_turn(takers, EnoughCalls(sampling_s, min(base_calls, head_calls))))

    def _measure(self, benchmark: PairedSamples, sides: Sequence[Side], core: int, sampling_s: float) -> None:
        """Set a benchmark up on these sides, sample it, and keep each side's result."""
        calls = {}
        for side in sides:
            if count := side.prepare():
                calls[side] = count
        with suppress(BenchmarkEnded):
            if len(calls) == 2:
                self._sample_both(benchmark, calls, core, sampling_s)
            else:
                for side, count in calls.items():
                    sample_until(partial(side.sample, count, core), Count(SAMPLES_ALONE))
        for side in sides:
            if side is self.base:
                benchmark.base = side.finish()
            else:
                benchmark.head = side.finish()

    def measure(self, benchmarks: Sequence[PairedSamples], sampling_s: float) -> list[PairedSamples]:
        """Measure the benchmarks until a worker ends, and give those that this pair got to."""
        all_keys = [self.keys_to_run(benchmark) for benchmark in benchmarks]
        for side in (self.base, self.head):
            side.choose([keys[side] for keys in all_keys if side in keys])
        core = random.choice(describe_cpu().cores)
        done = []
        for benchmark, keys in zip(benchmarks, all_keys, strict=True):
            if not all(side.is_at(key) for side, key in keys.items()):
                break
            self._measure(benchmark, random.sample(list(keys), len(keys)), core, sampling_s)
            done.append(benchmark)
        return done
