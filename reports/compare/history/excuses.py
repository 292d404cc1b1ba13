"""The two reasons not to hold a change against the software: a busy device, and a new card."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from warpmeter.record.snapshot import Point, Series
from warpmeter.reports.compare.change import Direction
from warpmeter.reports.compare.history.past import Past
from warpmeter.reports.compare.history.trend import Trend

MAX_BUSY_RUNS = 2  # the most in a row that a busy device excuses
MAX_NEW_CARD_CHANGE = math.log(1.15)  # the most that another card of the same model excuses
# A card's shift is broad if it moves this many of its benchmarks, and this share of them.
MIN_BROAD_COUNT = 3
MIN_BROAD_SHARE = 1 / 3

Refit = Callable[[Sequence[Point], Past], list[Trend]]  # sets measurements against another past


def is_excused_as_busy(trend: Trend, past: Past) -> bool:
    """Whether the device was in use, and the slow runs just before are few and had that excuse too."""
    for count in range(1, min(MAX_BUSY_RUNS, len(past)) + 1):
        point = past[-count]
        if trend.direction(point) is not Direction.SLOWER:
            break
        if count == MAX_BUSY_RUNS or not point.measurement.is_shared:
            return False
    return trend.is_newly("is_shared")


def _is_the_cards_own(trend: Trend, direction: Direction, refit: Refit) -> bool:
    """Whether this card was off from its first run on and has not moved since, and the last other was not."""
    is_own = trend.past.is_on_card(trend.now[0].card)
    others = np.flatnonzero(~is_own)
    if not len(others) or others[-1] < trend.baseline.runs[0]:
        return False
    if trend.direction(trend.past[others[-1]]) is direction:
        return False
    own_past = trend.past.where(is_own)
    alone = refit(trend.now, own_past)
    return not alone or (trend.direction(own_past[0]) is direction and alone[0].directions != {direction})


def _is_broad(direction: Direction, on_card: Sequence[Trend]) -> bool:
    """Whether many of a card's benchmarks moved this way by more than their floors."""
    sign = 1 if direction is Direction.SLOWER else -1
    moved = sum(sign * trend.shift(trend.now[0]) > trend.rule.floor for trend in on_card)
    return moved >= max(MIN_BROAD_COUNT, MIN_BROAD_SHARE * len(on_card))


def excused_by_new_card(
    trends: Sequence[Trend], changed: Sequence[tuple[Trend, Direction]], refit: Refit
) -> Iterator[Trend]:
    """Pick the `changed` trends that say little about the software, since cards of one model differ.

    Those are the small changes on a new card that is off in many things, if no other card shows them.
    """
    by_card = defaultdict(list)
    for trend in trends:
        by_card[trend.now[0].card].append(trend)
    cards_showing: dict[tuple[Series, Direction], set[str]] = defaultdict(set)
    for trend, direction in changed:
        cards_showing[trend.now[0].benchmark.series, direction].update(point.card for point in trend.now)
    for trend, direction in changed:
        point = trend.now[0]
        if not point.card or trend.log_ratio > MAX_NEW_CARD_CHANGE:
            continue
        if len(cards_showing[point.benchmark.series, direction]) > 1:
            continue
        if _is_broad(direction, by_card[point.card]) and _is_the_cards_own(trend, direction, refit):
            yield trend
