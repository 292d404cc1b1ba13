"""What `--expect` asks for, and whether a node has it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from warpmeter.errors import InputError
from warpmeter.hardware.devices import Gpu
from warpmeter.reports.analysis.verdict.check import Check, failed, passed
from warpmeter.reports.format import binary, capitalised, counted, listed
from warpmeter.reports.specs.catalog import Datasheet, datasheets_named
from warpmeter.reports.specs.lookup import cards_meant
from warpmeter.reports.specs.matching import find_datasheet
from warpmeter.reports.specs.user_csv import plain_name

MAX_GPUS = 256
_COUNT_TIMES_MODEL = re.compile(r"(-?[\d.]{1,9}) ?[xX*\u00d7] ?(.*)")  # "8x H100"
_COUNT_AND_MODEL = re.compile(r"(-?\d{1,3})(?: (.*))?")  # "8 H100"
_COUNT_AT_END = re.compile(r"\s[xX*\u00d7] ?\d{1,3}$")  # "H100 x8", which is refused


@dataclass(frozen=True)
class Order:
    """Cards of one model that `--expect` asks for."""

    model: str
    count: int | None  # None is one or more

    @cached_property
    def cards(self) -> list[Datasheet]:
        """The datasheets that it may mean."""
        return cards_meant(self.model)

    @property
    def candidates(self) -> list[str]:
        """The names of the models that it may mean."""
        return list(dict.fromkeys(card.name for card in self.cards))

    def covers(self, gpu: Gpu) -> bool:
        """Whether this GPU is what was ordered. An ambiguous model covers only its own words."""
        if plain_name(gpu.name) == plain_name(self.model):
            return True
        if len(self.candidates) != 1 or plain_name(gpu.name) not in self.cards[0].names:
            return False
        # Cards of one name, such as an RTX 4060 Ti of 8 or 16 GB, are told apart by their attributes.
        return self.cards == datasheets_named(gpu.name) or find_datasheet(vars(gpu)) in self.cards

    def is_filled_by(self, gpus: Sequence[Gpu]) -> bool:
        """Whether these GPUs include just as many of the model as were ordered."""
        covered = list(filter(self.covers, gpus))
        return bool(covered) if self.count is None else len(covered) == self.count

    def __str__(self) -> str:
        return self.model if self.count is None else f"{self.count}x {self.model}"


def _parse_order(text: str) -> Order:
    """Parse the order for one model. Raises `ValueError` with the remedy."""
    model = " ".join(text.split())
    count = ""
    if match := _COUNT_TIMES_MODEL.fullmatch(model) or _COUNT_AND_MODEL.fullmatch(model):
        count = match[1]
        model = match[2] or ""
    if not plain_name(model) or _COUNT_AT_END.search(model):
        raise ValueError("give the count and then the model")
    if not count:
        return Order(model, count=None)
    if not count.isdecimal() or not 1 <= int(count) <= MAX_GPUS:
        raise ValueError(f"give a count from 1 to {MAX_GPUS}")
    return Order(model, int(count))


def _repeats(order: Order, earlier: Order) -> bool:
    """Whether `order` names the model of an earlier one, in the same words or in others."""
    if plain_name(order.model) == plain_name(earlier.model):
        return True
    are_clear = len(order.candidates) == len(earlier.candidates) == 1
    return are_clear and any(card in earlier.cards for card in order.cards)


def parse_expectation(text: str) -> tuple[Order, ...]:
    """Parse `--expect`, as "8x H100 80GB HBM3", "H200" or "2x L4, 1x T4"."""
    orders: list[Order] = []
    try:
        for part in re.split(r",|\s\+\s", text):
            order = _parse_order(part)
            if any(_repeats(order, earlier) for earlier in orders):
                raise ValueError("name each model once")
            orders.append(order)
    except ValueError as remedy:
        raise InputError(f'--expect {text[:80]!r}: {remedy}, as in "8x H100 80GB HBM3"') from None
    return tuple(orders)


def refuse_ambiguous(text: str, gpus: Sequence[Gpu]) -> None:
    """Refuse a model that could be several, unless a driver calls one of `gpus` just that."""
    for order in parse_expectation(text):
        if len(order.candidates) > 1 and not any(map(order.covers, gpus)):
            raise InputError(
                f"--expect: {order.model[:80]!r} is ambiguous; give one of: {'; '.join(order.candidates)}"
            )


def _count_check(orders: Sequence[Order], gpus: Sequence[Gpu], no_gpu: str) -> Check:
    least = sum(order.count or 1 for order in orders)
    if all(order.count for order in orders):
        is_right = len(gpus) == least
        expected = str(least)
    else:
        is_right = len(gpus) >= least
        expected = f"{least} or more"
    measured = counted(len(gpus), "GPU")
    text = f"{measured}, and {expected} expected."
    if no_gpu:
        measured += f": {no_gpu}"
        text += f" {capitalised(no_gpu)}."
    if is_right:
        return passed("count", "", text=text)
    return failed("count", "", text=text, cause="wrong count", measured=measured, expected=expected)


def _full_name(gpu: Gpu) -> str:
    """The driver's name, with what tells the card from others of that name."""
    if len(datasheets_named(gpu.name)) < 2:
        return gpu.name
    return f"{gpu.name} ({gpu.sms} SMs, {binary(gpu.memory_bytes)})"


def _model_check(orders: Sequence[Order], gpus: Sequence[Gpu], count_is_wrong: bool) -> Check:
    """Check that each GPU was ordered. The mix of models is judged only if the total is right."""
    count_by_name = Counter(map(_full_name, gpus))
    found = listed(f"{count}x {name}" for name, count in count_by_name.items())
    covered = [gpu for order in orders for gpu in gpus if order.covers(gpu)]
    mix_is_right = all(order.is_filled_by(gpus) for order in orders)
    if len(covered) == len(gpus) and (mix_is_right or count_is_wrong):
        return passed("model", "", text=f"Found {found}.")
    wanted = listed(map(str, orders))
    text = f"Found {found}, not {wanted}."
    return failed("model", "", text=text, cause="wrong model", measured=found, expected=wanted)


def order_checks(orders: Sequence[Order], gpus: Sequence[Gpu], no_gpu: str) -> Iterator[Check]:
    """Check the count and the model. A card of another model still counts, so each can be waived alone.

    `no_gpu` says why the driver showed none.
    """
    count_check = _count_check(orders, gpus, no_gpu)
    yield count_check
    if gpus:
        yield _model_check(orders, gpus, count_is_wrong=count_check.fails)
