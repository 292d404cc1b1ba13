"""What the user has set for each benchmark, in `[tool.warpmeter.gate]` of `pyproject.toml`."""

import json
import re
import sys
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from warpmeter.errors import InputError, validated
from warpmeter.record import Json

EXAMPLE = '`"bench_a.py/softmax" = { threshold_percent = 3, fail = true }`'


class Setting(Struct, frozen=True, forbid_unknown_fields=True):
    """One line of the settings. None leaves the gate's default."""

    threshold_percent: Annotated[float, Meta(gt=0, le=sys.float_info.max)] | None = None
    fail: bool | None = None


def waiver_line(name: str) -> str:
    """The line of the settings that waives a benchmark or a kernel. JSON's string is TOML's too."""
    return f"{json.dumps(name, ensure_ascii=False)} = {{ fail = false }}"


@cache
def _pattern(name: str) -> re.Pattern[str]:
    """Match whole parts from the start of a name. Only `*` is special, since ids hold brackets."""
    return re.compile(".*".join(map(re.escape, name.rstrip("/").split("*"))) + r"(?:$|/|::|\[)")


def matches(pattern: str, names: Sequence[str]) -> bool:
    """Whether a pattern of the user's fits any of one benchmark's names."""
    return any(_pattern(pattern).match(name) for name in names)


@dataclass(frozen=True)
class Settings:
    """All the lines of the settings, by their patterns."""

    lines: Mapping[str, Setting] = field(default_factory=dict)

    def of(self, names: Sequence[str]) -> Setting:
        """What is set for the benchmark with these names. A longer pattern overrides a shorter one."""
        threshold_percent = None
        fail = None
        for pattern in sorted(self.lines, key=len):
            if matches(pattern, names):
                line = self.lines[pattern]
                threshold_percent = line.threshold_percent or threshold_percent
                if line.fail is not None:
                    fail = line.fail
        return Setting(threshold_percent, fail)

    def unused(self, benchmarks: Iterable[Sequence[str]]) -> list[str]:
        """The patterns that fit none of these benchmarks' names, and so may be mistyped."""
        names = [name for own_names in benchmarks for name in own_names]
        return [pattern for pattern in self.lines if not matches(pattern, names)]


@dataclass
class _Tools:
    warpmeter: dict[Literal["gate"], Json] = field(default_factory=dict)


@dataclass
class _Pyproject:
    tool: _Tools = field(default_factory=_Tools)


def read_settings(folder: Path, moved: Callable[[Path], Path] = Path) -> Settings:
    """Read the nearest `pyproject.toml`, in `folder` or above it. `moved` may lead to another checkout."""
    files = (moved(parent / "pyproject.toml") for parent in (folder, *folder.parents))
    file = next(filter(Path.is_file, files), None)
    if file is None:
        return Settings()
    try:
        document = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}; the gate reads its thresholds there") from None
    except ValueError as error:
        raise InputError(f"{file}: not TOML in UTF-8 ({error}); mend it for the gate's thresholds") from None
    try:
        table = validated(document, _Pyproject, str(file)).tool.warpmeter.get("gate", {})
        return Settings({name: validated(line, Setting, f"{file}: {name!r}") for name, line in table.items()})
    except InputError as error:
        raise InputError(f"{error}; [tool.warpmeter.gate] takes lines like {EXAMPLE}") from None
