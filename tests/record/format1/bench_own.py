import time

import pytest


def wait():
    time.sleep(0.002)


@pytest.mark.parametrize("n", [1000])
def bench_plain(measure, n):
    measure(wait, flop=n, bytes=8 * n)


@pytest.mark.parametrize("shape", [(2, 3), (4, 5)])
def bench_shaped(measure, shape):
    measure(wait)
