"""`warpmeter compare`, with real repositories and workers."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from tests.runner.helpers import GOOD, compare, on_posix, survivors, verdicts
from tests.support.children import ROOT, child_environment, python
from tests.support.gate_runs import warpmeter
from tests.support.repository import commit, every_file, git, write
from warpmeter.runner.checkouts import copy_working_tree


@pytest.mark.slow
def test_a_regression_in_a_src_layout_fails_and_the_repository_is_untouched(tmp_path):
    folder = tmp_path / "project"
    library = "import time\ndef work(): time.sleep({})"
    benchmarks = "from lib import work\ndef bench_work(measure): measure(work)\n"
    base = commit(folder, {"src/lib.py": library.format(0.001), "b/bench_a.py": benchmarks})
    write(folder, {"src/lib.py": "stashed"})
    git(folder, "stash")
    write(folder, {"src/lib.py": library.format(0.02), "b/bench_new.py": GOOD, "staged": ""})
    git(folder, "add", "staged")
    before = every_file(folder)
    done = python(folder, "warpmeter", "compare", "b", "--base", "main", "--json", "--out", tmp_path / "out")
    assert done.returncode == 1, done.stderr
    assert every_file(folder) == before
    work, new = rows = json.loads(done.stdout)
    assert (work["verdict"], work["fails"], new["verdict"]) == ("regressed", True, "new")
    assert work["head_seconds"] > 2 * work["base_seconds"] >= 0.002 and work["pairs"] >= 5
    assert json.loads((tmp_path / "out/compare.json").read_text()) == rows
    said = (tmp_path / "out/compare.md").read_text()
    assert (
        f"{base[:7]} with uncommitted changes is compared with its base {base[:7]}" in said
        and "x slower |" in said
    )


FINDER = """
    import importlib.util, sys
    sys.path.append({root!r} + "/by pth")
    class Finder:
        @staticmethod
        def find_spec(name, path=None, target=None):
            if name == "by_finder":
                return importlib.util.spec_from_file_location(name, {root!r} + "/odd/name/__init__.py")
    sys.meta_path.append(Finder)
"""
OWN_CODE = """
    import os, pathlib, subprocess, sys
    import by_path, by_pth, by_finder.inner, in_src, at_root, built, sub.module
    from in_environment import SIDE as THIRD_PARTY

    def bench_a(measure):
        import spaced.late
        child = subprocess.getoutput(f'"{sys.executable}" -c "import by_finder; print(by_finder.SIDE)"')
        modules = by_path, by_pth, by_finder, by_finder.inner, in_src, at_root, built, sub.module, spaced.late
        assert os.environ["URL"] == "sqlite:////" and pathlib.Path("outside/file").exists()
        data = pathlib.Path(os.environ["DATA"]).read_text()
        assert {module.SIDE for module in modules} == {child.strip(), data, "SIDE!"}
        measure(list)
"""


@pytest.mark.slow
def test_each_side_imports_its_own_code_however_it_is_installed(project, monkeypatch):
    def files(side):
        names = (
            "python/by_path",
            "by pth/by_pth",
            "odd/name/__init__",
            "odd/name/inner",
            "src/in_src",
            "at_root",
        )
        modules = {f"{name}.py": f"SIDE = {side!r}" for name in (*names, "by pth/spaced/late")}
        return modules | {"data": side, "b/bench_a.py": OWN_CODE.replace("SIDE!", side)}

    commit(project.parent / "sub", {"module.py": "SIDE = 'base'"})
    write(project.parent, {"far/file": ""})
    (project / "outside").symlink_to("../far")
    settings = "[project]\nname = 'mine'\n[tool.pytest.ini_options]\nfilterwarnings = ['error']"
    others = {".gitignore": ".venv\nbuilt.py", "pyproject.toml": settings, "src/types.py": "raise SystemExit"}
    commit(project, files("base") | others)
    monkeypatch.setenv("URL", "sqlite:////")
    git(project, "submodule", "add", "../sub")
    commit(project, {})
    write(project, files("head") | {"sub/module.py": "SIDE = 'head'", "built.py": "SIDE = 'stale'"})
    site = project / ".venv/lib/site-packages"
    installed = {"in_src.py": "SIDE = 'installed'", "in_environment.py": "SIDE = 0"}
    write(
        site,
        installed
        | {"sitecustomize.py": FINDER.format(root=str(project)) + f"    sys.path.append({str(site)!r})"},
    )
    write(project.parent / "site-packages", {"sitecustomize.py": (site / "sitecustomize.py").read_text()})
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([os.environ["PYTHONPATH"], "python"]))
    monkeypatch.setenv("DATA", str(project / "data"))
    build = (
        f"\"{sys.executable}\" -c \"import at_root; open('built.py', 'w').write('SIDE = %r' % at_root.SIDE)\""
    )
    done = compare("b", "--build", build)
    assert verdicts(done) == {"bench_a.py/a": "unclear"}, done.err
    assert (project / "built.py").read_text() == "SIDE = 'stale'"


def _wheel(name, url):
    files = {
        "METADATA": f"Name: {name}\nVersion: 1",
        "RECORD": "lib.py,,",
        "direct_url.json": json.dumps({"url": url}),
    }
    return {f"{name}-1.dist-info/{file}": text for file, text in files.items()} | {"lib.py": "old = 1"}


@pytest.mark.slow
@pytest.mark.parametrize("how", ["copy", "origin", "wheel", "name", "path", "library"])
def test_code_that_is_not_the_sides_own_is_refused(project, how):
    loads = {
        "path": f"spec = u.spec_from_file_location('lib', {str(project / 'python/lib.py')!r})\n"
        "    sys.modules['lib'] = u.module_from_spec(spec)",
        "library": f"ctypes.CDLL({str(project / 'ignored.so')!r})",
    }
    benchmark = "import ctypes, importlib.util as u, sys\ndef bench_a(measure):\n"
    benchmark += f"    {loads.get(how, 'import lib')}\n"
    files = {"b/bench_a.py": benchmark + "    measure(list)", "pyproject.toml": "[project]\nname = 'my.lib'"}
    commit(project, files | {"python/lib.py": "a = 1", ".gitignore": "*.so"})
    write(project, {"python/lib.py": "a = 2"})
    installed = {
        "copy": {"lib.py": "a = 2"},
        "origin": _wheel("other", project.as_uri()),
        "wheel": _wheel("other", (project / "dist/other.whl").as_uri()),
        "name": _wheel("my_lib", ""),
    }
    write(project.parent / "site-packages", installed.get(how, {}))
    if how == "library":
        if sys.platform != "linux":
            pytest.skip("the library is one of Linux")
        shutil.copy(pytest.importorskip("msgspec._core").__file__, project / "ignored.so")
    done = compare()
    assert done.status == 2 and "not its own copy" in done.err, done.err


@pytest.mark.slow
@pytest.mark.parametrize("how", ["worktree", "clone"])
def test_an_editable_install_of_another_checkout_is_redirected(project, how):
    def files(side):
        benchmark = f"import lib\ndef bench_a(measure): measure(list, verify=lambda: lib.SIDE == {side!r})"
        return {"python/lib.py": f"SIDE = {side!r}", "b/bench_a.py": benchmark}

    other = project.parent / "other"
    setup = "setup(\n    name='lib')" if how == "clone" else ""
    commit(project, files("base") | {"setup.py": setup})
    git(project, *(["worktree", "add", "--detach"] if how == "worktree" else ["clone", "."]), other)
    write(project, files("head"))
    write(other, files("other"))
    site = {"sitecustomize.py": f"import sys; sys.path.append({str(other / 'python')!r})"}
    wheel = {
        name: text for name, text in _wheel("lib", other.as_uri()).items() if "/" in name and how == "clone"
    }
    write(project.parent / "site-packages", site | wheel)
    assert verdicts(compare()) == {"bench_a.py/a": "unclear"}


def test_the_head_gets_no_stale_cache_and_no_environment(tmp_path):
    commit(tmp_path / "project", {"a.py": "", "deleted.py": ""})
    untracked = {
        "__pycache__/a.nbc": "",
        "env/pyvenv.cfg": "",
        "env/big": "",
        "new.py": "",
        "deleted.py": None,
    }
    write(tmp_path / "project", untracked)
    copy_working_tree(tmp_path / "project", tmp_path / "head")
    assert {file.name for file in (tmp_path / "head").iterdir()} == {"a.py", "new.py"}


BASE = """
    import os, pytest
    def bench_same(measure): measure(list)
    def bench_crashes(measure): measure(list)
    def bench_wrong(measure): measure(list)
    def bench_wrong_in_teardown(measure): measure(list)
    def bench_skips(measure): measure(list)
    def bench_mended(measure): measure(lambda: 1 / 0)
    def bench_removed(measure): measure(list)
    def bench_redefined(measure): measure(list)
    def bench_x(measure): measure(list)
    def bench_never(measure): pytest.skip("no")
    def bench_left_out(measure): os.abort()
"""
HEAD = """
    import itertools, os, pytest
    @pytest.fixture
    def bad():
        yield
        assert False
    def bench_crashes(measure):
        calls = itertools.count()
        measure(lambda: next(calls) < 9 or os._exit(0))
    def bench_wrong(measure): measure(list, verify=lambda: False)
    def bench_wrong_in_teardown(measure, bad): measure(list)
    @pytest.mark.skip
    def bench_skips(measure): measure(list)
    def bench_mended(measure): measure(list)
    @pytest.mark.version(2)
    def bench_redefined(measure): measure(list)
    def bench_x(measure): measure(list)
    def test_x(measure): measure(list)
    def bench_never(measure): pytest.skip("no")
    def bench_left_out(measure): os.abort()
    def bench_same(measure):
        print("chatter", os.write(1, b"more"))
        measure(list)
"""


@pytest.mark.slow
def test_every_way_in_which_the_sides_can_differ(project):
    commit(project, {"b/bench_a.py": BASE, "b/bench_hidden.py": GOOD, "b/bench_broken.py": GOOD})
    skips = "import pytest\npytest.importorskip('absent')\n" + GOOD
    write(project, {"b/bench_a.py": HEAD, "b/bench_hidden.py": skips, "b/bench_broken.py": "import absent"})
    done = compare("b", "-k", "not left_out")
    wanted = {
        "unclear": "a.py/same a.py/bench_x",
        "failed": "a.py/crashes a.py/wrong a.py/wrong_in_teardown a.py/skips hidden.py/a broken.py/import",
        "unjudged": "a.py/mended",
        "removed": "a.py/removed broken.py/a",
        "redefined": "a.py/redefined",
        "new": "a.py/test_x",
        "skipped": "a.py/never hidden.py/import",
    }
    assert verdicts(done) == {
        f"bench_{key}": verdict for verdict, keys in wanted.items() for key in keys.split()
    }
    assert done.status == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["b", "--base=absent"], "'absent' is not a commit"),
        (["b", "--base=--all"], "is not a commit"),
        (["absent"], "not a Python file"),
        (["b", ".."], "outside"),
        ([".."], "not a git repository"),
        (["new"], "the base has none"),
        (["ignored"], "git ignores"),
        (["b", "--build=exit 3"], "status 3 on the base"),
        (["b", "--budget=nan"], "--budget"),
        (["b/bench_a.py::bench_b"], "no benchmark is called"),
        (["b", "-k", "absent"], "nothing to measure"),
    ],
)
def test_what_cannot_be_compared_gets_status_2_and_replaces_the_last_verdict(project, arguments, cause):
    commit(project, {"b/bench_a.py": GOOD, ".gitignore": "ignored"})
    write(project, {"new/bench_a.py": GOOD, "ignored/bench_a.py": GOOD, "../out/compare.md": "Passed"})
    done = warpmeter("compare", "--base=HEAD", "--out=../out", *arguments)
    assert done.status == 2 and cause in done.err and done.err.count("\n") == 1, done.err
    assert (project / "../out/compare.md").read_text().startswith("**Not decided")


@pytest.mark.slow
def test_a_hang_is_a_failure(project, monkeypatch):
    commit(project, {"b/bench_a.py": GOOD})
    write(project, {"b/bench_a.py": "import time\ndef bench_a(measure): time.sleep(99)"})
    monkeypatch.setenv("WARPMETER_TIMEOUT", "8")
    done = compare()
    assert done.status == 1 and "hung" in done.out


WAITING = """
    import os, pathlib, time
    def bench_a(measure):
        pathlib.Path({0!r} + ".part").write_text(str(os.getpid()))
        os.rename({0!r} + ".part", {0!r})
        time.sleep(120)
"""


@pytest.mark.slow
@on_posix
@pytest.mark.parametrize("ending", [signal.SIGINT, getattr(signal, "SIGKILL", None)])
def test_an_interrupted_job_leaves_nothing_behind(tmp_path, ending):
    commit(folder := tmp_path / "project", {"bench_a.py": WAITING.format(str(tmp_path / "pids"))})
    (scratch := tmp_path / "scratch").mkdir()
    before = every_file(folder)
    with subprocess.Popen(
        [sys.executable, "-m", "warpmeter", "compare", ".", "--base=HEAD"],
        cwd=folder,
        env=child_environment() | {"PYTHONPATH": str(ROOT), "TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not (tmp_path / "pids").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(ending)
    assert process.returncode == (2 if ending == signal.SIGINT else -ending)
    assert survivors(tmp_path) == [] and every_file(folder) == before
    deadline = time.monotonic() + 20
    while any(scratch.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(scratch.iterdir())


@pytest.mark.slow
def test_a_thread_of_a_broken_conftest_does_not_hold_back_its_error(project):
    conftest = (
        "import threading\nthreading.Thread(target=threading.Event().wait).start()\nraise OSError('no data')"
    )
    commit(project, {"b/bench_a.py": GOOD})
    write(project, {"b/conftest.py": conftest})
    answer = compare()
    assert answer.status == 2
    assert "no data" in answer.said


@pytest.mark.slow
def test_it_works_from_a_hook_in_a_linked_worktree(project, monkeypatch):
    benchmark = (
        "import lib, os\ndef bench_a(measure): measure(lib.work, verify=lambda: not os.getenv('GIT_DIR'))"
    )
    commit(project, {"b/bench_a.py": benchmark, "lib.py": "work = list"})
    linked = project.parent / "linked"
    git(project, "worktree", "add", "--detach", linked)
    monkeypatch.chdir(linked)
    monkeypatch.setenv("GIT_DIR", str(project / ".git/worktrees/linked"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(project / ".git/worktrees/linked/index"))
    before = every_file(project)
    assert verdicts(compare()) == {"bench_a.py/a": "unclear"}
    assert every_file(project) == before


@pytest.mark.slow
def test_it_works_with_tmpdir_inside_the_repository(project, monkeypatch):
    commit(
        project,
        {"b/bench_a.py": "import lib\ndef bench_a(measure): measure(lib.work)", "lib.py": "work = list"},
    )
    write(project, {"tmp/other": "", "pytest.ini": "", "conftest.py": ""})
    monkeypatch.setenv("TMPDIR", str(project / "tmp"))
    monkeypatch.setattr("tempfile.tempdir", None)
    done = compare("b", "--build=! git status && test ! -e tmp/warpmeter-*")
    assert verdicts(done) == {"bench_a.py/a": "unclear"}, done.err
    assert [file.name for file in (project / "tmp").iterdir()] == ["other"]


@pytest.mark.slow
@pytest.mark.parametrize("where", ["def bench_a(measure): ", ""])
def test_a_side_that_gets_no_context_names_the_compute_mode(project, where):
    error = "RuntimeError('CUDA error: CUDA-capable device(s) is/are busy or unavailable')"
    commit(project, {"b/bench_a.py": f"{where}raise {error}"})
    done = compare()
    assert done.status == 2
    assert "EXCLUSIVE_PROCESS" in done.err and "--build" not in done.err


@pytest.mark.slow
@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_loaded_host_is_named(project, monkeypatch, is_loaded):
    commit(project, {"b/bench_a.py": GOOD})
    monkeypatch.setattr("psutil.cpu_percent", lambda *_, **__: [100 * is_loaded] * os.cpu_count())
    assert ("The host was loaded" in compare().said) == is_loaded
