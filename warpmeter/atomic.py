"""Writing a file so that a reader finds either the old one or the whole new one."""

import os
from contextlib import suppress
from pathlib import Path


def write_atomically(path: Path, content: bytes, sync: bool = True) -> None:
    """Each writer has a hidden file of its own until that is whole, so no lock is needed."""
    scratch = path.with_name(f".{os.urandom(8).hex()}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with scratch.open("wb") as file:
            file.write(content)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            scratch.unlink()
