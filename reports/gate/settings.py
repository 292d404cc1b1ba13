"""How strictly each benchmark is judged: the defaults, and `[tool.warpmeter.gate]` in `pyproject.toml`."""

import math
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from statistics import NormalDist

from warpmeter.errors import InputError
from warpmeter.record import Json
from warpmeter.reports.gate.snapshot import FOREIGN, Benchmark
from warpmeter.reports.gate.steps import Rule

DEVICE_FLOOR_PERCENT = 5
PER_CYCLE_FLOOR_PERCENT = 2
LEAST_DEVIATIONS = 3
SUSPECT_JOBS = 0.01  # with normal noise, this share of jobs measures something on the GPU again
# A host is often shared, and its neighbours stay for longer than a job. So the floor does more of the work.
HOST = Rule(math.log(1.10), deviations=2.5)
OTHER_PROJECT = Rule(math.log(1.08), deviations=1.7, tolerated=math.log(1.15), outlier=math.log(1.25))
EXAMPLE = "as in `fma = { threshold_percent = 3, fail = true }`"


@cache
def _pattern(name: str) -> re.Pattern[str]:
    """Whole parts from the start of a name. Only `*` is special, since ids hold brackets."""
    return re.compile(".*".join(map(re.escape, name.rstrip("/").split("*"))) + r"(?:$|/|::|\[)")


def matches(name: str, benchmark: Benchmark) -> bool:
    return any(map(_pattern(name).match, (benchmark.id, *benchmark.aliases)))


def covers(only: Sequence[str], benchmark: Benchmark) -> bool:
    """Whether an acceptance with these patterns, or with none, applies to the benchmark."""
    return not only or any(matches(name, benchmark) for name in only)


@dataclass(frozen=True)
class Settings:
    tables: dict[str, Json] = field(default_factory=dict)  # by family or benchmark
    gating: int = 1  # how many benchmarks of the job can fail it

    def _of(self, benchmark: Benchmark) -> Json:
        """A longer name overrides a shorter one."""
        names = sorted((name for name in self.tables if matches(name, benchmark)), key=len)
        return {key: value for name in names for key, value in self.tables[name].items()}

    def rule(self, benchmark: Benchmark, per_cycle: bool) -> Rule:
        rule = OTHER_PROJECT if benchmark.timer == FOREIGN else HOST
        if benchmark.timer == "device":
            floor = math.log1p((PER_CYCLE_FLOOR_PERCENT if per_cycle else DEVICE_FLOOR_PERCENT) / 100)
            rule = Rule(
                floor, max(LEAST_DEVIATIONS, -NormalDist().inv_cdf(SUSPECT_JOBS / max(self.gating, 1)))
            )
        return Rule(floor, rule.deviations) if (floor := self.threshold(benchmark)) else rule

    def threshold(self, benchmark: Benchmark) -> float:
        """The user's own floor, or 0."""
        return math.log1p(self._of(benchmark).get("threshold_percent", 0) / 100)

    def gates(self, benchmark: Benchmark, default: bool) -> bool:
        return bool(self._of(benchmark).get("fail", default))


def _fault(table: object) -> str:
    if not isinstance(table, dict):
        return "is not a table"
    for key, value in table.items():
        if key == "threshold_percent":
            if type(value) not in (int, float) or not 0 < value < math.inf:
                return f"has the threshold_percent {value!r}, which is not a number above 0"
        elif key != "fail":
            return f"has the unknown key {key!r}" + " (quote a name with a dot)" * isinstance(value, dict)
        elif not isinstance(value, bool):
            return f"has fail = {value!r}, which is neither true nor false"
    return ""


def read_settings(folder: Path) -> Settings:
    """From the nearest `pyproject.toml`, in `folder` or above it."""
    files = (parent / "pyproject.toml" for parent in (folder, *folder.parents))
    file = next(filter(Path.is_file, files), None)
    if file is None:
        return Settings()
    try:
        ours = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("tool", {}).get("warpmeter", {})
        tables = dict(ours.get("gate", {}).items())
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}; the gate reads its thresholds there") from None
    except ValueError as error:
        raise InputError(f"{file}: not TOML in UTF-8 ({error}); mend it for the gate's thresholds") from None
    except AttributeError:
        raise InputError(f"{file}: tool.warpmeter.gate must be a table, with lines {EXAMPLE}") from None
    if unknown := ours.keys() - {"gate"}:
        raise InputError(f"{file}: unknown tool.warpmeter.{min(unknown)}; use [tool.warpmeter.gate]")
    for name, table in tables.items():
        if fault := _fault(table):
            raise InputError(f"{file}: {name!r} in [tool.warpmeter.gate] {fault}; write it {EXAMPLE}")
    return Settings(tables)
