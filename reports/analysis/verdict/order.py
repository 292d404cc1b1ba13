"""What `--expect` asks for, and whether a node has it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from warpmeter.errors import InputError
from warpmeter.hardware.devices import Gpu
from warpmeter.reports.analysis.verdict.check import Check
from warpmeter.reports.format import counted, listed
from warpmeter.reports.specs.lookup import datasheets_meant
from warpmeter.reports.specs.user_csv import plain_name

MAX_GPUS = 256


@dataclass(frozen=True)
class Order:
    """Cards of one model that `--expect` asks for."""

    model: str
    count: int | None  # None is one or more

    @property
    def candidates(self) -> dict[str, set[str]]:
        """The models that it may mean, each with the names that drivers give it."""
        return {sheet.name: sheet.names for sheet in datasheets_meant(self.model)}

    def covers(self, name: str) -> bool:
        meant = self.candidates.values()
        return plain_name(name) in {plain_name(self.model)}.union(*meant if len(meant) == 1 else ())

    def __str__(self) -> str:
        return self.model if self.count is None else f"{self.count}x {self.model}"


def _only(order: Order) -> list[str]:
    return list(order.candidates) if len(order.candidates) == 1 else []


def parse_expectation(text: str) -> tuple[Order, ...]:
    """`--expect`, as "8x H100 80GB HBM3", "H200" or "2x L4, 1x T4"."""
    orders: list[Order] = []
    for part in re.split(r",|\s\+\s", text):
        part = " ".join(part.split())
        match = re.fullmatch(r"(-?[\d.]{1,9}) ?[xX*\u00d7] ?(.*)|(-?\d{1,3})(?: (.*))?", part)
        count, model = (match[1] or match[3], match[2] or match[4] or "") if match else ("", part)
        if not plain_name(model) or re.search(r"\s[xX*\u00d7] ?\d{1,3}$", model):
            problem = "give the count and then the model"
        elif count and not (count.isdecimal() and 1 <= int(count) <= MAX_GPUS):
            problem = f"give a count from 1 to {MAX_GPUS}"
        elif any(order.covers(name) for order in orders for name in (model, *_only(Order(model, None)))):
            problem = "name each model once"
        else:
            orders.append(Order(model, int(count) if count else None))
            continue
        raise InputError(f'--expect {text[:80]!r}: {problem}, as in "8x H100 80GB HBM3"')
    return tuple(orders)


def refuse_ambiguous(text: str, gpus: Iterable[Gpu]) -> None:
    """Refuse a model that could be several, unless a driver calls one of `gpus` just that."""
    names = {gpu.name for gpu in gpus}
    for order in parse_expectation(text):
        if len(order.candidates) > 1 and not any(map(order.covers, names)):
            raise InputError(
                f"--expect: {order.model[:80]!r} is ambiguous; give one of: {'; '.join(order.candidates)}"
            )


def as_ordered(orders: Sequence[Order], gpus: Sequence[Gpu]) -> Iterator[Check]:
    """The count and the model. A card of another model still counts, so that each can be waived alone."""
    found = listed(f"{count}x {name}" for name, count in Counter(gpu.name for gpu in gpus).items())
    wanted = listed(map(str, orders))
    least = sum(order.count or 1 for order in orders)
    exact = all(order.count for order in orders)
    counted_right = len(gpus) == least if exact else len(gpus) >= least
    there, due = counted(len(gpus), "GPU"), f"{least}{'' if exact else ' or more'}"
    text = f"{there}, and {due} expected."
    if counted_right:
        yield Check("count", "", "as expected", text)
    else:
        yield Check("count", "", "low", text, "wrong count", measured=there, expected=due)
    if not gpus:
        return
    have = [sum(order.covers(gpu.name) for gpu in gpus) for order in orders]
    mixed_right = all(n == order.count if order.count else n for order, n in zip(orders, have, strict=True))
    if sum(have) == len(gpus) and (mixed_right or not counted_right):
        yield Check("model", "", "as expected", f"Found {found}.")
    else:
        yield Check(
            "model",
            "",
            "low",
            f"Found {found}, not {wanted}.",
            "wrong model",
            measured=found,
            expected=wanted,
        )
