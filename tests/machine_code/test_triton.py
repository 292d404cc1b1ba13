"""`warpmeter diff` on Triton kernels that are compiled ahead. `nox -s triton` installs it and runs these."""

import json
import shlex
import subprocess
import sys

import pytest

from tests.support.children import child_environment
from tests.support.repository import commit, write

pytest.importorskip("triton")
pytestmark = pytest.mark.slow

SOURCE = """
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def product(a, c, N: tl.constexpr):
    at = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    x = tl.load(a + at)
    if N == {without_dot}:
        tl.store(c + at, (x * x).to(tl.float32))
    else:
        tl.store(c + at, tl.dot(x, x))


for n, warps in {sizes}:
    signature = {{"a": "*fp16", "c": "*fp32", "N": "constexpr"}}
    source = triton.compiler.ASTSource(product, signature, {{"N": n}})
    triton.compile(source, target=GPUTarget("cuda", 90, 32), options={{"num_warps": warps}})
"""


def test_specialisations_are_matched_by_their_code_and_then_by_a_guess(tmp_path):
    commit(tmp_path, {"k.py": SOURCE.format(without_dot=0, sizes=[(16, 1), (32, 2), (64, 4)])})
    write(
        tmp_path,
        {"k.py": "# A comment." + SOURCE.format(without_dot=32, sizes=[(128, 8), (64, 4), (32, 2), (16, 1)])},
    )
    command = [sys.executable, "-m", "warpmeter", "diff", "--base=main", "--json"]
    command.append(f"--build={shlex.join([sys.executable, 'k.py'])}")
    environment = child_environment() | {"TRITON_CACHE_DIR": str(tmp_path / ".git/users-cache")}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    rows = {row["head"]["block_threads"]: row for row in json.loads(done.stdout)}
    verdicts = {threads: (row["verdict"], row["is_guess"]) for threads, row in rows.items()}
    assert verdicts == {
        32: ("identical", False),
        64: ("regressed", True),
        128: ("identical", False),
        256: ("new", False),
    }
    assert "no longer uses the tensor cores" in rows[64]["note"]
    assert rows[128]["head"]["shared_bytes"] >= 64 * 64 * 2  # which Triton gives at the launch
    assert not (tmp_path / ".git/users-cache").exists()
