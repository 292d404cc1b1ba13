"""The arguments that a user's `inputs` makes for one call."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from types import GeneratorType
from typing import Any

import numpy as np

from warpmeter.measure import arrays

PLAIN = (type(None), bool, int, float, complex, str, bytes)
MOST_WATCHED_SETS = 4096
WATCHED_VALUES = 1024  # of each array


@dataclass(frozen=True)
class Arguments:
    """What one call is given."""

    args: tuple[object, ...] = ()
    kwargs: dict[str, object] = field(default_factory=dict)

    @classmethod
    def of(cls, made: object) -> "Arguments":
        """Read what `inputs` gave: several arguments in order, several by name, or the only one."""
        if isinstance(made, tuple | list | GeneratorType):
            return cls(args=tuple(made))
        if isinstance(made, dict):
            return cls(kwargs=dict(made))
        return cls(args=(made,))

    def bind(self, function: Callable[..., object]) -> Callable[[], object]:
        """The call, ready to be made."""
        if not self.args and not self.kwargs:
            return function
        return partial(function, *self.args, **self.kwargs)

    def leaves(self) -> Iterator[tuple[str, Any]]:
        """Everything in them, each with its place in words, such as `argument 0`."""
        for name, value in (*enumerate(self.args), *self.kwargs.items()):
            yield from arrays.leaves(value, f"argument {name!r}")

    @property
    def arrays(self) -> list[Any]:
        return list(arrays.arrays_in(self).values())

    def checksum(self) -> int:
        """A number that is the same for equal values."""
        found = 0
        for _, leaf in self.leaves():
            found = add_to_checksum(found, arrays.to_host(leaf) if arrays.framework_of(leaf) else leaf)
        return found


def add_to_checksum(checksum: int, value: object) -> int:
    """Add a NumPy array or a plain value to a checksum. Any other object leaves it as it is."""
    if isinstance(value, np.ndarray):
        return zlib.crc32(value.tobytes(), checksum)
    return zlib.crc32(ascii(value).encode(), checksum) if isinstance(value, PLAIN) else checksum


@dataclass(frozen=True, kw_only=True)
class Survey:
    """What two sets of arguments show about all that `inputs` makes."""

    repeats: bool  # whether they have equal values
    are_apart: bool  # whether they have arrays, and share none
    host_bytes: int  # of one set
    gpu_bytes: int

    @classmethod
    def of(cls, first: Arguments, second: Arguments) -> "Survey":
        addresses = set(map(arrays.address_of, first.arrays))
        return cls(
            repeats=first.checksum() == second.checksum(),
            are_apart=bool(addresses) and addresses.isdisjoint(map(arrays.address_of, second.arrays)),
            host_bytes=sum(arrays.held_bytes(each) for each in first.arrays if not arrays.is_on_gpu(each)),
            gpu_bytes=sum(arrays.held_bytes(each) for each in first.arrays if arrays.is_on_gpu(each)),
        )


class RepeatWatch:
    """Notices if `inputs` comes back to values that it has given, as it does from a pool.

    It reads only arguments on the host, since reading from a GPU would make each call wait.
    """

    def __init__(self, inputs: Callable[[], object]) -> None:
        self._inputs = inputs
        self._seen: set[int] = set()
        self.has_repeated = False

    def __call__(self) -> object:
        made = self._inputs()
        if not self.has_repeated and len(self._seen) < MOST_WATCHED_SETS:
            self._note(made)
        return made

    def _note(self, made: object) -> None:
        leaves = [leaf for _, leaf in arrays.leaves(made)]
        found = [leaf for leaf in leaves if arrays.framework_of(leaf)]
        if not found or any(arrays.is_on_gpu(array) or not arrays.is_mutable(array) for array in found):
            return
        samples = [arrays.spread_values(array, WATCHED_VALUES).tobytes() for array in found]
        fingerprint = hash((*samples, *(leaf for leaf in leaves if isinstance(leaf, PLAIN))))
        self.has_repeated = fingerprint in self._seen
        self._seen.add(fingerprint)


def _pairs(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[tuple[Any, Any]]:
    """Each old array that can take the values of the new one in its place, with that one."""
    in_use = set(map(arrays.address_of, new.values()))
    for place, array in old.items():
        address = arrays.address_of(array)
        if place in new and address not in in_use and arrays.can_overwrite(array, new[place]):
            in_use.add(address)
            yield array, new[place]


@contextmanager
def at_old_addresses(new: Arguments, old: Arguments) -> Iterator[Arguments]:
    """Give the values of `new` in the arrays of `old`, wherever those can hold them.

    The old values are put back afterwards, since the arrays may be slices of the user's own data.
    """
    pairs = list(_pairs(arrays.arrays_in(old), arrays.arrays_in(new)))
    saved = [arrays.copied(array) for array, _ in pairs]
    try:
        for array, source in pairs:
            arrays.overwrite(array, source)
        yield arrays.replaced(new, {id(source): array for array, source in pairs})
    finally:
        for (array, _), values in zip(pairs, saved, strict=True):
            arrays.overwrite(array, values)
