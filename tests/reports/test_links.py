"""The addresses of commits, from a remote or from CI's variables."""

import pytest

from tests.support.repository import commit, git
from warpmeter.reports.links import find_links, links_of

GITHUB = "https://github.com/acme/kernels/commit/"


@pytest.mark.parametrize(
    ("remote", "expected"),
    [
        ("https://github.com/acme/kernels", GITHUB),
        ("https://github.com/acme/kernels.git/", GITHUB),
        ("git@github.com:acme/kernels.git", GITHUB),
        ("git@github.com-work:acme/kernels.git", GITHUB),
        ("ssh://git@ssh.github.com:443/acme/kernels.git", GITHUB),
        ("https://x-access-token:SECRET@github.com/acme/kernels.git", GITHUB),
        ("https://me:SE@CR/ET@github.com/acme/kernels.git?private_token=SECRET", GITHUB),
        ("git@gitlab.com:acme/gpu/kernels.git", "https://gitlab.com/acme/gpu/kernels/-/commit/"),
        (
            "https://ci:SECRET@gitlab.example.org:8443/a/b.git",
            "https://gitlab.example.org:8443/a/b/-/commit/",
        ),
        ("ssh://git@gitlab.example.org:2222/a/b.git", "https://gitlab.example.org/a/b/-/commit/"),
        ("https://example.org/acme/kernels.git", None),
        ("/srv/github/acme/kernels.git", None),
        ('https://github.com/acme/"><script>', None),
        ("", None),
    ],
)
def test_a_remote_gives_its_web_address_without_credentials(remote, expected):
    links = links_of(remote)
    assert (links and links.commit) == expected


def test_cis_variables_come_before_the_remote_and_origin_before_other_remotes(tmp_path, monkeypatch):
    for name in ("GITHUB_REPOSITORY", "CI_PROJECT_URL"):
        monkeypatch.delenv(name, raising=False)
    assert find_links([tmp_path]) is None
    commit(tmp_path, {})
    git(tmp_path, "remote", "add", "fork", "git@github.com:someone/kernels.git")
    git(tmp_path, "remote", "add", "origin", "git@github.com:acme/kernels.git")
    assert find_links([tmp_path]).to_range("a1", "b2") == "https://github.com/acme/kernels/compare/a1...b2"
    monkeypatch.setenv("CI_PROJECT_URL", "https://code.example.org/acme/kernels")
    assert find_links([tmp_path]).to_commit("a1") == "https://code.example.org/acme/kernels/-/commit/a1"
    monkeypatch.setenv("GITHUB_SERVER_URL", "https://hub.example.org")
    monkeypatch.setenv("GITHUB_REPOSITORY", "a/b")
    assert find_links([tmp_path]).to_commit("a1") == "https://hub.example.org/a/b/commit/a1"
