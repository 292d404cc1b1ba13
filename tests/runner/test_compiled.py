"""A job that forgot --build does not pass."""

import pytest

from tests.runner.helpers import GOOD, compare
from tests.support.repository import commit, write
from warpmeter.runner.compiled import forgotten_build, ignored_binaries


def test_ignored_binaries_count_unless_an_environment_has_them(tmp_path):
    commit(tmp_path, {".gitignore": "*.so*\n*.pyd\nbuild/\n.venv/\nconda/", "tracked.cubin": ""})
    ours = [
        "k.so",
        "pkg/_k.cpython-311-x86_64-linux-gnu.so",
        "k.pyd",
        "build/a/k.dylib",
        "build/k.cubin",
        "libk.so.1",
    ]
    others = [".venv/pyvenv.cfg", ".venv/lib/a.so", "conda/conda-meta/history", "conda/lib/a.so", "build/k.o"]
    write(tmp_path, dict.fromkeys([*ours, *others], ""))
    assert set(ignored_binaries(tmp_path)) == {tmp_path / name for name in ours}


@pytest.mark.parametrize(
    ("binaries", "changed", "skipped", "is_refused"),
    [
        (["k.so"], ["src/k.cu"], [], True),
        (["k.so"], ["include/k.H"], [], True),
        (["k.so"], ["CMakeLists.txt"], [], True),
        (["k.so"], ["lib.py"], ["bench_a.py/a"], True),
        (["k.so"], ["lib.py"], [], False),
        ([], ["k.cu"], ["bench_a.py/a"], False),
    ],
)
def test_when_a_build_was_forgotten(binaries, changed, skipped, is_refused):
    assert bool(forgotten_build(binaries, changed, skipped)) == is_refused


@pytest.mark.slow
def test_the_verdict_names_the_file_and_the_option(project):
    skipping = "import pytest\npytest.importorskip('extension')\n" + GOOD
    commit(project, {"b/bench_a.py": GOOD, "b/bench_b.py": skipping, ".gitignore": "*.so"})
    write(project, {"k.so": ""})
    done = compare()
    assert done.status == 2
    assert "git ignores k.so, so neither side has a build; give --build" in done.said
    assert "k.so" not in compare("b", "--build=exit 0").said
