"""A pytest plugin that gives users' own files a `measure` fixture for plain callables."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

import warpmeter
from warpmeter.devices import Gpu
from warpmeter.kernels._support import own
from warpmeter.record import Bound
from warpmeter.workload import Frontend, Unsupported


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    """Put our checkout last on the path, so that its `kernels` or `tests` cannot hide the user's."""
    checkout = Path(warpmeter.__file__).parent.parent
    if (checkout / "noxfile.py").exists():
        sys.path.sort(key=lambda folder: Path(folder) == checkout)


@pytest.fixture
def measure(measure: Callable[..., object], warpmeter_gpu: Gpu | None) -> Callable[..., None]:
    """`docs/own-kernels.md` describes the arguments."""

    def measure_callable(
        function: Callable[[], object],
        *,
        flop: float | None = None,
        bytes: float | None = None,
        verify: Callable[[], Any] | None = None,
        cold_l2: bool = False,
        device: str | None = None,
    ) -> None:
        if device not in (None, "cpu", "gpu"):
            raise ValueError(f'device={device!r} is neither "cpu" nor "gpu"')
        declared = own.declare(function, flop, bytes, verify)
        front = next((name for name in ("cupy", "numba.cuda") if name in sys.modules), "")
        bound = Bound("roofline" if flop and bytes else "fp32" if flop else "dram" if bytes else "")
        if device == "cpu" or (device is None and not (front and warpmeter_gpu)):
            measure(own.on_cpu(function, declared), device="cpu", bound=bound)
        elif warpmeter_gpu is None:
            raise Unsupported("needs a GPU, and this run has none")
        else:
            frontend = Frontend("numba" if front == "numba.cuda" else "cupy", warpmeter_gpu)
            measure(own.on_gpu(frontend, function, declared, cold_l2), bound=bound)

    return measure_callable
