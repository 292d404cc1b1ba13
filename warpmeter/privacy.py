"""Making error text fit to store and to post: it names no user and holds no secret."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

MASK = "***"
MAX_CHARACTERS = 4000  # of a message; nothing shows more
MIN_SECRET = 4  # characters
# pytest shortens a long value, and `repr` escapes one, so any part of a secret that is this long is masked.
MIN_PART = 8

_SECRET_NAME = re.compile(
    r"(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|KEY|CREDENTIAL|COOKIE|AUTHORIZATION)S?\d*(_|$)"
    r"|(^|_)(PASS|PW|AUTH|PAT|JWT|DSN|(WEB)?HOOK_URL|WEBHOOK|CONNECTION_STRING)(_|$)|_PWD$",
    re.IGNORECASE,
)
_SWITCH = re.compile(r"true|false|none|null|auto|\d{1,5}", re.IGNORECASE)
_URL_LOGIN = re.compile(r"(?<=://)[^\s/]+(?=@)")
_ENVIRONMENT = re.compile(r"environ\(\{.*?(\}\)|$)")
_PATH_START = r"(?:file://|(?<=-[A-Za-z])|(?<![\w/\\.~])(?!//))(?:[A-Za-z]:)?"
# A user's name may have a space in it.
_HOME = re.compile(
    _PATH_START + r"""[/\\]+(?:home|Users)[/\\]+(?:[^\s/\\'"]+ [^\s/\\'":]+(?=[/\\])|[^\s/\\'"]+)"""
)
_QUOTED_FOLDERS = re.compile(r"""(?<=['"])(?:file://|~|[A-Za-z]:)?[/\\][^'"]*[/\\](?=[^'"/\\]+['"])""")
_FOLDERS = re.compile(rf"""(?:~(?:[/\\]+[^\s/\\'"]+)*|{_PATH_START}(?:[/\\]+[^\s/\\'"]+)+)[/\\]+""")

_VARIABLES_AT_START = dict(os.environ)  # a benchmark may take a secret out of the environment


def _secrets(variables: Mapping[str, str]) -> Iterator[str]:
    """The values that look secret, by their variable's name or as the login of a URL."""
    for name, value in variables.items():
        if _SECRET_NAME.search(name) and not _SWITCH.fullmatch(value):
            yield " ".join(value.split())
        for login in _URL_LOGIN.findall(value):
            if ":" in login:
                yield login.partition(":")[2]


def _without_secrets(text: str) -> str:
    parts: set[str] = set()
    for secret in {*_secrets(_VARIABLES_AT_START), *_secrets(os.environ)}:
        if len(secret) >= MIN_SECRET:
            starts = range(max(len(secret) - MIN_PART, 0) + 1)
            parts.update(secret[start : start + MIN_PART] for start in starts)
    characters = list(text)
    for start in range(len(text)):
        for end in range(start + MIN_SECRET, start + MIN_PART + 1):
            if text[start:end] in parts:
                characters[start:end] = "\0" * len(text[start:end])
    return re.sub("\0+", MASK, "".join(characters))


def _without_home(text: str) -> str:
    home = Path(os.path.expanduser("~"))  # noqa: PTH111  (`Path.home` raises for a user who has none)
    if home.name:
        text = re.sub(rf"{_PATH_START}{re.escape(str(home))}(?![\w-])", "~", text)
    text = _HOME.sub("~", text)
    user = os.environ.get("USER") or os.environ.get("USERNAME") or home.name
    if user:  # as in /scratch/ada, or /tmp/pytest-of-ada
        text = re.sub(rf"(?<!\w)(/(?:\S*[/_-])?){re.escape(user)}(?![\w.])", rf"\1{MASK}", text)
    return text


def masked(text: str) -> str:
    """Mask the secrets and home folders in a text."""
    return _without_home(_URL_LOGIN.sub(MASK, _without_secrets(text)))


def scrub(message: str) -> str:
    """Put a message on one line, mask its secrets, and cut each absolute path to its last part."""
    text = " ".join(message.split())[:MAX_CHARACTERS]
    text = _ENVIRONMENT.sub("environ(...)", text)
    text = _QUOTED_FOLDERS.sub("", masked(text))
    return _FOLDERS.sub("", text)
