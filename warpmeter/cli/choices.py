"""Reading the choices of `warpmeter run`: families, devices and the folder."""

import os
import re
import shlex
from datetime import datetime
from importlib import resources
from pathlib import Path
from typing import Any

from warpmeter.errors import InputError
from warpmeter.hardware.devices import Gpu
from warpmeter.record.files import JOURNAL_FILE, RUN_FILE
from warpmeter.runner.job import Chosen

SUITE = Path(str(resources.files("warpmeter.benchmarks"))).resolve()
SUSTAIN, MEMORY = "sustain", "memory"  # which --sustain and --expect add
INTERCONNECT = "interconnect"
_FIRST = ("fma", "divergence", "launch", "latency")
_LAST = "tensor"  # it warms the card, and its power cap would lower the clock of the rows that follow


def _listed(texts: list[str]) -> list[str]:
    return [word for text in texts for word in text.lower().replace(",", " ").split()]


def families(only: list[str]) -> tuple[str, ...]:
    found = sorted(file.stem.removeprefix("bench_") for file in SUITE.glob("bench_*.py"))
    known = [*_FIRST, *(family for family in found if family not in (*_FIRST, _LAST, SUSTAIN, MEMORY)), _LAST]
    wanted = _listed(only)
    for family in wanted:
        if family not in known:
            raise InputError(f"no family is called {family!r}; choose from {', '.join(known)}")
    return tuple(family for family in known if family in wanted or not wanted)


def keyword_family(keyword: str) -> str:
    """How a run lists its -k among its families. The gate then takes it for a selection of its own."""
    return f"-k {keyword}"


def device_words(texts: list[str]) -> list[str]:
    """Each `--device` as "cpu", "all", "gpuN" or a UUID."""
    words = []
    for word in _listed(texts):
        if re.fullmatch(r"(gpu)?[0-9]{1,4}", word):
            words.append(f"gpu{int(word.removeprefix('gpu'))}")
        elif re.fullmatch(r"(gpu|mig)-[0-9a-f-]{4,36}", word):
            words.append(word[:3].upper() + word[3:])
        elif word in ("cpu", "all"):
            words.append(word)
        else:
            raise InputError(f"--device takes cpu, all, or a GPU's number or UUID, not {word!r}")
    return words


def _by_uuid(word: str, known: list[Gpu]) -> Gpu:
    """The GPU whose UUID begins so. A MIG instance that CUDA did not list joins `known`."""
    from warpmeter.hardware.machine import hidden_slice

    found = [gpu for gpu in known if gpu.uuid[3:].startswith(word[3:])]
    if not found and word.startswith("MIG") and (hidden := hidden_slice(word, f"gpu{len(known)}")):
        known.append(hidden)
        return hidden
    if len(found) != 1:
        uuids = ", ".join(gpu.uuid for gpu in found or known)
        raise InputError(f"{word} names {len(found) or 'no'} GPU{'s' * bool(found)}; give one of {uuids}")
    return found[0]


def gpus(words: list[str], visible: list[Gpu]) -> list[Gpu]:
    names, known = [gpu.device for gpu in visible], list(visible)
    for word in words:
        if word.startswith("gpu") and word not in names:
            raise InputError(f"there is no GPU {word[3:]}; the visible ones are 0 to {len(names) - 1}")
    chosen = {*words, *(_by_uuid(word, known).device for word in words if "-" in word)}
    return [gpu for gpu in known if "all" in chosen or gpu.device in chosen]


def claim_folder(out: Path | None, started: datetime) -> Path:
    """Make the run's folder, and take it so that no other run can, even one started in the same instant."""
    folder = out or Path("results", f"{started:%Y%m%dT%H%M%SZ}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / RUN_FILE).exists() and _create(folder / JOURNAL_FILE):
            return folder
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}; choose another --out") from None
    if out:
        raise InputError(f"{out} already holds a run, and a run is never overwritten; choose another --out")
    return claim_folder(folder.with_name(f"{folder.name}-{os.urandom(4).hex()}"), started)


def _create(file: Path) -> bool:
    try:
        file.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def command(paths: list[Chosen], keyword: str, options: dict[str, Any]) -> str:
    """The command that repeats the run, with no absolute path in it."""
    words = [(path.name if path.is_absolute() else str(path)) + test for path, test in paths]
    words += ["-k", keyword] * bool(keyword)
    for name, given in options.items():
        for value in given if isinstance(given, list) else [given]:
            words += [] if not value else [f"--{name}"] if value is True else [f"--{name}", str(value)]
    return shlex.join(["warpmeter", "run", *words])
