"""GitHub's REST API."""

import json
import os
from http.client import HTTPException
from typing import Any
from urllib.request import Request, urlopen

ODD_REPLY = (ValueError, LookupError, TypeError, HTTPException)  # as from a proxy that sends a page


def call(token: str, method: str, path: str, body: object = None) -> Any:
    content = None if body is None else json.dumps(body).encode()
    headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
    request = Request(f"{os.environ['GITHUB_API_URL']}/{path}", content, headers, method=method)
    request.add_unredirected_header("Authorization", f"Bearer {token}")
    with urlopen(request, timeout=30) as response:
        return json.load(response)
