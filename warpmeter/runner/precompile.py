"""A pytest plugin that builds the selected benchmarks' GPU kernels in parallel, before anything is timed."""

from contextlib import suppress

import pytest

from warpmeter.kernels._cuda.backends import backend
from warpmeter.kernels._cuda.build import Build, build_all
from warpmeter.kernels._cuda.kernel import Kernel, every_kernel
from warpmeter.runner.selection import arguments


def builds(item: pytest.Item) -> list[Build]:
    """What a benchmark will load: the kernels that its mark names, or else all of its family's."""
    params = arguments(item)
    if not (frontend := params.pop("frontend", None)):
        return []
    kernels: list[Kernel] = list(every_kernel(item.path.stem.removeprefix("bench_")))
    if mark := item.get_closest_marker("kernels"):
        kernels = [k for given in mark.args for k in (given(**params) if callable(given) else [given])]
    arch, chosen = frontend.gpu.arch, backend(frontend.name)
    return [
        Build(k, chosen, k.target(arch))
        for k in (*kernels, *every_kernel("_support"))
        if arch in k.archs and chosen.name in k.frontends
    ]


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> None:
    # Whatever goes wrong here goes wrong again in the benchmark that needs the kernel, and is reported there.
    with suppress(Exception):
        list(build_all(dict.fromkeys(build for item in session.items for build in builds(item))))
