"""Where the user's commits are on the web. No address keeps a login, a token or a query."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from warpmeter.git import GitError, git
from warpmeter.record.charts import Links

_HOST = r"(?P<host>[a-z0-9-]+(\.[a-z0-9-]+)*)"
_PROJECT = r"/*(?P<project>[\w.+~-]+(/[\w.+~-]+?)+)(\.git)?/*([?#].*)?"
_URL = re.compile(rf"(?P<scheme>[a-z+]+)://(.*@)?{_HOST}(?P<port>:\d+)?/{_PROJECT}", re.IGNORECASE | re.ASCII)
_SCP_LIKE = re.compile(rf"([^/]*@)?{_HOST}:{_PROJECT}", re.IGNORECASE | re.ASCII)
# The public hosts have other names for SSH, and people add a suffix to choose a key.
_PUBLIC_HOST = re.compile(r"(?:ssh\.|altssh\.|www\.)?(git(?:hub|lab))(?:\.com)?(?:-[\w-]+)?")
_ROUTES = {"github": "", "gitlab": "/-"}


def links_of(address: str, kind: str = "") -> Links | None:
    """Give the links of a repository's address. Without a `kind`, its host must name GitHub or GitLab."""
    found = _URL.fullmatch(address) or _SCP_LIKE.fullmatch(address)
    if not found:
        return None
    parts = found.groupdict()
    host = parts["host"].lower()
    kind = kind or next((name for name in _ROUTES if name in host), "")
    if not kind:
        return None
    if parts.get("scheme") in ("http", "https"):
        server = f"{parts['scheme']}://{host}{parts['port'] or ''}"
    elif public := _PUBLIC_HOST.fullmatch(host):
        server = f"https://{public[1]}.com"
    else:
        server = f"https://{host}"
    project = f"{server}/{parts['project']}{_ROUTES[kind]}"
    return Links(commit=f"{project}/commit/", compare=f"{project}/compare/")


def _addresses(folders: Sequence[Path]) -> Iterator[tuple[str, str]]:
    """The addresses that may be the project's, each with its kind if that is known, the likeliest first."""
    if "GITHUB_REPOSITORY" in os.environ:
        server = os.environ.get("GITHUB_SERVER_URL", "https://github.com")
        yield f"{server}/{os.environ['GITHUB_REPOSITORY']}", "github"
    yield os.environ.get("CI_PROJECT_URL", ""), "gitlab"
    for folder in folders:
        try:
            for remote in sorted(git(folder, "remote").splitlines(), key=lambda name: name != "origin"):
                yield git(folder, "remote", "get-url", "--", remote), ""
        except GitError:  # it is in no repository
            continue


def find_links(folders: Sequence[Path]) -> Links | None:
    """Find the project by CI's variables, or else by the remotes of the folders' repositories."""
    return next(filter(None, (links_of(address, kind) for address, kind in _addresses(folders))), None)
