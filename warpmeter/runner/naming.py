"""Ids for users' own benchmarks: unique in a run, and the same when a list of parameters is reordered."""

import dataclasses
import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from enum import Enum
from pathlib import PurePath

import numpy as np
import pytest

from warpmeter.record import Json, Result
from warpmeter.record.model import POSITIONAL
from warpmeter.runner.selection import arguments, version

MAX_TEXT = 80


def _text(value: object) -> str:
    """Raises `ValueError` for what may read otherwise in another process, or on another machine."""
    if isinstance(value, np.generic):
        return _text(value.item())
    if isinstance(value, Enum | np.dtype):
        return str(value)
    if isinstance(value, PurePath) and not value.is_absolute():
        return value.as_posix()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        shown = (f"{f.name}={_text(getattr(value, f.name))}" for f in dataclasses.fields(value) if f.repr)
        return f"{type(value).__name__}({', '.join(shown)})"
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_text, value))})"
    if isinstance(value, set | frozenset | dict):
        items = (f"{_text(k)}: {_text(value[k])}" if isinstance(value, dict) else _text(k) for k in value)
        return "{" + ", ".join(sorted(items)) + "}"
    if value is None or isinstance(value, str | bytes | int | float | slice):
        return repr(value)
    name = getattr(value, "__name__", None)
    text = name if isinstance(name, str) else repr(value)
    # An array's or a list-like object's text is its data, which may be random.
    mutable = not isinstance(name, str) and (type(value).__hash__ is None or hasattr(value, "shape"))
    if mutable or isinstance(value, PurePath) or re.search(r"[<>]|0x[0-9a-fA-F]{4}", text):
        raise ValueError(text)
    return text


def stable_text(value: object) -> str | None:
    """A value as text that stays the same from run to run; None where it has none."""
    try:
        text = _text(value)
    except (ValueError, RecursionError):
        return None
    return text if len(text) <= MAX_TEXT else f"{text[: MAX_TEXT - 11]}...{zlib.crc32(text.encode()):08x}"


def class_names(node: pytest.Item | pytest.Collector) -> list[str]:
    """The names of the classes that hold a test, the outermost first."""
    return [each.name for each in node.listchain() if isinstance(each, pytest.Class)]


def _named(item: pytest.Function, device: str, unnamed: Collection[tuple[str, int]]) -> Result:
    """A benchmark's id, unless another has it too. `unnamed` values have no `ids=` of the user's."""
    classes = (node.name for node in item.listchain() if isinstance(node, pytest.Class))
    name, params = ".".join([*classes, item.originalname]), arguments(item)
    plain = {key: value for key, value in params.items() if type(value) in (str, int, float)}
    result = Result(
        family=item.path.name,
        name=name.removeprefix("bench_").removeprefix("test_"),
        device=device,
        frontend="python",
        params=plain if len(plain) == len(params) else {"case": item.callspec.id},
        version=version(item),
        own=True,
        headline=True,
    )
    # pytest names most objects by their argument and their place in its list, and numbers lambdas.
    texts = {key: stable_text(value) for key, value in params.items() if key not in plain}
    parts, flags = item.callspec.id.split("-") if texts else [], tuple[str, ...]()
    for key, text in texts.items():
        for at, part in enumerate(parts if (key, id(params[key])) in unnamed else ()):
            if text and re.fullmatch(rf"{re.escape(key)}\d+", part):
                parts[at] = text
            elif not text and re.fullmatch(rf"({re.escape(key)}|<lambda>_?)\d+|<lambda>", part):
                flags = (POSITIONAL,)
    if not texts or (case := "-".join(parts)) == item.callspec.id:
        return replace(result, flags=flags)
    by_value: Json = plain | texts if all(texts.values()) else {"case": case}
    return replace(result, params=by_value, flags=flags, former_key=result.key)


def _look(item: pytest.Function, unnamed: Collection[tuple[str, int]]) -> tuple[object, ...]:
    """pytest numbers the cases that look alike, such as two closures of one name."""
    values = (
        stable_text(v) if (k, id(v)) in unnamed else item.callspec.indices[k]
        for k, v in arguments(item).items()
    )
    return item.parent, item.originalname, *values


def _folders(item: pytest.Function, group: Collection[pytest.Function]) -> str:
    """As many of the last parts of its path as tell the group's files apart."""
    paths = {other.path.parts for other in group}
    depth = next(n for n in range(1, max(map(len, paths)) + 1) if len({p[-n:] for p in paths}) == len(paths))
    return "/".join(item.path.parts[-depth:])


def _typed(item: pytest.Function, group: Collection[pytest.Function]) -> dict[str, str]:
    given = arguments(item).items()
    types = {key: {type(arguments(other).get(key)) for other in group} for key, _ in given}
    return {key: f"{type(v).__name__}({v})" for key, v in given if len(types[key]) > 1 and stable_text(v)}


# What to add to ids that clash, in turn, for as long as they do.
_Qualifier = Callable[[Result, pytest.Function, list[pytest.Function]], Result]
_QUALIFIERS: tuple[_Qualifier, ...] = (
    lambda result, item, group: replace(result, family=_folders(item, group)),
    lambda result, item, group: (
        replace(result, name=item.originalname)
        if len({other.originalname for other in group}) > 1
        else result
    ),
    lambda result, item, group: replace(result, params=result.params | _typed(item, group)),
    lambda result, item, group: replace(
        result, params=result.params | {"copy": group.index(item) + 1}, flags=(POSITIONAL,)
    ),
)


def name_all(
    items: Collection[pytest.Function], device: str, unnamed: Collection[tuple[str, int]]
) -> Mapping[pytest.Function, Result]:
    """Each benchmark as a result without samples. One that is renamed remembers its `former_key`."""
    results = {item: _named(item, device, unnamed) for item in items}
    looks = {item: _look(item, unnamed) for item in items}
    alike = Counter(looks.values())
    for item, result in results.items():
        types = [type(value).__name__ for _, value in sorted(arguments(item).items())]
        origin = ascii([result.key, item.path.parent.name, item.originalname, types])
        flags = (POSITIONAL,) if alike[looks[item]] > 1 and "case" in result.params else result.flags
        results[item] = replace(result, origin=f"{zlib.crc32(origin.encode()):08x}", flags=flags)
    for qualify in _QUALIFIERS:
        groups: dict[str, list[pytest.Function]] = {}
        for item, result in results.items():
            groups.setdefault(result.key, []).append(item)
        for key, group in groups.items():
            for item in group if len(group) > 1 else ():
                result = results[item]
                results[item] = replace(qualify(result, item, group), former_key=result.former_key or key)
    return results
