"""Checking a user's function against the reference: what a call returns, and leaves in its arguments."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from warpmeter.measure import arrays, difference
from warpmeter.measure.call import Exhausted, finish
from warpmeter.measure.difference import FEW_VALUES, Difference, Rounding, Values
from warpmeter.measure.inputs import PLAIN, Arguments, add_to_checksum
from warpmeter.measure.verify import wait_for_gpus
from warpmeter.workload import WrongOutput

RESULT = "the result"
OTHER_OUTPUTS = 8  # of the reference, which show the typical size of an output with few values
POISONED_BLOCKS = 3  # of each size
NOTHING_TO_COMPARE = (
    "reference= returns no array or number and changes no argument, so nothing can be compared. "
    "Have it return its result, or write that into an array from inputs="
)
IS_AN_ITERATOR = "the result is a generator or an iterator, whose items cannot be checked. Return a list"
FINISHES_LATER = (
    "the output changed after the function had returned, so another thread finishes its work. "
    "Wait for that thread, or return its future"
)

Outcome = dict[str, Any]  # by place: `Values` for an array, and anything else as it is


def _on_host(leaves: Iterable[tuple[str, Any]], is_read: Callable[[Any], bool] = lambda _: True) -> Outcome:
    """Copy to the host the arrays for which `is_read` holds, and keep all else as it is."""
    outcome = {}
    for place, leaf in leaves:
        if arrays.framework_of(leaf) and is_read(leaf):
            try:
                leaf = Values(arrays.to_host(leaf), arrays.dtype_of(leaf))
            except (TypeError, RuntimeError) as error:  # as for a quantized or a jagged tensor
                raise WrongOutput(
                    f"{place} cannot be read as a plain array, so it cannot be checked: {error}"
                ) from error
        outcome[place] = leaf
    return outcome


def _left_in(arguments: Arguments) -> Outcome:
    """What a call has left in its arguments. It cannot change JAX's arrays, and may have been given them."""
    leaves = [(f"{place} after the call", leaf) for place, leaf in arguments.leaves()]
    kept = [(place, leaf) for place, leaf in leaves if arrays.framework_of(leaf) != "jax"]
    gradients = [(f"the gradient of {place}", arrays.gradient_of(leaf)) for place, leaf in kept]
    return _on_host([*kept, *((place, gradient) for place, gradient in gradients if gradient is not None)])


def _checksum(outcome: Outcome) -> int:
    found = 0
    for value in outcome.values():
        found = add_to_checksum(found, value.data if isinstance(value, Values) else value)
    return found


def _last_values(result: object, arguments: Arguments) -> list[object]:
    found = arrays.arrays_in((result, arguments)).values()
    return [arrays.last_value(array) for array in found if arrays.is_plain(array)]


def _in_words(value: object) -> str:
    if isinstance(value, Values):
        return f"{value.dtype} in the shape {value.data.shape}"
    return repr(value)[:40] if type(value) in PLAIN else f"an object of the type {type(value).__name__}"


def _as_values(value: object, float_type: str) -> Values | None:
    """An array as it is, or a number of Python as one. A float may have come from one of `float_type`."""
    if isinstance(value, Values):
        return value
    if type(value) not in (bool, int, float, complex):
        return None
    data = np.array(value)
    return Values(data, float_type if data.dtype.kind in "fc" else str(data.dtype))


def _narrowest_type(arguments: Arguments) -> str:
    """The floating type with the fewest digits among the arguments."""
    return max(["float64", *map(arrays.dtype_of, arguments.arrays)], key=difference.default_tolerance)


def _require_same_places(got: Outcome, wanted: Outcome) -> None:
    for place, value in got.items():
        if place not in wanted:
            raise WrongOutput(f"{place} is {_in_words(value)}, where the reference has no such value")
    for place, value in wanted.items():
        if place not in got:
            raise WrongOutput(f"{place} is missing, where the reference has {_in_words(value)}")


def _is_comparable(value: object) -> bool:
    return value is not None and isinstance(value, (Values, *PLAIN))


def _is_small(value: object) -> bool:
    return not isinstance(value, Values) or value.data.size < FEW_VALUES


def _alike(place: str, got: object, wanted: object, float_type: str) -> tuple[Values, Values]:
    """Both sides as arrays. Raises `WrongOutput` unless they have one shape and one type."""
    got_values = _as_values(got, float_type)
    wanted_values = _as_values(wanted, float_type)
    if got_values and wanted_values and got_values.data.shape == wanted_values.data.shape:
        if isinstance(got, Values) and isinstance(wanted, Values):
            is_alike = got.dtype == wanted.dtype
        else:  # a number of Python has no width
            is_alike = got_values.is_floating == wanted_values.is_floating
        if is_alike:
            return got_values, wanted_values
    message = f"{place} is {_in_words(got)}, where the reference has {_in_words(wanted)}"
    if not isinstance(got, Values) and type(got) not in PLAIN:
        message += ". Only numbers and plain arrays of NumPy, torch, JAX and cupy can be checked"
    raise WrongOutput(message)


@dataclass(frozen=True)
class Check:
    """One call that is about to be made."""

    arguments: Arguments
    copies: Arguments  # for the reference
    array_types: set[type]  # of the arguments, before the call


class Answer(NamedTuple):
    """What the reference made of one set of arguments."""

    returned: Outcome
    left: Outcome  # in the arguments
    has_changed_them: bool
    has_own_result: bool  # whether it returned anything to compare, other than its arguments
    is_in_place: bool  # whether its whole answer is in the arguments

    @property
    def checksum(self) -> int:
        return _checksum(self.returned | self.left)


class Reference:
    """Checks calls against the user's reference function, and keeps what they showed."""

    def __init__(
        self, function: Callable[..., object], make_inputs: Callable[[], Arguments], tolerance: float | None
    ) -> None:
        self._function = function
        self._make_inputs = make_inputs
        self._tolerance = tolerance
        self._checksums: set[int] = set()  # of the reference's outcomes
        self._others: list[Outcome] = []
        self._poisoners: list[Callable[[], object]] = []
        self._roundings: defaultdict[str, Rounding] = defaultdict(Rounding)  # by place
        self._stale_places: set[str] | None = None  # of arguments that hold the answer before the call
        self.has_compared = False  # whether any call has had an output to compare
        self.allows_tf32 = True  # until the function turns out to run on the CPU
        self.needed_tf32 = False
        self.inputs_repeat = False
        self.max_error = 0.0

    def poison_free_memory(self) -> None:
        """Overwrite the blocks that the allocator would hand out next, if they may hold the right answer."""
        if self.inputs_repeat:
            for allocate in self._poisoners:
                blocks = [allocate() for _ in range(POISONED_BLOCKS)]
                del blocks

    def begin(self, arguments: Arguments) -> Check:
        """Keep the values of a call's arguments, just before it is made."""
        wait_for_gpus()
        for place, leaf in arguments.leaves():
            if place in (self._stale_places or ()):
                arrays.zero(leaf)
        copies = arrays.copied(arguments)
        self.poison_free_memory()
        wait_for_gpus()
        return Check(arguments, copies, set(map(type, arguments.arrays)))

    def _observe(self, result: object, check: Check) -> tuple[Outcome, Outcome]:
        """What a call has just returned, and what it has left in its arguments."""
        if isinstance(result, Exhausted):
            raise WrongOutput(IS_AN_ITERATOR)
        arguments = check.arguments
        at_once = _last_values(result, arguments)
        wait_for_gpus()

        def is_read(array: object) -> bool:
            return arrays.is_plain(array) or type(array) in check.array_types

        returned = _on_host(arrays.leaves(result, RESULT), is_read)
        left = _left_in(arguments)
        if _last_values(result, arguments) != at_once:
            raise WrongOutput(FINISHES_LATER)
        written = arrays.arrays_in((result, arguments)).values()
        self._poisoners = [arrays.poisoner(array) for array in written if arrays.is_plain(array)]
        return returned, left

    def _run(self, arguments: Arguments) -> Answer:
        """Call the reference."""
        before = _checksum(_left_in(arguments))
        try:
            result = finish(arguments.bind(self._function)())
        except Exception as error:
            error.add_note("That was raised by reference=")
            raise
        wait_for_gpus()
        returned = _on_host(arrays.leaves(result, RESULT))
        left = _left_in(arguments)
        has_changed_them = _checksum(left) != before
        given = set(map(id, arguments.arrays))
        own = [place for place, leaf in arrays.leaves(result, RESULT) if id(leaf) not in given]
        return Answer(
            returned=returned,
            left=left,
            has_changed_them=has_changed_them,
            has_own_result=any(_is_comparable(returned[place]) for place in own),
            is_in_place=result is None or (id(result) in given and has_changed_them),
        )

    def _find_stale_places(self, arguments: Arguments, answer: Answer) -> set[str]:
        """Find the outputs among arguments that the reference left as they were.

        `inputs` may give one buffer every time, which then holds the answer of an earlier call. Such a buffer
        is one that the reference restores when it is zeroed.
        """
        places = set()
        for place, array in arguments.leaves():
            if not arrays.framework_of(array) or not arrays.can_overwrite(array, array):
                continue
            copies = arrays.copied(arguments)
            arrays.zero(dict(copies.leaves())[place])
            with suppress(Exception):  # an input of zeros need not be valid
                other = self._run(copies)
                if other.has_changed_them and other.checksum == answer.checksum:
                    places.add(place)
        return places

    def end(self, check: Check, result: object) -> None:
        """Check the call that has just returned `result`. Raises `WrongOutput`.

        The reference runs second, so that no memory can hold its answer before the function has run.
        """
        returned, left = self._observe(result, check)
        answer = self._run(check.copies)
        checksum = answer.checksum
        self.inputs_repeat |= checksum in self._checksums
        self._checksums.add(checksum)
        if not answer.has_changed_them and not answer.has_own_result and self._stale_places is None:
            self._stale_places = self._find_stale_places(check.copies, answer)
        self.has_compared |= answer.has_changed_them or any(map(_is_comparable, answer.returned.values()))
        # `f(x, out=y)` returns `y`, where a kernel's launch returns None, or the kernel.
        has_array = any(isinstance(value, Values) for value in returned.values())
        is_in_place = answer.is_in_place or (bool(self._stale_places) and not answer.has_own_result)
        if not is_in_place or (has_array and answer.returned.get(RESULT) is not None):
            self._compare(returned, answer.returned, check.copies)
        self._compare(left, answer.left, check.copies)

    def _other_outputs(self, place: str, float_type: str) -> list[Values]:
        """What the reference has in that place for other inputs."""
        while len(self._others) < OTHER_OUTPUTS:
            answer = self._run(arrays.copied(self._make_inputs()))
            outputs = answer.returned | answer.left
            self._others.append({at: value for at, value in outputs.items() if _is_small(value)})
        found = (_as_values(outcome.get(place), float_type) for outcome in self._others)
        return [values for values in found if values]

    def _compare(self, got: Outcome, wanted: Outcome, given: Arguments) -> None:
        _require_same_places(got, wanted)
        float_type = _narrowest_type(given)
        shapes = [array.shape for array in given.arrays]
        for place, value in wanted.items():
            is_equal = type(value) in PLAIN and type(got[place]) is type(value) and got[place] == value
            if not is_equal and got[place] is not value:
                self._compare_values(place, *_alike(place, got[place], value, float_type), shapes)

    def _compare_values(
        self, place: str, got: Values, wanted: Values, shapes: Sequence[Sequence[int]]
    ) -> None:
        tolerance = self._tolerance
        if tolerance is None:
            tolerance = difference.default_tolerance(wanted.dtype, difference.summed_terms(shapes, wanted))
        errors = difference.errors_of(got, wanted)
        if errors.max() > tolerance and wanted.is_floating and _is_small(wanted):
            errors = difference.errors_of(got, wanted, self._other_outputs(place, wanted.dtype))
        error = float(errors.max())
        if error > tolerance:
            may_be_tf32 = self.allows_tf32 and self._tolerance is None
            if not may_be_tf32 or not difference.is_like_tf32(got, wanted, error):
                raise WrongOutput(f"{place} {Difference(got, wanted, errors, tolerance)}")
            self.needed_tf32 = True
        if self._tolerance is None:
            self._refuse_rounding(place, got, wanted, error)
        self.max_error = max(self.max_error, error)

    def _refuse_rounding(self, place: str, got: Values, wanted: Values, error: float) -> None:
        rounding = self._roundings[place]
        rounding.add(got, wanted, error)
        if rounding.is_certain:
            raise WrongOutput(
                f"{place} is rounded to a narrower type than {wanted.dtype}: the last {rounding.unused_bits} "
                "bits of every value are 0, unlike the reference's. If you mean that, give tolerance="
            )
