"""No id holds an absolute path."""

from dataclasses import replace
from pathlib import Path

import pytest

from tests.runner.helpers import on_posix
from tests.support.children import python
from tests.support.gate_runs import Project, ours, result, stored_as
from tests.support.repository import commit
from warpmeter.record import read_run
from warpmeter.runner.naming import stable_text
from warpmeter.runner.relative_paths import RelativePaths

pytestmark = on_posix
ROOT = "/usr/my project"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Path(ROOT, "data/a.txt"), "data/a.txt"),
        (Path(ROOT), "."),
        (f"{ROOT}/b/../data/a b.txt", "'data/a b.txt'"),
        ((1, [f"{ROOT}/a"], {"in": Path(ROOT, "b")}), "(1, ('a'), {'in': b})"),
        (f"--in={ROOT}/a --root={ROOT}", "'--in=a --root=.'"),
        (f"{ROOT}/a:{ROOT}/b", "'a:b'"),
        (f"-I{ROOT}/include n2_{ROOT}/a -L/usr/local/lib", "'-Iinclude n2_a -Llocal/lib'"),
        (f"file://{ROOT}/a", "'a'"),
        (f"{ROOT}/a".encode(), "b'a'"),
        ("/usr/share/models/small/weights.bin", "'small/weights.bin'"),
        ("--in=/usr/share/dict/words", "'--in=dict/words'"),
        ("/var/ada/weights.bin", "'weights.bin'"),
        ("/var/scratch/random/a.bin", "'a.bin'"),
        (Path("/absent/models/a.bin"), "models/a.bin"),
        *(
            (text, repr(text))
            for text in ("/", "/api/users", "a/usr/b", "https://example.com/usr/a", "/\0/a")
        ),
    ],
)
def test_a_path_in_a_parameter(monkeypatch, value, text):
    monkeypatch.setenv("HOME", "/var/ada")
    monkeypatch.setattr("tempfile.tempdir", "/var/scratch")
    assert stable_text(value, RelativePaths([ROOT])) == text


SOURCE = """
    import pathlib, pytest
    FILE = pathlib.Path(__file__).parent.parent / "data/a.txt"

    @pytest.mark.parametrize("file", [FILE, str(FILE.with_name("b.txt")), (str(FILE), 1)])
    def bench_plain(measure, file): measure(list)

    @pytest.mark.parametrize("file", [FILE], ids=str)
    def bench_named(measure, file): measure(list)

    @pytest.mark.parametrize(("fast", "file"), [(True, str(FILE))])
    def bench_case(measure, fast, file): measure(list)

    @pytest.fixture(params=[str(FILE)])
    def file(request): return request.param
    def bench_fixture(measure, file): measure(list)
"""


@pytest.mark.slow
def test_ids_are_relative_to_the_repository_from_any_folder(tmp_path):
    project = tmp_path / "my-prøject 1"
    commit(project, {"b/bench_a.py": SOURCE})
    python(project / "b", "warpmeter", "run", ".", "--out=../out")
    keys = {
        each.key.removeprefix("bench_a.py/").replace("/python", "")
        for each in read_run(project / "out").results
    }
    assert keys == {
        "plain/file=data/a.txt",
        "plain/file=data/b.txt",
        "plain/file=('data/a.txt', 1)",
        "named/case=data/a.txt",
        "case/case=True-data/a.txt",
        "fixture/file=data/a.txt",
    }


@pytest.mark.parametrize(
    ("params", "status"),
    [
        ({"file": "/home/ada/data/a.txt"}, 0),
        ({"file": "('/a/b', 1)"}, 0),
        ({"case": "file0"}, 0),
        ({"n": 1}, 1),
    ],
)
def test_an_id_of_format_2_that_held_a_path_is_not_missed(tmp_path, monkeypatch, params, status):
    kept = replace(result("cpu/bench_a.py/kept/python"), own=True)
    old = replace(kept, name="parse", params=params)
    project = Project(tmp_path, monkeypatch)
    stored_as(2, project.add([replace(ours(0), results=(kept, old))]))
    assert project.check(replace(ours(1), results=(kept,))).status == status
