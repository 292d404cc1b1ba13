"""`inputs=` and `reference=`: every right kernel is timed, and no wrong one."""

import itertools
import threading
import time
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest

import warpmeter

N = 192
POOL = ThreadPoolExecutor(1)
Pair = namedtuple("Pair", "values indices")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["random", "standard_normal"])
def matrices(request, rng):
    return lambda: tuple(getattr(rng, request.param)((2, N, N), np.float32))


def bench(function, **options):
    return warpmeter.bench(function, **{"budget_s": 0.05} | options)


def caching(key_of):
    def kernel(a, b, seen={}):  # noqa: B006
        key = key_of(a, b)
        if key not in seen:
            seen[key] = a @ b
        return seen[key].copy()

    return kernel


def right_while(is_right):
    calls = itertools.count()

    def kernel(a, b):
        rows = N if is_right(next(calls)) else N // 8
        out = np.zeros((N, N), np.float32)
        out[:rows] = a[:rows] @ b
        return out

    return kernel


def rounded_to(dtype):
    return lambda a, b: a.astype(dtype).astype(np.float32) @ b.astype(dtype).astype(np.float32)


def in_another_thread(a, b):
    out = np.empty((N, N), np.float32)
    threading.Timer(1e-3, np.matmul, (a, b, out)).start()
    return out


def spoils_its_input(a, b):
    out = a @ b
    a.fill(0)
    return out


def never_writes(a, b):
    return np.empty((N, N), np.float32)


def with_one(value):
    def kernel(a, b):
        out = a @ b
        out[3, 5] = value
        return out

    return kernel


class Lazy:
    def __init__(self, a, b):
        self.operands = a, b

    def __array__(self, dtype=None, copy=None):
        return np.matmul(*self.operands)


class Subclass(np.ndarray):
    pass


WRONG = {
    "caches by address": lambda: caching(lambda a, b: (a.ctypes.data, b.ctypes.data)),
    "caches by identity": lambda: caching(lambda a, b: id(a)),
    "caches by shape": lambda: caching(lambda a, b: a.shape),
    "right once": lambda: right_while(lambda call: call == 0),
    "right until it is timed": lambda: right_while(lambda call: call < 6),
    "wrong every other time": lambda: right_while(lambda call: call < 6 or call % 2),
    "bf16": lambda: rounded_to(ml_dtypes.bfloat16),
    "fp16": lambda: rounded_to(np.float16),
    "another thread": lambda: in_another_thread,
    "spoils its input": lambda: spoils_its_input,
    "never writes": lambda: never_writes,
    "lazy": lambda: Lazy,
    "subclass": lambda: lambda a, b: (a @ b).view(Subclass),
    "generator": lambda: lambda a, b: (row @ b for row in a),
    "nothing": lambda: lambda a, b: None,
    "wider type": lambda: lambda a, b: (a @ b).astype(np.float64),
    "flat": lambda: lambda a, b: (a @ b).ravel(),
    "more results": lambda: lambda a, b: (a @ b, a),
    "one NaN": lambda: with_one(np.nan),
    "one infinity": lambda: with_one(np.inf),
    "one wrong value": lambda: with_one(7),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_kernel_is_refused(matrices, name):
    with pytest.raises(RuntimeError):
        warpmeter.compare(
            {"numpy": np.matmul, "mine": WRONG[name]()}, inputs=matrices, reference=np.matmul, budget_s=0.1
        )


def one_term_at_a_time(a, b):
    out = np.zeros((N, N), np.float32)
    for k in range(N):
        out += a[:, k, None] * b[k]
    return out


async def coroutine(a, b):
    return a @ b


OWN_BUFFER = np.empty((N, N), np.float32)
RIGHT = {
    "another order": one_term_at_a_time,
    "in fp64": lambda a, b: (a.astype(float) @ b).astype(np.float32),
    "its own buffer": lambda a, b: np.matmul(a, b, out=OWN_BUFFER),
    "another layout": lambda a, b: (b.T @ a.T).T,
    "a future": lambda a, b: POOL.submit(np.matmul, a, b),
    "a coroutine": coroutine,
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_is_timed(matrices, name):
    timing = bench(RIGHT[name], inputs=matrices, reference=np.matmul)
    assert timing.max_error < 1e-5
    assert not {"tf32", "caching not ruled out"} & set(timing.flags)


def test_no_call_sees_values_that_an_earlier_one_saw(rng):
    seen = []

    def kernel(x):
        seen.append(x.tobytes())
        return -x

    bench(kernel, inputs=lambda: rng.random(4), reference=np.negative)
    assert len(set(seen)) == len(seen) > 20


def test_a_timed_call_is_checked_too(rng):
    calls = itertools.count()

    def kernel(x):  # the first three calls and the last two are not timed
        return x if 3 <= next(calls) < 13 else -x

    with pytest.raises(RuntimeError, match="the result is"):
        warpmeter.bench(kernel, inputs=lambda: rng.random(4), reference=np.negative, calls=10)


def test_making_the_inputs_is_not_in_the_time(rng):
    def inputs():
        time.sleep(0.02)
        return rng.random(4)

    assert min(warpmeter.bench(np.sum, inputs=inputs, calls=6).samples) < 0.02


def test_a_thread_that_wins_the_race_with_the_check_is_noticed(rng, monkeypatch):
    left = []

    def kernel(x):
        out = np.zeros_like(x)
        left.append(lambda: np.negative(x, out=out))
        return out

    monkeypatch.setattr("warpmeter.measure.reference.wait_for_gpus", lambda: left and left.pop()())
    with pytest.raises(RuntimeError, match="another thread"):
        bench(kernel, inputs=lambda: rng.random(4), reference=np.negative)


def test_a_failure_says_where_and_by_how_much():
    def kernel(x):
        return {"twice": 2 * x + (np.arange(6) == 5).reshape(2, 3)}

    with pytest.raises(RuntimeError) as caught:
        bench(kernel, inputs=lambda: np.full((2, 3), 5.0), reference=lambda x: {"twice": 2 * x})
    assert str(caught.value) == (
        "the result['twice'] is 11.0 at [1, 2], where the reference has 10.0. "
        "That is an error of 0.1, and tolerance= is 1e-11. 1 of its 6 values is wrong"
    )


def test_tolerance_decides_and_the_result_has_the_largest_error(rng):
    options = {"inputs": lambda: rng.random(100), "reference": np.copy}
    assert bench(lambda x: x * 1.001, tolerance=2e-3, **options).max_error == pytest.approx(1e-3)
    with pytest.raises(RuntimeError, match=r"tolerance= is 0\.0005"):
        bench(lambda x: x * 1.001, tolerance=5e-4, **options)


def test_an_in_place_kernel_is_checked_by_its_arguments(rng):
    def launcher(x, out):
        out[:] = np.sin(x)
        return object()

    options = {"inputs": lambda: (rng.random(64), np.empty(64)), "reference": np.sin}
    assert bench(launcher, **options).max_error == 0
    with pytest.raises(RuntimeError, match=r"argument 1 after the call is .* at \[63\]"):
        bench(lambda x, out: (launcher(x, out), out[-1:].fill(9))[0], **options)
    assert bench(np.ndarray.sort, inputs=lambda: rng.random(64), reference=lambda x: x.sort()).max_error == 0


def test_a_reference_that_gives_nothing_to_compare_is_refused(rng):
    with pytest.raises(RuntimeError, match="nothing can be compared"):
        bench(np.sin, inputs=lambda: rng.random(4), reference=lambda x: None)


@dataclass
class Batch:
    x: np.ndarray
    scale: float


def test_containers_are_compared_by_what_they_hold(rng):
    def inputs():
        return {"batch": Batch(rng.random(8), 2.0), "more": [{"y": rng.random(3)}]}

    def reference(batch, more):
        return Pair(np.sort(batch.x), np.argsort(batch.x)), {"sum": more[0]["y"].sum(), "n": 3}

    def right(batch, more):
        return [np.sort(batch.x), np.argsort(batch.x)], {"n": np.int32(3), "sum": sum(more[0]["y"].tolist())}

    def wrong(batch, more):
        result = reference(batch, more)
        more[0]["y"] += 1
        return result

    assert bench(right, inputs=inputs, reference=reference).max_error < 1e-15
    with pytest.raises(RuntimeError, match=r"argument 'more'\[0\]\['y'\] after the call"):
        bench(wrong, inputs=inputs, reference=reference)


def test_equal_inputs_are_checked_and_timed_with_a_flag(rng):
    def seeded():
        return tuple(np.random.default_rng(1).random((2, N, N), np.float32))

    flag = "caching not ruled out"
    same = seeded()
    assert flag in bench(np.matmul, inputs=seeded, reference=np.matmul).flags
    assert flag in bench(np.matmul, inputs=seeded).flags
    assert (
        flag
        in bench(np.matmul, inputs=lambda: (*seeded(), rng.random((N, N), "f4")), reference=np.matmul).flags
    )
    assert flag in bench(lambda: same[0].sum(), reference=same[0].sum).flags
    assert (
        flag not in bench(np.matmul, inputs=lambda: (same[0], rng.random(N, "f4")), reference=np.matmul).flags
    )
    with pytest.raises(RuntimeError):
        warpmeter.compare({"numpy": np.matmul, "mine": never_writes}, inputs=seeded, reference=np.matmul)
    with pytest.raises(RuntimeError, match="argument 0 after the call"):
        bench(spoils_its_input, inputs=lambda: same, reference=np.matmul)


def test_the_users_own_data_is_left_as_it_was(rng):
    data = rng.random((7, 16))
    before = data.copy()
    rows = itertools.cycle(data)
    frozen = np.broadcast_to(1.0, 16)
    bench(np.add, inputs=lambda: (next(rows), frozen), reference=np.add)
    assert (data == before).all()


def test_a_sum_that_happens_to_cancel_is_no_error(rng):
    draws = itertools.count()

    def inputs():
        x = rng.standard_normal(10_000, np.float32)
        if next(draws) == 0:
            x[-1] -= x.sum()
        return x

    assert bench(lambda x: np.cumsum(x)[-1], inputs=inputs, reference=np.sum).max_error < 1e-4
    with pytest.raises(RuntimeError):
        bench(lambda x: x[:9_900].sum(), inputs=inputs, reference=np.sum)


def test_a_mask_does_not_hide_the_errors_beside_it(rng):
    def masked(x):
        return np.where(np.tri(N, dtype=bool), x, np.float32(-1e9))

    with pytest.raises(RuntimeError):
        bench(lambda x: masked(x + 0.01), inputs=lambda: rng.random((N, N), "f4"), reference=masked)


@pytest.mark.parametrize(
    ("dtype", "narrower"),
    [
        (np.float64, np.float32),
        (np.float16, ml_dtypes.bfloat16),
        (ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn),
    ],
)
def test_each_type_allows_its_own_rounding_and_no_narrower_ones(rng, dtype, narrower):
    def in_halves(a, b):
        return (a[:, ::2] @ b[::2]).astype(dtype) + (a[:, 1::2] @ b[1::2]).astype(dtype)

    def reference(a, b):
        return (a.astype(float) @ b.astype(float)).astype(dtype)

    options = {
        "inputs": lambda: tuple(rng.standard_normal((2, 64, 64)).astype(dtype)),
        "reference": reference,
    }
    assert bench(in_halves, **options).max_error > 0
    with pytest.raises(RuntimeError, match="That is an error of"):
        bench(lambda a, b: reference(a.astype(narrower), b.astype(narrower)), **options)


def test_integers_must_be_exact_and_nans_in_the_same_places(rng):
    with pytest.raises(RuntimeError, match="4 of its 4 values are wrong"):
        bench(lambda x: x + 1, inputs=lambda: rng.integers(1 << 60, 1 << 62, 4), reference=np.copy)
    options = {"inputs": lambda: np.append(rng.random(4), [np.nan, np.inf]), "reference": np.negative}
    assert bench(lambda x: 0 - x, **options).max_error == 0
    with pytest.raises(RuntimeError, match="where the reference has nan"):
        bench(lambda x: np.where(np.isnan(x), 0, -x), **options)


@pytest.mark.parametrize(
    "options",
    [
        {"tolerance": 0.1},
        {"reference": list, "tolerance": -1},
        {"reference": list, "tolerance": "0.1"},
        {"budget_s": 0},
        {"calls": 0},
        {"calls": 2.5},
        {"calls": 5, "budget_s": 1},
    ],
)
def test_a_wrong_option_is_refused(options):
    with pytest.raises(ValueError, match=list(options)[-1]):
        warpmeter.bench(list, **options)


def test_a_field_that_is_computed_when_it_is_read_is_refused(rng):
    @dataclass
    class Sine:
        value: object

    class Lazy(Sine):
        def __init__(self, x):
            self.x = x

        @property
        def value(self):
            return np.sin(self.x)

    with pytest.raises(RuntimeError, match="an object of the type property"):
        bench(Lazy, inputs=lambda: rng.random(100), reference=lambda x: Sine(np.sin(x)))


def test_a_generator_is_not_checked_by_its_last_item(rng):
    with pytest.raises(RuntimeError, match="Return a list"):
        bench(
            lambda x: (row for row in x[-1:]),
            inputs=lambda: rng.random((9, 4)),
            reference=lambda x: (row for row in x),
        )


def test_inputs_from_a_pool_are_flagged(rng):
    pool = itertools.cycle(rng.random((37, 100)))
    assert (
        "caching not ruled out" in warpmeter.bench(np.sin, inputs=lambda: next(pool).copy(), calls=60).flags
    )
