"""Finding the installed copies of the user's project, which neither side of `compare` may import."""

import configparser
import json
import re
import tomllib
from collections.abc import Collection, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname


class InstalledCopies(NamedTuple):
    files: set[Path]
    sources: set[Path]  # the further checkouts that they were installed from


def project_names(folder: Path) -> list[str]:
    """What the packaging files in this folder call their distribution."""
    names = []
    with suppress(OSError, ValueError):
        tables = tomllib.loads((folder / "pyproject.toml").read_text("utf-8-sig"))
        names.append(tables.get("project", {}).get("name"))
        names.append(tables.get("tool", {}).get("poetry", {}).get("name"))
    with suppress(ValueError, configparser.Error):
        parser = configparser.RawConfigParser()
        parser.read(folder / "setup.cfg", "utf-8-sig")
        names.append(parser.get("metadata", "name"))
    with suppress(OSError):
        script = (folder / "setup.py").read_text("utf-8", "replace")
        names += re.findall(r"""\bsetup\(.*?\bname\s*=\s*["']([\w.-]+)""", script, re.DOTALL)
    return [name for name in names if name and isinstance(name, str)]


def _source(wheel: metadata.Distribution) -> Path | None:
    """The folder that it was installed from, or in whose `dist` it was built."""
    url = urlsplit(json.loads(wheel.read_text("direct_url.json") or "{}").get("url", ""))
    if url.scheme != "file":
        return None
    path = Path(url2pathname(url.path)).resolve()
    if path.is_dir():
        return path
    return path.parent.parent if path.parent.name == "dist" else None


def _source_checkout(wheel: metadata.Distribution, subfolder: Path) -> Path | None:
    """The checkout from whose `subfolder` it was installed."""
    source = _source(wheel)
    if source is None or not subfolder.parts:
        return source
    return source.parents[len(subfolder.parts) - 1] if source.match(subfolder.as_posix()) else None


def installed_copies(checkouts: Collection[Path], changed: Sequence[str]) -> InstalledCopies:
    """Find what is installed under the project's name, or from one of its checkouts.

    A project in a subfolder counts only if it has changed, since it may be a vendored library.
    """
    subfolders = {Path(), *(parent for name in changed for parent in Path(name).parents)}
    wheels = []
    sources = set()
    for subfolder in subfolders:
        for name in {name for checkout in checkouts for name in project_names(checkout / subfolder)}:
            for wheel in metadata.distributions(name=name):
                wheels.append(wheel)
                if source := _source_checkout(wheel, subfolder):
                    sources.add(source)
    ours = {checkout / subfolder for checkout in checkouts for subfolder in subfolders}
    wheels += [wheel for wheel in metadata.distributions() if _source(wheel) in ours]
    files = (Path(str(file.locate())).resolve() for wheel in wheels for file in wheel.files or ())
    # The modules that an editable install brings only find the code.
    return InstalledCopies({file for file in files if "editable" not in file.name}, sources)
