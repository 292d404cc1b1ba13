"""Ids for users' own benchmarks: unique in a run, and the same when a list of parameters is reordered."""

import dataclasses
import os
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from enum import Enum
from functools import partial
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pytest

from warpmeter.record import Json, Result
from warpmeter.record.model import POSITIONAL
from warpmeter.runner.relative_paths import RelativePaths
from warpmeter.runner.selection import arguments, version

MAX_TEXT = 80


class Context(NamedTuple):
    """What naming needs to know besides the tests."""

    device: str
    unnamed: Collection[tuple[str, int]]  # the values with no `ids=`, each as its argument's name and `id()`
    paths: RelativePaths


def _object_text(value: object) -> str:
    """Write a function or class by its name, and any other object by a `repr` that holds no address."""
    text = getattr(value, "__name__", None)
    if not isinstance(text, str):
        if type(value).__hash__ is None or hasattr(value, "shape"):
            raise ValueError("the text of an array or a list-like object is its data, which may be random")
        text = repr(value)
    if re.search(r"[<>]|0x[0-9a-fA-F]{4}", text):
        raise ValueError(text)
    return text


def _text(value: object, paths: RelativePaths) -> str:
    """Write a value as text. Raises `ValueError` if that may differ between processes or machines."""
    text = partial(_text, paths=paths)
    if isinstance(value, np.generic):
        return text(value.item())
    if isinstance(value, Enum | np.dtype):
        return paths.in_text(str(value))
    if isinstance(value, os.PathLike):
        return paths.of_path(value if isinstance(value, PurePath) else PurePath(os.fsdecode(value)))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        shown = (f"{f.name}={text(getattr(value, f.name))}" for f in dataclasses.fields(value) if f.repr)
        return f"{type(value).__name__}({', '.join(shown)})"
    if isinstance(value, tuple | list):
        return f"({', '.join(map(text, value))})"
    if isinstance(value, dict):
        return "{" + ", ".join(sorted(f"{text(key)}: {text(each)}" for key, each in value.items())) + "}"
    if isinstance(value, set | frozenset):
        return "{" + ", ".join(sorted(map(text, value))) + "}"
    if isinstance(value, str):
        return repr(paths.of_string(value))
    if value is None or isinstance(value, bytes | int | float | slice):
        return paths.in_text(repr(value))
    return paths.in_text(_object_text(value))


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"


def stable_text(value: object, paths: RelativePaths) -> str | None:
    """Write a value as text that stays the same from run to run. None if it has no such text."""
    try:
        text = _text(value, paths)
    except (ValueError, RecursionError):
        return None
    if len(text) <= MAX_TEXT:
        return text
    ending = f"...{_checksum(text)}"
    return text[: MAX_TEXT - len(ending)] + ending


def class_names(node: pytest.Item | pytest.Collector) -> list[str]:
    """List the names of the classes that hold a test, the outermost first."""
    return [each.name for each in node.listchain() if isinstance(each, pytest.Class)]


def _case_by_value(item: pytest.Function, texts: Mapping[str, str | None]) -> tuple[str, bool]:
    """Put these texts into pytest's id of a case, and say whether a part of it still goes by position.

    pytest names most objects by their argument and their place in its list, and it numbers lambdas.
    """
    parts = item.callspec.id.split("-")
    is_positional = False
    for key, text in texts.items():
        numbered = rf"{re.escape(key)}\d+"
        if text:
            parts = [text if re.fullmatch(numbered, part) else part for part in parts]
        elif any(re.fullmatch(rf"{numbered}|<lambda>(_?\d+)?", part) for part in parts):
            is_positional = True
    return "-".join(parts), is_positional


def _params(item: pytest.Function, context: Context) -> tuple[Json, bool]:
    """Give the parameters of a benchmark's id, and say whether any of them goes by position."""
    given = arguments(item)
    plain = {key: value for key, value in given.items() if type(value) in (str, int, float)}
    plain |= {key: context.paths.of_string(value) for key, value in plain.items() if isinstance(value, str)}
    texts = {key: stable_text(value, context.paths) for key, value in given.items() if key not in plain}
    if not texts:
        return plain, False
    replaceable = {key: text for key, text in texts.items() if (key, id(given[key])) in context.unnamed}
    case, is_positional = _case_by_value(item, replaceable)
    if case != item.callspec.id and all(texts.values()):
        return plain | texts, is_positional
    return {"case": context.paths.in_text(case)}, is_positional


def _appearance(item: pytest.Function, context: Context) -> tuple[object, ...]:
    """Give what tells a case from the others. pytest numbers those that share it, such as two closures."""
    values = [
        stable_text(value, context.paths)
        if (key, id(value)) in context.unnamed
        else item.callspec.indices[key]
        for key, value in arguments(item).items()
    ]
    return item.parent, item.originalname, *values


def _group(item: pytest.Function) -> str:
    """The group that pytest-benchmark's mark gives a test."""
    mark = item.get_closest_marker("benchmark")
    return str(mark.kwargs.get("group") or "") if mark else ""


def _named(item: pytest.Function, context: Context, has_lookalike: bool) -> Result:
    """Make a benchmark's result, with the id that it keeps unless another has it too."""
    params, is_positional = _params(item, context)
    if has_lookalike and "case" in params:
        is_positional = True
    name = ".".join([*class_names(item), item.originalname])
    result = Result(
        family=item.path.name,
        name=name.removeprefix("bench_").removeprefix("test_"),
        device=context.device,
        frontend="python",
        params=params,
        version=version(item),
        group=_group(item),
        own=True,
        headline=True,
        flags=(POSITIONAL,) if is_positional else (),
    )
    types = [type(value).__name__ for _, value in sorted(arguments(item).items())]
    origin = ascii([result.key, item.path.parent.name, item.originalname, types])
    return replace(result, origin=_checksum(origin))


def _with_folders(result: Result, item: pytest.Function, group: Sequence[pytest.Function]) -> Result:
    """Add as many of the file's folders as tell the group's files apart."""
    paths = {other.path.parts for other in group}
    depth = 1
    while len({path[-depth:] for path in paths}) < len(paths):
        depth += 1
    return replace(result, family="/".join(item.path.parts[-depth:]))


def _with_prefix(result: Result, item: pytest.Function, group: Sequence[pytest.Function]) -> Result:
    """Put back the `test_` or `bench_` of the function's name, if the group has several functions."""
    if len({other.originalname for other in group}) > 1:
        return replace(result, name=item.originalname)
    return result


def _with_types(
    result: Result, item: pytest.Function, group: Sequence[pytest.Function], paths: RelativePaths
) -> Result:
    """Name the type of each parameter that has several in the group, as 1 and "1" do."""
    params = dict(result.params)
    for key, value in arguments(item).items():
        types = {type(arguments(other).get(key)) for other in group}
        if len(types) > 1 and stable_text(value, paths):
            params[key] = f"{type(value).__name__}({paths.in_text(str(value))})"
    return replace(result, params=params)


def _with_number(result: Result, item: pytest.Function, group: Sequence[pytest.Function]) -> Result:
    """Add the benchmark's place in the group."""
    return replace(result, params=result.params | {"copy": group.index(item) + 1}, flags=(POSITIONAL,))


def _clashes(results: Mapping[pytest.Function, Result]) -> list[list[pytest.Function]]:
    """Find the groups of benchmarks that have one id."""
    groups = defaultdict(list)
    for item, result in results.items():
        groups[result.key].append(item)
    return [group for group in groups.values() if len(group) > 1]


def name_all(items: Collection[pytest.Function], context: Context) -> Mapping[pytest.Function, Result]:
    """Make a result without samples for each benchmark. Ids that clash are lengthened until they differ."""
    appearances = {item: _appearance(item, context) for item in items}
    counts = Counter(appearances.values())
    results = {item: _named(item, context, counts[appearances[item]] > 1) for item in items}
    with_types = partial(_with_types, paths=context.paths)
    for lengthen in (_with_folders, _with_prefix, with_types, _with_number):
        for group in _clashes(results):
            for item in group:
                results[item] = lengthen(results[item], item, group)
    return results
