"""Shared libraries made by g++, kept in the product's cache under a hash of their source."""

import subprocess
import tempfile
from pathlib import Path

from warpmeter.cache import cached, entry


def gxx(source, *options, suffix=".cpp"):
    """Compile `source`, and return the bytes of the shared library."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, f"source{suffix}")
        library = Path(folder, "library.so")
        file.write_bytes(source if isinstance(source, bytes) else source.encode())
        done = subprocess.run(
            ["g++", "-shared", "-fPIC", *options, file, "-o", library], capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"g++ failed: {done.stderr}")
        return library.read_bytes()


def library(key_parts, make):
    """The path of the library that `make` gives, which is called only once for each key."""
    key = ["mock driver", *key_parts]
    cached(key, make)
    return entry(key)  # the loader ignores the checksum at its end
