"""Adding a run to a history. The names of its files are the format, which `docs/gate.md` describes."""

import errno
import hashlib
import json
import os
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import quote

from warpmeter.atomic import write_atomically
from warpmeter.errors import InputError
from warpmeter.reports.gate.formats import ONLY_KEY
from warpmeter.reports.gate.history import LABEL_FOLDER

_TIMESTAMP = "%Y%m%dT%H%M%S.%fZ"


def _write(folder: Path, stem: str, content: bytes) -> Path:
    file = folder / f"{stem}-{hashlib.sha256(content).hexdigest()[:12]}.json"
    try:
        write_atomically(file, content)
    except OSError as error:
        raise InputError(
            f"{folder}: {error.strerror}; give --history a folder that can be written"
        ) from error
    return file


def require_writable(history: Path) -> None:
    """A full disk passes: the run can still be judged."""
    try:
        _write(history, f".{os.urandom(8).hex()}", b"").unlink()
    except InputError as error:
        if getattr(error.__cause__, "errno", 0) not in (errno.ENOSPC, errno.EDQUOT):
            raise


def add(history: Path, file: Path, time: datetime) -> Path:
    return _write(history, time.strftime(_TIMESTAMP), file.read_bytes())


def add_accepted(history: Path, file: Path, after: datetime, label: str, only: Sequence[str] = ()) -> Path:
    """The name places it just `after` the newest run so far, whatever this machine's clock says."""
    folder = history / (LABEL_FOLDER + quote(label, safe=" ")) if label else history
    document = {key: value for key, value in json.loads(file.read_bytes()).items() if key != ONLY_KEY}
    content = json.dumps(document | ({ONLY_KEY: only} if only else {}), separators=(",", ":"))
    return _write(folder, f"accepted-{after + timedelta(microseconds=1):{_TIMESTAMP}}", content.encode())
