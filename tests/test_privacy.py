"""What error text may hold once it is stored."""

import pytest

from tests.support.children import python
from tests.support.repository import write
from warpmeter.privacy import scrub

TOKEN = "hf_MADEUP0123456789abcdefghij"


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    monkeypatch.setenv("HOME", "/srv/people/Some User")
    monkeypatch.setenv("USER", "ada")
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setenv("PGPASSWORD", "hunter2")
    monkeypatch.setenv("signing_key", "first-line-of-it\nsecond-line-of-it")
    monkeypatch.setenv("INDEX_URL", "https://bot:opensesame@example.com/simple")
    monkeypatch.setenv("MAX_TOKENS", "4096")
    monkeypatch.setenv("USE_AUTH", "false")
    monkeypatch.setenv("GIT_AUTHOR_DATE", "yesterday")


@pytest.mark.parametrize(
    ("message", "stored"),
    [
        (f"['curl', '--token', '{TOKEN}']", "['curl', '--token', '***']"),
        (f"assert '{TOKEN[:12]}...{TOKEN[-9:]}' == ''", "assert '***...***' == ''"),
        ("wrong password hunter2", "wrong password ***"),
        (repr("first-line-of-it\nsecond-line-of-it"), "'***\\n***'"),
        ("the login opensesame failed", "the login *** failed"),
        ("GET https://me:other@example.com/a/b", "GET https://***@example.com/a/b"),
        (
            "assert 'A' in environ({'USER': 'alice'}) + where",
            "assert 'A' in environ(...) + where",
        ),
        ("No such file: '/home/Some User/private project/data.bin'", "No such file: 'data.bin'"),
        ("cannot open file:///home/someuser/x.bin", "cannot open x.bin"),
        ("cannot write to /home/someuser", "cannot write to ~"),
        ("cannot write to /srv/people/Some User", "cannot write to ~"),
        ("nvcc -I/home/bob/inc -L/opt/x/lib", "nvcc -Iinc -Llib"),
        ("no /tmp/pytest-of-ada, nor /scratch/ada", "no pytest-of-***, nor ***"),
        ("PATH is /usr/bin:/home/someuser/bin", "PATH is bin"),
        (r"no 'C:\\Users\\Some User\\x.bin'", "no 'x.bin'"),
        (r"no C:\Users\Some User\x.bin", "no x.bin"),
        ("in /opt/builds/someuser/lib.py,\n  line 3", "in lib.py, line 3"),
    ],
)
def test_secrets_and_users_are_masked(message, stored):
    assert scrub(message) == stored


@pytest.mark.parametrize(
    "message",
    [
        "4096 is false since yesterday",
        "see https://example.com/home/docs/a",
        "GB/s or data/a.txt",
        "1 / 0",
    ],
)
def test_other_text_stays(message):
    assert scrub(message) == message


@pytest.mark.slow
def test_no_file_of_a_run_holds_a_secret(tmp_path):
    source = """
        import os, subprocess
        def bench_env(measure): assert "MODEL_DIR" in os.environ
        def bench_fetch(measure): subprocess.run(["false", os.environ.pop("HF_TOKEN")], check=True)
        def bench_home(measure): open(os.path.expanduser("~/private project/data.bin"))
        def bench_crash(measure): os.write(2, os.environ["PGPASSWORD"].encode()), os._exit(3)
    """
    write(tmp_path, {"bench_a.py": source, "bench_b.py": "import os\nraise OSError(os.environ['HF_TOKEN'])"})
    done = python(tmp_path, "warpmeter", "run", ".", "--quick", "--out=out", "--history=history")
    assert done.returncode == 1
    files = [file for file in tmp_path.glob("*/*") if file.suffix in (".json", ".md", ".html", ".csv")]
    stored = "".join(file.read_text(encoding="utf-8") for file in files)
    assert "CalledProcessError" in stored
    assert [text for text in ("MADEUP", "hunter2", "Some User", "private project") if text in stored] == []
