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
MAX_ARGUMENTS = 20
UNKNOWN = 999  # the status of an unknown error, to the driver and to NVML
_HOOK = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64))


@dataclass(frozen=True)
class Plan:
    """The machine to play."""

    cards: tuple
    log: Path
    libraries: dict[str, Path]  # by the module that answers for each
    cuda_version: int = 13000
    init_status: int = 0
    missing: tuple[str, ...] = ()  # modules that cannot be imported
    faults: dict[str, object] = field(default_factory=dict)  # see `launches.Launcher.sabotage`
    sources: dict[str, str] = field(default_factory=dict)  # of kernels that are not the product's, by name
    opaque: dict[str, float] = field(
        default_factory=dict
    )  # the seconds of kernels that are never run, by name
    call_ns: float = 0  # what the host takes for each piece of work that it submits
    sanitize: bool = False


@cache
def plan():
    return pickle.loads(Path(os.environ[PLAN_VARIABLE]).read_bytes())


def log(kind, text):
    with plan().log.open("a") as file:
        file.write(f"{kind}\t{' '.join(text.split())}\n")


class Refusal(Exception):
    """A status that real hardware would answer with. With a `rule`, the caller has broken that rule."""

    def __init__(self, status, rule=""):
        super().__init__(rule)
        self.status = status


def put(address, value, kind=ctypes.c_int):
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
    return method, [method.__annotations__.get(v) is int for v in code.co_varnames[1 : code.co_argcount]]


def status_of(name, call):
    """0, or the status that `call` refuses with. A broken rule is also logged, which fails the test."""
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
    def answer(symbol, words):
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
        if name != self.name or not (spec := PathFinder.find_spec(name, path)):
            return None
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), self.then(module))
        return spec


@contextmanager
def executing():
    """Launches made in here really run, on the host. Others are far too long, and only take time."""
    token = EXECUTING.set(True)
    try:
        yield
    finally:
        EXECUTING.reset(token)


def _execute_when_verifying(module):
    """Put the `verify` of every workload under `executing`, whatever its function is called."""

    def patch(kind, initialise):
        kind.__init__ = lambda self, *, verify, **more: initialise(self, verify=executing()(verify), **more)

    for kind in (module.GpuWorkload, module.HostWorkload):
        patch(kind, kind.__init__)


def _execute_first_calls(module):
    module.first_call = executing()(module.first_call)


def _rest_on_the_mocks_clock(module):
    def sleep(seconds):
        import_module(f"{__name__}.driver").instance().clocks.host_ns += seconds * 1e9

    module.sleep = sleep


def _leave_the_product_to_us(module):
    """pytest would import the package of any installed plugin itself, past `_AfterImport`."""
    hook, mark = module.AssertionRewritingHook, module.AssertionRewritingHook.mark_rewrite
    hook.mark_rewrite = lambda self, *names: mark(self, *(name for name in names if name != "warpmeter"))


def install():
    for module, path in plan().libraries.items():
        _connect(module, path)
    sys.modules.update(dict.fromkeys(plan().missing))

    def patches():
        return import_module(f"{__name__}.cupy_patches")

    sys.meta_path[:0] = [
        _AfterImport("_pytest.assertion.rewrite", _leave_the_product_to_us),
        _AfterImport("warpmeter.workload", _execute_when_verifying),
        _AfterImport("warpmeter.measure.call", _execute_first_calls),
        _AfterImport("warpmeter.measure.settling", _rest_on_the_mocks_clock),
        _AfterImport("cupy_backends.cuda.api.runtime", lambda module: patches().replace_runtime(module)),
        _AfterImport("cupy", lambda module: patches().watch_arguments(module)),
    ]
