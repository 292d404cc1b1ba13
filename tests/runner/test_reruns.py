"""No edit of a benchmark hides a slowdown from `compare`, and an innocent one passes."""

import json
import re
from unittest.mock import patch

import pytest

from tests.runner.helpers import compare
from tests.support.repository import commit, write

pytestmark = pytest.mark.slow

# The two sides' times differ tenfold, so that one pair of workers shows which code ran.
LIBRARY = "import time\ndef work(n): time.sleep(n * {})"
FAST = LIBRARY.format(0.0002)
SLOW = LIBRARY.format(0.002)


def compare_until_settled():
    with patch("warpmeter.runner.paired.PAIRS_WHATEVER_THE_BUDGET", 8):
        return compare()


def rows_of(done):
    assert done.out, done.err
    return {row["id"].split("/", 2)[2].replace("/python", ""): row for row in json.loads(done.out)}


def slower(done):
    """The benchmarks whose ratio is that of the slow library."""
    return {name for name, row in rows_of(done).items() if (row["change"] or 0) > 2}


BASE = {
    "b/bench_a.py": """
        import pytest, lib
        def bench_renamed(measure): measure(lambda: lib.work(10))
        @pytest.mark.parametrize("n", [10])
        def bench_resized(measure, n): measure(lambda: lib.work(n))
        def test_shrunk(benchmark): benchmark(lib.work, 10)
    """,
    "b/bench_deleted.py": "def bench_deleted(measure):\n from lib import work\n measure(lambda: work(10))",
    "b/inner/conftest.py": "import pytest\n@pytest.fixture\ndef size(): return 10",
    "b/inner/bench_b.py": "import lib\ndef bench_by_fixture(measure, size): measure(lambda: lib.work(size))",
    "b/other/size.txt": "10",
    "b/other/bench_c.py": """
        import pathlib, lib
        SIZE = int(pathlib.Path(__file__).with_name("size.txt").read_text())
        def bench_by_data(measure): measure(lambda: lib.work(SIZE))
    """,
}
EDITS = {
    "b/bench_a.py": BASE["b/bench_a.py"].replace("renamed", "forward").replace("10", " 1"),
    "b/bench_deleted.py": None,
    "b/inner/conftest.py": BASE["b/inner/conftest.py"].replace("10", " 1"),
    "b/other/size.txt": "1",
}


def test_no_edit_hides_a_slowdown(project):
    commit(project, BASE | {"lib.py": FAST})
    write(project, EDITS | {"lib.py": SLOW})
    done = compare_until_settled()
    assert slower(done) == {"renamed", "resized/n=10", "shrunk", "deleted", "by_fixture", "by_data"}
    assert done.status == 1


def test_innocent_edits_are_compared_and_get_a_note(project):
    commit(project, BASE | {"lib.py": FAST})
    write(project, EDITS)
    rows = rows_of(compare())
    for name in ("renamed", "resized/n=10", "shrunk", "deleted", "by_fixture"):
        assert (rows[name]["pairs"], rows[name]["fails"]) == (1, False)
        assert "the base's version" in rows[name]["note"]
    assert rows["forward"]["verdict"] == "new"


def test_code_under_test_may_stand_beside_its_benchmark(project):
    benchmark = "import lib\ndef bench_{}(measure): measure(lambda: lib.work(10))"
    commit(project, {"b/bench_a.py": benchmark.format("old"), "b/lib.py": FAST})
    write(project, {"b/bench_a.py": benchmark.format("new"), "b/lib.py": SLOW})
    assert slower(compare()) == {"old"}


def test_a_removal_fails_where_the_bases_version_shows_nothing(project):
    files = {
        "b/bench_api.py": "import lib\ndef bench_call(measure): measure(lambda: lib.old())",
        "b/bench_import.py": "from lib import old\ndef bench_imported(measure): measure(old)",
        "b/bench_alone.py": "def bench_alone(measure): measure(list)",
        "b/bench_kernel.py": "def bench_kernel(measure): measure(open('k.cu').read().split)",
        "b/bench_absent.py": "import pytest\ndef bench_absent(measure): pytest.skip('no GPU')",
    }
    commit(project, files | {"lib.py": "old = list", "k.cu": ""})
    write(project, dict.fromkeys(files) | {"lib.py": "new = list", "b/__init__.py": ""})
    done = compare()
    rows = rows_of(done)
    assert {name for name, row in rows.items() if row["fails"]} == {"call", "imported", "alone"}
    assert "AttributeError" in rows["call"]["note"]
    assert "ImportError" in rows["imported"]["note"]
    assert '"bench_alone.py/alone/python" = { fail = false }' in done.said
    write(project, {"pyproject.toml": '[tool.warpmeter.gate]\n"*" = { fail = false }'})
    done = compare()
    assert done.status == 0
    assert re.search("This pull request waives [^.]*3 removals", done.said)


def test_a_conftest_of_the_base_that_no_longer_loads_leaves_each_side_its_own_files(project):
    benchmark = "def bench_a(measure): measure(list)"
    commit(project, {"b/bench_a.py": benchmark, "b/conftest.py": "from lib import old", "lib.py": "old = 1"})
    write(project, {"b/conftest.py": "from lib import new", "lib.py": "new = 1"})
    (row,) = rows_of(compare()).values()
    assert row["pairs"] == 1
    assert "each side ran its own version" in row["note"] and "ImportError" in row["note"]


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("b/bench_utils.py", "__import__('bench_utils').N"),
        ("sizes.py", "sizes.N"),
        ("b/sample.md", "int(pathlib.Path(__file__).with_name('sample.md').read_text()[4:])"),
        ("data/in.txt", "int(next(pathlib.Path('data').iterdir()).read_text()[4:])"),
    ],
)
def test_a_smaller_input_from_any_file_hides_nothing(project, name, size):
    benchmark = f"import pathlib, lib, sizes\nN = {size}\ndef bench_a(measure): measure(lambda: lib.work(N))"
    commit(project, {"b/bench_a.py": benchmark, "b/lib.py": FAST, "sizes.py": ""} | {name: "N = 10"})
    write(project, {"b/lib.py": SLOW, name: "N =  1"})
    assert slower(compare_until_settled()) == {"a"}


def test_the_heads_copy_of_a_moved_file_is_not_taken_for_the_bases(project):
    benchmark = "import lib\ndef bench_a(measure): measure(lambda: lib.work({}))"
    commit(project, {"b/z/perf/bench_a.py": benchmark.format(10), "lib.py": FAST})
    write(project, {"b/z/perf/bench_a.py": None, "b/a/perf/bench_a.py": benchmark.format(1), "lib.py": SLOW})
    assert slower(compare()) == {"a"}


def test_a_kernel_in_the_benchmarks_own_file_is_judged_although_a_helper_calls_it(project):
    benchmark = "\nimport util\ndef test_a(benchmark): benchmark(util.synced, work, 10)"
    commit(project, {"b/test_a.py": FAST + benchmark, "util.py": "def synced(f, n): f(n)"})
    write(project, {"b/test_a.py": SLOW + benchmark})
    assert slower(compare()) == {"a"}
