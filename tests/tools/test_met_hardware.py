"""The check that a kernel is still the code that ran. `nox -s hardware` compiles; these only compare."""

from tests.support.stored_runs import ON_GPU
from tools.met_hardware import problems

HASHES = {result.evidence["code_hash"] for result in ON_GPU.results if "code_hash" in result.evidence}
KEY = "fma/peak/cupy/dtype=fp64"
(CHANGED,) = {result.evidence["code_hash"] for result in ON_GPU.results if result.id == f"gpu0/{KEY}"}


def test_a_changed_kernel_must_be_listed_and_an_unchanged_one_must_not():
    assert not list(problems(ON_GPU, HASHES, []))
    (unlisted,) = problems(ON_GPU, HASHES - {CHANGED}, [])
    assert unlisted.startswith(f"{KEY} is no longer the code that ran.")
    assert not list(problems(ON_GPU, HASHES - {CHANGED}, ["fma/peak"]))
    (stale,) = problems(ON_GPU, HASHES, ["fma/peak"])
    assert "Take it out" in stale
