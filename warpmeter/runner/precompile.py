"""A pytest plugin that builds the selected benchmarks' GPU kernels in parallel, before anything is timed."""

from contextlib import suppress

import pytest

from warpmeter.kernels._cuda.backends import backend
from warpmeter.kernels._cuda.build import Build, build_all
from warpmeter.kernels._cuda.kernel import Kernel, every_kernel
from warpmeter.runner.selection import arguments, family_of


def builds(item: pytest.Item) -> list[Build]:
    """What a benchmark will load: the kernels that its mark names, or else all of its family's."""
    params = arguments(item)
    frontend = params.pop("frontend", None)
    if not frontend:
        return []
    kernels: list[Kernel] = []
    if mark := item.get_closest_marker("kernels"):
        for given in mark.args:
            kernels += given(**params) if callable(given) else [given]
    else:
        kernels += every_kernel(family_of(item))
    kernels += every_kernel("_support")
    arch = frontend.gpu.arch
    return [
        Build(kernel, backend(frontend.name), kernel.target(arch))
        for kernel in kernels
        if arch in kernel.archs and frontend.name in kernel.frontends
    ]


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> None:
    if session.config.option.collectonly:
        return
    # Whatever goes wrong here goes wrong again in the benchmark that needs the kernel, and is reported there.
    with suppress(Exception):
        list(build_all(dict.fromkeys(build for item in session.items for build in builds(item))))
