"""Posting the verdict on a pull request, in one comment that each later run rewrites."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any
from urllib.error import HTTPError

from tools.action import api

PAGE = 100


def _our_comments(token: str, path: str) -> Iterator[dict[str, Any]]:
    """Anyone can paste our marker, and could later rewrite a verdict that we had put in their comment."""
    login = None
    with suppress(HTTPError):  # a workflow's or an app's token has no user, and comments as a bot
        login = api.call(token, "GET", "user")["login"]
    for page in count(1):
        comments = api.call(token, "GET", f"{path}?per_page={PAGE}&page={page}")
        for comment in comments:
            author = comment["user"] or {}
            if author.get("login") == login if login else author.get("type") == "Bot":
                yield comment
        if len(comments) < PAGE:
            return


def post(token: str, number: int, name: str, text: str) -> None:
    job = ascii([os.environ["GITHUB_WORKFLOW"], os.environ["GITHUB_JOB"], name])
    marker = f"<!-- warpmeter {hashlib.sha256(job.encode()).hexdigest()[:16]} -->"
    issues, body = f"repos/{os.environ['GITHUB_REPOSITORY']}/issues", {"body": f"{marker}\n{text}"}
    for comment in _our_comments(token, f"{issues}/{number}/comments"):
        if comment["body"].startswith(marker):
            api.call(token, "PATCH", f"{issues}/comments/{comment['id']}", body)
            return
    api.call(token, "POST", f"{issues}/{number}/comments", body)
