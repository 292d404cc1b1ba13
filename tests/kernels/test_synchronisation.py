"""The real PTX of the kernels that synchronise, which the host emulation replaces, through sentryward.

It proves that no schedule has a race or a deadlock. It cannot read `wgmma` or atomics, so the
kernels with those are left to compute-sanitizer in `tools.selftest`.
"""

import json
import re
from importlib.util import find_spec

import pytest

from tests.support.needs import needs
from warpmeter.kernels._cuda.backends import CUPY
from warpmeter.kernels.hierarchy.gpu import TO_SHARED
from warpmeter.kernels.sync.gpu import WAITS

needs(find_spec("sentryward") and find_spec("cuda"), "sentryward or NVRTC is not installed")
pytestmark = pytest.mark.slow

# Each kernel with its threads, and the values of those parameters that are no pointers. Three tiles take the
# mbarrier through both of its phases, and back.
LAUNCHES = {way: (kernel, 256, [3, 1, 2]) for way, kernel in TO_SHARED.items()}
LAUNCHES["barrier"] = WAITS["barrier"], 64, [0, 1]
FINDINGS = ("not_wellsynced", "potential_race")  # and not that it gave up


def verdict(folder, name, edit=lambda ptx: ptx):
    from sentryward import verify

    kernel, threads, values = LAUNCHES[name]
    ptx = CUPY.compile(kernel, kernel.target(90), "ptx").rstrip(b"\0").decode()
    (folder / "kernel.ptx").write_text(edit(ptx))
    pointers = [index for index, kind in enumerate(kernel.parameters) if kind.endswith("*")]
    scalars = [index for index in range(len(kernel.parameters)) if index not in pointers]
    launch = {
        "schema": "spverify.kernel-input/v1",
        "launch": {"grid_dim": [1, 1, 1], "block_dim": [threads, 1, 1]},
        "declarations": [
            {"parameter": index, "type": "pointer", "space": "global", "object": f"buffer{index}"}
            for index in pointers
        ],
        "arguments": [
            {"parameter": index, "type": "u32", "value": value}
            for index, value in zip(scalars, values, strict=True)
        ],
    }
    (folder / "input.json").write_text(json.dumps(launch))
    return verify(folder / "kernel.ptx", input=folder / "input.json")["result"]


@pytest.mark.parametrize("name", LAUNCHES)
def test_a_kernel_is_free_of_races(tmp_path, name):
    assert verdict(tmp_path, name) == "race_free"


@pytest.mark.parametrize(
    ("name", "pattern", "mistake"),
    [
        ("cp.async.bulk", r"mbarrier\.try_wait\S+ p, [^;]*;", "setp.eq.u32 p, 0, 0;"),  # no wait
        ("cp.async.bulk", r"(mbarrier\.try_wait\S+ p, \[[^]]*\]), [^;]*;", r"\1, 0;"),  # always one phase
        ("cp.async.bulk", r"(mbarrier\.init\S+ \[[^]]*\]), 1;", r"\1, 2;"),  # an arrival that never comes
        ("cp.async", r"cp\.async\.wait_all;", ""),
        ("loads", r"bar(rier)?\.sync\s+0;", ""),
    ],
)
def test_a_planted_mistake_is_found(tmp_path, name, pattern, mistake):
    def plant(ptx):
        edited, count = re.subn(pattern, mistake, ptx)
        assert count
        return edited

    assert verdict(tmp_path, name, plant) in FINDINGS
