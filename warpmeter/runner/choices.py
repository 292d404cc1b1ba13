"""What the user asks of `warpmeter run`: its options, and the families and GPUs that they name."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from warpmeter.errors import InputError
from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.machine import hidden_slice
from warpmeter.record.model import SUSTAIN
from warpmeter.runner.job import SUITE, Chosen

MEMORY = "memory"  # the family that --expect adds
INTERCONNECT = "interconnect"
_FIRST = ("fma", "divergence", "launch", "latency")
_LAST = "tensor"  # it warms the card, and its power cap would lower the clock of the rows that follow


def _words(texts: Sequence[str]) -> list[str]:
    """The words of an option that may repeat, and that may hold a list."""
    return [word for text in texts for word in text.lower().replace(",", " ").split()]


def families(only: Sequence[str] = ()) -> tuple[str, ...]:
    """The suite's families that `--only` names, or else all, in the order in which they run."""
    found = sorted(file.stem.removeprefix("bench_") for file in SUITE.glob("bench_*.py"))
    middle = [family for family in found if family not in (*_FIRST, _LAST, SUSTAIN, MEMORY)]
    known = [*_FIRST, *middle, _LAST]
    wanted = _words(only) or known
    for family in wanted:
        if family not in known:
            raise InputError(f"no family is called {family!r}; choose from {', '.join(known)}")
    return tuple(family for family in known if family in wanted)


def _device_word(word: str) -> str:
    """One `--device` as "cpu", "all", "gpuN" or a UUID."""
    if word in ("cpu", "all"):
        return word
    if re.fullmatch(r"(gpu)?[0-9]{1,4}", word):
        return f"gpu{int(word.removeprefix('gpu'))}"
    if re.fullmatch(r"(gpu|mig)-[0-9a-f-]{4,36}", word):
        kind, _, digits = word.partition("-")
        return f"{kind.upper()}-{digits}"
    raise InputError(f"--device takes cpu, all, or a GPU's number or UUID, not {word!r}")


def _by_uuid(word: str, known: Sequence[Gpu]) -> Gpu:
    """The GPU whose UUID begins so. It may be a MIG instance that CUDA did not list."""
    kind, _, digits = word.partition("-")
    found = [gpu for gpu in known if gpu.uuid.partition("-")[2].startswith(digits)]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"{word} names {len(found)} GPUs; give one of {', '.join(g.uuid for g in found)}")
    hidden = hidden_slice(word, f"gpu{len(known)}") if kind == "MIG" else None
    if not hidden:
        raise InputError(f"{word} names no GPU; give one of {', '.join(gpu.uuid for gpu in known)}")
    return hidden


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The options of `warpmeter run` that decide what is measured."""

    chosen: Sequence[Chosen] = ()  # the user's own benchmarks, in place of our suite
    keyword: str = ""  # pytest's -k
    mode: str = "default"  # or "quick" or "full"
    only: Sequence[str] = ()
    device: Sequence[str] = ()
    require_gpu: bool = False
    label: str = ""
    sheet: Path | None = None
    sustain_s: float = 0
    expect: str | None = None
    waive: Sequence[str] = ()

    @cached_property
    def device_words(self) -> list[str]:
        """Each device that is asked for, as "cpu", "all", "gpuN" or a UUID. Empty for the default."""
        words = [_device_word(word) for word in _words(self.device)]
        return ["all"] if self.expect and not words else words

    @property
    def wants_cpu(self) -> bool:
        return not self.device_words or "cpu" in self.device_words or "all" in self.device_words

    @property
    def wants_gpu(self) -> bool:
        return set(self.device_words) != {"cpu"}

    def gpus_among(self, visible: Sequence[Gpu]) -> list[Gpu]:
        """The GPUs that are asked for, in CUDA's order."""
        words = self.device_words or ["gpu0"]
        known = list(visible)
        wanted = set()
        for word in words:
            if word.startswith(("GPU-", "MIG-")):
                gpu = _by_uuid(word, known)
                wanted.add(gpu.device)
                if gpu not in known:
                    known.append(gpu)
            elif word.startswith("gpu"):
                if word not in [gpu.device for gpu in visible]:
                    number = word.removeprefix("gpu")
                    last = len(visible) - 1
                    raise InputError(f"there is no GPU {number}; the visible ones are 0 to {last}")
                wanted.add(word)
        return [gpu for gpu in known if "all" in words or gpu.device in wanted]

    @property
    def command(self) -> str:
        """The command that repeats the run, with no absolute path in it."""
        words = [(path.name if path.is_absolute() else str(path)) + test for path, test in self.chosen]
        if self.keyword:
            words += ["-k", self.keyword]
        if self.mode != "default":
            words.append(f"--{self.mode}")
        options = [
            *(("--only", text) for text in self.only),
            *(("--device", text) for text in self.device),
            ("--sheet", self.sheet.name if self.sheet else ""),
            ("--sustain", f"{self.sustain_s:g}" if self.sustain_s else ""),
            ("--expect", self.expect or ""),
            *(("--waive", text) for text in self.waive),
        ]
        for option, value in options:
            if value:
                words += [option, value]
        return shlex.join(["warpmeter", "run", *words])
