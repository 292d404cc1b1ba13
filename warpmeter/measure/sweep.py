"""Comparing functions at each point of a grid of parameters."""

import inspect
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from warpmeter.clock import perf_counter
from warpmeter.measure.options import Options, require_callable
from warpmeter.measure.rivals import COLUMNS, Functions, Rivals, Row, columns_in, table_of
from warpmeter.reports.format import printable

if TYPE_CHECKING:
    import pandas as pd

Point = dict[str, object]
LEAST_BUDGET_S = 1e-3  # of a point, once the sweep's has run out


def _points(over: Mapping[str, Iterable[object]]) -> list[Point]:
    """Every combination of the parameters' values."""
    if not isinstance(over, Mapping) or not over:
        raise ValueError('give the parameters by name, as in over={"n": [256, 1024]}')
    values = []
    for name, given in over.items():
        if name in ("name", "reason", *COLUMNS):
            raise ValueError(f"the table has a column {name!r} of its own; give the parameter another name")
        values.append([] if isinstance(given, str) or not isinstance(given, Iterable) else list(given))
        if not values[-1]:
            raise ValueError(f"over[{name!r}] is {given!r}; give a list of values")
    return [dict(zip(over, chosen, strict=True)) for chosen in product(*values)]


def _at(point: Point, what: str, function: Callable[..., object]) -> partial[object]:
    """The function with those of the point's parameters that it takes."""
    require_callable(what, function)
    try:
        signature = inspect.signature(function)
    except ValueError:  # a built-in need not have one
        return partial(function, **point)
    takes_all = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    taken = {name: value for name, value in point.items() if takes_all or name in signature.parameters}
    try:
        signature.bind(**taken)
    except TypeError as error:
        raise TypeError(
            f"{what} is given the parameters of over= by name ({', '.join(point)}): {error}"
        ) from None
    return partial(function, **taken)


def _parameter_names(function: Callable[..., object]) -> Collection[str]:
    with suppress(ValueError, TypeError):  # a built-in need not have a signature
        return inspect.signature(function).parameters
    return ()


def _with_the_rest(
    point: Point, inputs: Callable[..., object], function: Callable[..., object]
) -> Callable[..., object]:
    """The function with those of the point's parameters that it names, and that `inputs` is not given."""
    rest = point.keys() - _at(point, "inputs=", inputs).keywords.keys()
    taken = {name: point[name] for name in rest if name in _parameter_names(function)}
    return partial(function, **taken) if taken else function


def _prepare(
    point: Point, functions: Functions, given: Mapping[str, Any]
) -> tuple[Functions, dict[str, Any]]:
    """The functions and the options of `compare` at one point."""
    options = dict(given)
    for name in ("flop", "bytes", "dtype", "tolerance"):
        if inspect.isroutine(options[name]) or isinstance(options[name], partial):  # a dtype is callable too
            options[name] = _at(point, f"{name}=", options[name])()
    for name in ("inputs", "setup", "verify"):
        if options[name] is not None:
            options[name] = _at(point, f"{name}=", options[name])
    if options["inputs"] is None:
        functions = {name: _at(point, repr(name), function) for name, function in functions.items()}
        if options["reference"] is not None:
            options["reference"] = _at(point, "reference=", options["reference"])
    else:
        functions = {name: _with_the_rest(point, given["inputs"], each) for name, each in functions.items()}
        if options["reference"] is not None:
            options["reference"] = _with_the_rest(point, given["inputs"], options["reference"])
    Options(**options)  # which refuses a wrong one before anything is timed
    return functions, options


def _in_words(point: Point) -> str:
    return printable(", ".join(f"{name}={value}" for name, value in point.items()))


@contextmanager
def _progress_bar(points: Sequence[Point]) -> Iterator[Callable[[int], None]]:
    """Give a function that shows how many points are done, in a terminal or a notebook."""
    where = Console(stderr=True)
    is_watched = where.is_terminal or where.is_jupyter
    # As text, since rich's widget needs ipywidgets; and with no thread, which would disturb the timing.
    bar = Progress(
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
        console=Console(stderr=True, force_jupyter=False, force_terminal=is_watched),
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
        disable=not is_watched,
    )
    with bar:
        task = bar.add_task("", total=len(points))

        def show(done: int) -> None:
            now = _in_words(points[done]) if done < len(points) else ""
            bar.update(task, completed=done, description=now, refresh=True)

        yield show


def _reason(error: Exception) -> str:
    """An error on one line. Ours need no name."""
    text = " ".join([str(error), *(f"({note})" for note in getattr(error, "__notes__", ()))])
    if not type(error).__module__.startswith("warpmeter."):
        text = f"{type(error).__name__}: {text}"
    return " ".join(text.split())


def _rows_at(point: Point, functions: Functions, options: Options) -> Iterator[Row]:
    rivals = Rivals(functions, options, goes_on=True)
    rows = rivals.rows()
    for name in functions:
        if name in rows:
            yield {"name": name, **point, **rows[name], "reason": ""}
        else:
            yield {"name": name, **point, "flags": "", "reason": _reason(rivals.failures[name])}


def time_over(
    functions: Functions, over: Mapping[str, Iterable[object]], given: Mapping[str, Any]
) -> "pd.DataFrame":
    """Give the table of `warpmeter.sweep`. `given` has its other arguments."""
    points = _points(over)
    prepared = [_prepare(point, functions, given) for point in points]
    began = perf_counter()
    rows: list[Row] = []
    with _progress_bar(points) as show:
        for done, (point, (at_point, options)) in enumerate(zip(points, prepared, strict=True)):
            show(done)
            if given["budget_s"]:
                left_s = given["budget_s"] - (perf_counter() - began)
                options["budget_s"] = max(left_s / (len(points) - done), LEAST_BUDGET_S)
            rows += _rows_at(point, at_point, Options(**options))
        show(len(points))
    for row in rows:
        if row["reason"]:
            where = _in_words({name: row[name] for name in over})
            warnings.warn(f"{row['name']!r} has no time at {where}: {row['reason']}", stacklevel=3)
    return table_of(rows, ["name", *over, *columns_in(rows), "reason"])
