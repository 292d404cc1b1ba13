"""A stand-in for NVIDIA's driver, NVML, cuBLAS and NCCL. `docs/mock-driver.md` says how it works."""

import atexit
import ctypes
import os
import pickle
import sys
import traceback
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path

PLAN_VARIABLE = "MOCK_DRIVER_PLAN"
EXECUTING = ContextVar("executing", default=False)
TILING = ContextVar("tiling", default=False)  # whether a large allocation is one tile, mapped over and over
MAX_ARGUMENTS = 20
UNKNOWN = 999  # the status of an unknown error, to the driver and to NVML
_HOOK = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64))


@dataclass(frozen=True)
class Plan:
    """The machine that the mock driver imitates, and the faults that it injects."""

    cards: tuple
    log: Path
    libraries: dict[str, Path]  # by the module that answers for each
    cuda_version: int = 13000
    init_status: int = 0
    missing: tuple[str, ...] = ()  # modules that cannot be imported
    # By a pattern for "family.kernel<...> frontend": the name of a fault, or a factor on the kernel's time.
    faults: dict[str, object] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)  # of kernels that are not the product's, by name
    opaque: dict[str, float] = field(default_factory=dict)  # seconds of kernels that never run, by name
    call_ns: float = 0  # what the host takes for each piece of work that it submits
    event_ns: float = 0  # what the device takes for each event
    event_tick_ns: int = 0  # the step of the events' clock, if it has one
    wake_ns: float = 0  # how late a host that waits learns that the device has finished
    # What /sys/class/infiniband holds, by path: a file's text, or its texts before the run and after it.
    infiniband: dict[str, object] = field(default_factory=dict)
    sanitize: bool = False
    traced: bool = False  # whether to log the name of every call
    declared_work_factor: float = 1  # a synthetic mistake in every workload's `work_per_iteration`


@cache
def plan():
    return pickle.loads(Path(os.environ[PLAN_VARIABLE]).read_bytes())


def log(kind, text):
    """Append a line to the log that `Outcome.logged` reads."""
    with plan().log.open("a") as file:
        file.write(f"{kind}\t{' '.join(text.split())}\n")


class Refusal(Exception):
    """A status that real hardware would answer with. With a `rule`, the caller has broken that rule."""

    def __init__(self, status, rule=""):
        super().__init__(rule)
        self.status = status


def put(address, value, kind=ctypes.c_int):
    """Write to a C function's output parameter."""
    kind.from_address(address).value = value


def put_bytes(address, content):
    ctypes.memmove(address, content, len(content))


@cache
def _handler(module, name):
    """The method for a C function, and which of its arguments are 32 bits wide: those annotated `int`."""
    owner = import_module(f"{__name__}.{module}").instance()
    method = getattr(owner, name.partition("_v")[0], None)
    if method is None:
        raise Refusal(UNKNOWN, "the mock driver does not know this call")
    code = method.__code__
    parameters = code.co_varnames[1 : code.co_argcount]
    return method, [method.__annotations__.get(parameter) is int for parameter in parameters]


def status_of(name, call):
    """Make the call, and return 0 or the status of its refusal. A broken rule is logged, to fail the test."""
    try:
        call()
    except Refusal as refusal:
        if str(refusal):
            log("violation", f"{name}: {refusal}")
        return refusal.status
    except Exception:
        log("violation", f"{name}: {traceback.format_exc()}")
        return UNKNOWN
    return 0


def _connect(module, path):
    """Load the library at `path`, and have `module` answer its calls."""

    def answer(symbol, words):
        if plan().traced:
            log("call", symbol.decode().partition("_v")[0])

        def call():
            method, narrow = _handler(module, symbol.decode())
            method(*(words[i] & 0xFFFFFFFF if cut else words[i] for i, cut in enumerate(narrow)))

        return status_of(symbol.decode(), call)

    # Once a library with this soname is loaded, the loader gives it to all who ask, even beside a real one.
    slot = ctypes.c_void_p.in_dll(ctypes.CDLL(path), "mock_hook")
    hook = _HOOK(answer)
    slot.value = ctypes.cast(hook, ctypes.c_void_p).value
    atexit.register(lambda _kept: setattr(slot, "value", None), hook)  # destructors outlive Python


class _AfterImport:
    """Calls `then(module)` as soon as the module `name` has been imported."""

    def __init__(self, name, then):
        self.name, self.then = name, then

    def find_spec(self, name, path, target=None):
        if name != self.name:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_call(module):
            execute(module)
            self.then(module)

        spec.loader.exec_module = execute_and_call
        return spec


@contextmanager
def executing():
    """Launches made in here really run, on the host. Others are far too long, and only take time."""
    token = EXECUTING.set(True)
    try:
        yield
    finally:
        EXECUTING.reset(token)


def _patch_workload(kind):
    """Put the `verify` of such a workload under `executing`, and apply `Plan.declared_work_factor`."""
    original = kind.__init__

    def initialise(self, *, verify, work_per_iteration, **fields):
        declared = work_per_iteration * plan().declared_work_factor
        original(self, verify=executing()(verify), work_per_iteration=declared, **fields)

    kind.__init__ = initialise


def _patch_workloads(module):
    _patch_workload(module.GpuWorkload)
    _patch_workload(module.HostWorkload)


def _execute_first_calls(module):
    """Really run the first call of a user's function, since its output is checked."""
    module.first_call = executing()(module.first_call)


def _execute_last_calls(module):
    """The same for the call that is verified after the timing."""
    module.TimedFunction._verify_again = executing()(module.TimedFunction._verify_again)


def _rest_on_the_mocks_clock(module):
    """Make a rest move the mock's clock on, and take no real time."""

    def sleep(seconds):
        import_module(f"{__name__}.driver").instance().clocks.host_ns += seconds * 1e9

    module.sleep = sleep


def _tile_the_all_reduce(module):
    """Its buffers hold one block over and over, and on eight GPUs would take 16 GiB of the host's memory."""
    original = module.all_reduce

    def all_reduce(*arguments):
        token = TILING.set(True)
        try:
            return original(*arguments)
        finally:
            TILING.reset(token)

    module.all_reduce = all_reduce


def _replace_sysfs(module):
    """Have the ports read from a folder with `Plan.infiniband`, and never from this machine's own."""
    module.SYSFS = plan().log.with_name("infiniband")
    original = module.read_ports

    def read_ports():
        has_run = plan().log.stat().st_size > 0
        for path, texts in plan().infiniband.items():
            file = module.SYSFS / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"{texts if isinstance(texts, str) else texts[has_run]}\n")
        return original()

    module.read_ports = read_ports


def _skip_assertion_rewriting(module):
    """Keep pytest from rewriting warpmeter, which it would then import itself, past `_AfterImport`."""
    original = module.AssertionRewritingHook.mark_rewrite

    def mark_rewrite(self, *names):
        original(self, *(name for name in names if name != "warpmeter"))

    module.AssertionRewritingHook.mark_rewrite = mark_rewrite


def install():
    """Put the mock driver in place, in this process."""
    for module, path in plan().libraries.items():
        _connect(module, path)
    sys.modules.update(dict.fromkeys(plan().missing))

    def patches():
        return import_module(f"{__name__}.cupy_patches")

    sys.meta_path[:0] = [
        _AfterImport("_pytest.assertion.rewrite", _skip_assertion_rewriting),
        _AfterImport("warpmeter.workload", _patch_workloads),
        _AfterImport("warpmeter.measure.call", _execute_first_calls),
        _AfterImport("warpmeter.measure.function", _execute_last_calls),
        _AfterImport("warpmeter.measure.power", _rest_on_the_mocks_clock),
        _AfterImport("warpmeter.kernels.interconnect.nccl", _tile_the_all_reduce),
        _AfterImport("warpmeter.hardware.network", _replace_sysfs),
        _AfterImport("cupy_backends.cuda.api.runtime", lambda module: patches().replace_runtime(module)),
        _AfterImport("cupy", lambda module: patches().watch_arguments(module)),
    ]
