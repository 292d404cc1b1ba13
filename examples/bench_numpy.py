"""Needs no GPU: `python examples/bench_numpy.py`, or `warpmeter run examples/bench_numpy.py`."""

import numpy as np

import warpmeter

N = 512
RNG = np.random.default_rng(0)
A = RNG.random((N, N), np.float32)


def matrix():
    return RNG.random((N, N), np.float32)


def cube(x):
    return x**3


def bench_product(measure):
    measure(lambda: A @ A, flop=2 * N**3)


def bench_sort_in_place(measure):
    measure(np.ndarray.sort, inputs=matrix, reference=lambda x: np.copyto(x, np.sort(x)))


if __name__ == "__main__":
    print(warpmeter.bench(lambda: A @ A, flop=2 * N**3))
    print(warpmeter.compare({"power": cube, "products": lambda x: x * x * x}, inputs=matrix, reference=cube))
