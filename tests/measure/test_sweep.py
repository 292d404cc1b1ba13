"""`warpmeter.sweep`, and the figure of `warpmeter.plot`."""

import io
import math

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

import warpmeter

RNG = np.random.default_rng(0)


def sweep(functions, over, **options):
    usual = {"inputs": lambda n: RNG.random(n), "reference": np.square, "calls": 6}
    return warpmeter.sweep(functions, over, **usual | options)


def wrong_when_large(x):
    return x * x if len(x) < 100 else x


def fails_later(x, made=[]):  # noqa: B006
    made.append(len(x))
    if made.count(8) > 5:
        made.clear()
        raise MemoryError("no room")
    return x * x


@pytest.fixture(scope="module")
def table():
    functions = {"numpy": np.square, "_mine": wrong_when_large, "$late$": fails_later}
    with pytest.warns(UserWarning, match="has no time at n=") as caught:
        table = sweep(functions, {"n": [8, 64, 512]}, bytes=lambda n: 16 * n)
    assert [warning.filename for warning in caught] == [__file__] * 2
    return table


def test_the_table_has_a_row_for_each_name_and_point_with_the_columns_of_compare(table):
    compared = warpmeter.compare(
        {"f": np.square}, inputs=lambda: RNG.random(8), reference=np.square, bytes=1, calls=6
    )
    assert list(table.columns) == ["name", "n", *compared.columns, "reason"]
    assert list(zip(table.n, table.name, strict=True)) == [
        (n, name) for n in (8, 64, 512) for name in ("numpy", "_mine", "$late$")
    ]
    timed = table.dropna(subset="seconds")
    assert list(timed.rate * timed.seconds * 1e9) == pytest.approx(list(16 * timed.n), rel=0.2)
    assert set(table[table.name == "numpy"].speedup) == {1}


def test_a_function_that_is_wrong_or_raises_has_a_reason_and_no_time(table):
    failed = table[table.reason != ""]
    assert list(failed.index) == list(table.index[table.seconds.isna()]) == [2, 7]
    assert failed.reason[2] == "MemoryError: no room"
    assert failed.reason[7].startswith("the result is ")


def test_without_the_first_function_there_is_no_speedup():
    with pytest.warns(UserWarning, match="'base'"):
        table = sweep({"base": wrong_when_large, "other": np.square}, {"n": [200]})
    assert table.seconds[1] > 0
    assert table.speedup.isna().all()


def test_each_callable_gets_the_parameters_that_it_names():
    seen = set()
    over = {"n": range(2, 4), "kind": ["f4", "f8"]}
    table = warpmeter.sweep(
        {"f": lambda **point: seen.add((*point.values(),))}, over, flop=lambda n: n, calls=1
    )
    assert seen == {(2, "f4"), (2, "f8"), (3, "f4"), (3, "f8")}
    assert list(table.rate * table.seconds * 1e9) == pytest.approx([2, 2, 3, 3])


@pytest.mark.parametrize(
    ("over", "options", "error", "cause"),
    [
        ({}, {}, ValueError, "by name"),
        ({"n": 8}, {}, ValueError, "list of values"),
        ({"n": []}, {}, ValueError, "list of values"),
        ({"n": [8], "seconds": [1]}, {}, ValueError, "another name"),
        ({"size": [8]}, {}, TypeError, "inputs= is given the parameters"),
        ({"n": [8, 0]}, {"flop": lambda n: n}, ValueError, "flop="),
    ],
)
def test_a_mistake_in_the_arguments_is_refused_before_anything_is_timed(over, options, error, cause):
    calls = []
    with pytest.raises(error, match=cause):
        sweep({"f": calls.append}, over, **options)
    assert not calls


@pytest.mark.parametrize("where", ["is_terminal", "is_jupyter", ""])
def test_the_progress_shows_in_a_terminal_and_a_notebook(monkeypatch, capsys, where):
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    if where == "is_terminal":
        monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setattr("rich.console._is_jupyter", lambda: where == "is_jupyter")
    assert Console(stderr=True).is_jupyter == (where == "is_jupyter")
    sweep({"f": np.square}, {"n": [8, 16]})
    out, err = capsys.readouterr()
    assert out == ""
    assert ("n=16" in err and "2/2" in err) if where else err == ""


def lines_of(figure):
    return {line.get_label().strip(): line for line in figure.axes[0].lines}


def test_the_figure_has_a_line_for_each_function_with_gaps_where_it_failed(table):
    figure = warpmeter.plot(table)
    lines = lines_of(figure)
    assert (
        [text.get_text() for text in figure.legends[0].texts] == list(lines) == ["numpy", "_mine", "$late$"]
    )
    assert list(lines["numpy"].get_xdata()) == [8, 64, 512]
    assert list(lines["numpy"].get_ydata()) == list(table[table.name == "numpy"].rate)
    assert math.isnan(lines["_mine"].get_ydata()[-1])
    assert len(figure.axes[0].collections) == 3  # the intervals
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_table_that_was_saved_and_has_a_share_of_peak_gets_the_peak(table):
    saved = pd.read_csv(io.StringIO(table.assign(share_of_peak=table.rate / 50).to_csv()))
    peak = lines_of(warpmeter.plot(saved))["theoretical peak at the measured clock"]
    assert list(peak.get_ydata()) == pytest.approx([50] * 3)


def test_a_numeric_parameter_is_the_axis_and_the_others_name_lines():
    over = {"kind": ["a", "b", "c"], "n": [4, 8], "fixed": [1]}
    figure = warpmeter.plot(sweep({"f": np.square}, over))
    assert list(lines_of(figure)) == ["f, kind=a", "f, kind=b", "f, kind=c"]
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()[:4]) == ("n", "time")
    shapes = warpmeter.plot(sweep({"f": np.square}, {"n": [(2, 3), (4, 5)]}))
    assert [label.get_text() for label in shapes.axes[0].get_xticklabels()] == ["(2, 3)", "(4, 5)"]


def test_a_table_that_cannot_be_drawn_is_refused(table):
    with pytest.raises(ValueError, match="reason"):
        warpmeter.plot(table[table.seconds.isna()])
    with pytest.raises(ValueError, match=r"warpmeter\.sweep"):
        warpmeter.plot(warpmeter.compare({"f": list}, calls=1))


def test_a_parameter_that_inputs_does_not_take_goes_to_the_function():
    seen = set()
    functions = {"a": lambda x, block=1: seen.add((len(x), block))}
    warpmeter.sweep(functions, over={"n": [4], "block": [16, 32]}, inputs=lambda n: np.ones(n), budget_s=0.05)
    assert seen == {(4, 16), (4, 32)}
