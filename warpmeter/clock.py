"""The host's real clock, whatever the user's code has done to the module `time`.

freezegun replaces the clock functions in every module that holds them, and `mock.patch` in `time` itself.
Neither knows the functions of a second instance of that module.
"""

from collections.abc import Callable
from importlib.machinery import BuiltinImporter, ModuleSpec
from importlib.util import module_from_spec

_time = module_from_spec(ModuleSpec("time", BuiltinImporter))  # type: ignore[arg-type]

perf_counter: Callable[[], float] = _time.perf_counter
sleep: Callable[[float], None] = _time.sleep
