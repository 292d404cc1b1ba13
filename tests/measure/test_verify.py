"""`verify=` can fail."""

import numpy as np
import pytest

import warpmeter

X = np.linspace(0, 1, 10_000)
WANTED = np.sin(X)


def compare_one(function, **options):
    return warpmeter.compare({"f": function}, **options)


@pytest.mark.parametrize(
    "answer",
    [
        (False, False),
        (x for x in [False]),
        X.all,
        np.float64(1),
        1,
        0,
        "False",
        [True],
        X > -1,
        np.array([], bool),
    ],
    ids=lambda answer: type(answer).__name__,
)
def test_an_answer_that_is_not_one_boolean_is_refused(answer):
    with pytest.raises(TypeError, match="return one boolean"):
        warpmeter.bench(X.sum, verify=lambda: answer)


@pytest.mark.parametrize("make", [bool, np.bool_, np.array, lambda value: np.array([value])])
def test_one_boolean_of_any_kind_decides(make):
    assert warpmeter.bench(X.sum, verify=lambda: make(True)).seconds > 0
    with pytest.raises(RuntimeError, match="returned false"):
        warpmeter.bench(X.sum, verify=lambda: make(False))


@pytest.mark.parametrize("timer", [warpmeter.bench, compare_one])
@pytest.mark.parametrize("asserts", [False, True])
def test_a_function_that_changes_its_own_input_needs_a_setup(timer, asserts):
    total = np.zeros(100)

    def add():
        np.add(total, 1, out=total)

    def verify():
        return np.testing.assert_array_equal(total, 1) if asserts else (total == 1).all()

    with pytest.raises(RuntimeError, match=r"timed calls were not the verified work.*setup="):
        timer(add, verify=verify)
    timer(add, verify=verify, setup=lambda: total.fill(0))


@pytest.mark.parametrize("order", [("whole", "tenth"), ("tenth", "whole")])
@pytest.mark.parametrize("has_setup", [False, True])
def test_no_function_is_verified_on_anothers_output(order, has_setup):
    out = np.zeros_like(X)
    functions = {"whole": lambda: np.sin(X, out=out), "tenth": lambda: np.sin(X[:1000], out=out[:1000])}
    setup = (lambda: out.fill(0)) if has_setup else None
    cause = "returned false" if has_setup or order[0] == "tenth" else "proves nothing.*setup="
    with pytest.raises(RuntimeError, match=cause) as refusal:
        warpmeter.compare(
            {name: functions[name] for name in order}, setup=setup, verify=lambda: all(out == WANTED)
        )
    assert refusal.value.__notes__ == ["warpmeter was timing 'tenth'"]


def test_right_functions_that_share_an_output_pass_with_a_setup():
    outputs = {}
    functions = dict.fromkeys("ab", lambda: outputs.update(sine=np.sin(X)))
    table = warpmeter.compare(functions, setup=outputs.clear, verify=lambda: all(outputs["sine"] == WANTED))
    assert list(table.index) == ["a", "b"]
