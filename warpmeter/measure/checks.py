"""When a user's function is checked: by `verify`, and against `reference`."""

from collections.abc import Callable

from warpmeter.measure import verify
from warpmeter.measure.call import Function
from warpmeter.measure.call_timer import CallTimer
from warpmeter.measure.inputs import Arguments, Survey, at_old_addresses
from warpmeter.measure.options import Options
from warpmeter.measure.reference import NOTHING_TO_COMPARE, Reference
from warpmeter.record.model import SAME_INPUTS, TF32
from warpmeter.workload import WrongOutput

TRIES_FOR_AN_OUTPUT = 20  # a clamp in place changes nothing in most inputs


class Checks:
    """The checks of one function. Each raises `WrongOutput`."""

    def __init__(self, options: Options, make_inputs: Callable[[], Arguments], has_rivals: bool) -> None:
        self._options = options
        self._make_inputs = make_inputs
        self._has_rivals = has_rivals
        self._inputs_repeat = False
        self.reference: Reference | None = None
        if options.reference:
            self.reference = Reference(options.reference, make_inputs, options.tolerance)

    def first_call(self, arguments: Arguments, run: Function) -> None:
        """Check the first call, which `run` makes."""
        if self._options.verify and self._has_rivals:
            verify.before_first_call(self._options.verify)
        check = self.reference.begin(arguments) if self.reference else None
        result = run()
        if self._options.verify:
            verify.after_first_call(self._options.verify)
        if self.reference and check:
            self.reference.end(check, result)

    def survey(self) -> Survey | None:
        """Look at what `inputs` makes, if it is given."""
        if not self._options.inputs:
            return None
        survey = Survey.of(self._make_inputs(), self._make_inputs())
        self._inputs_repeat = survey.repeats
        return survey

    def _check_twice(self, timer: CallTimer) -> None:
        """Check a call with new arrays, and then one with new values in those same arrays."""
        assert self.reference
        self.reference.poison_free_memory()
        first = timer.call.prepare()
        timer.check([first])
        with at_old_addresses(timer.call.prepare(), first) as second:
            try:
                timer.check([second])
            except WrongOutput as error:
                raise WrongOutput(
                    f"{error}. That call reused the previous call's arrays with new values in them, so the "
                    "function may be caching its result by address"
                ) from None

    def before_timing(self, timer: CallTimer) -> None:
        if not self.reference:
            return
        self.reference.allows_tf32 = bool(timer.on_gpu)
        self.reference.needed_tf32 = False
        self.reference.inputs_repeat |= self._inputs_repeat
        self._check_twice(timer)
        for _ in range(TRIES_FOR_AN_OUTPUT):
            if not self.reference.has_compared:
                timer.check([timer.call.prepare()])
        if not self.reference.has_compared:
            raise WrongOutput(NOTHING_TO_COMPARE)

    def after_timing(self, timer: CallTimer) -> None:
        """Check further calls, since in `compare` the last timed one may have been another function's."""
        if self._options.verify:
            timer.call.run()
            verify.after_timing(self._options.verify)
        if self.reference:
            self._check_twice(timer)

    @property
    def evidence(self) -> dict[str, float]:
        return {"max_error": float(f"{self.reference.max_error:.3g}")} if self.reference else {}

    @property
    def flags(self) -> list[str]:
        flags = []
        if self.reference and self.reference.needed_tf32:
            flags.append(TF32)
        if self._inputs_repeat or (self.reference and self.reference.inputs_repeat):
            flags.append(SAME_INPUTS)
        return flags
