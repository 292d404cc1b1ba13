"""How numbers, comparisons and lists are put into words."""

import math
import random

import pytest

from warpmeter.reports.format import (
    Estimate,
    as_fast,
    binary,
    exactly,
    listed,
    markdown_text,
    percent,
    quantity,
    times,
)
from warpmeter.reports.views.question import where_it_wins


def parsed(text):
    return float(text.replace(",", ""))


@pytest.mark.parametrize(
    ("estimate", "unit", "text"),
    [
        (Estimate(66230, 66234, 66240), "GFLOP/s", "66.2 TFLOP/s"),
        (Estimate(63000, 66234, 69000), "GFLOP/s", "66 TFLOP/s"),
        (Estimate(3085, 3087.4, 3089), "GB/s", "3,087 GB/s"),
        (Estimate(2900, 3087.4, 3300), "GB/s", "3,100 GB/s"),
        (Estimate(10, 87, 900), "ns", "90 ns"),
        (Estimate(1, 87, math.inf), "ns", "90 ns"),
        (exactly(999.96), "ns", "1.00 us"),
        (exactly(9.9996), "cycles", "10.0 cycles"),
        (66900.0, "GFLOP/s", "66.9 TFLOP/s"),
    ],
)
def test_a_figure_has_the_digits_that_its_interval_supports(estimate, unit, text):
    assert quantity(estimate, unit) == text


def test_no_digit_is_finer_than_a_tenth_of_the_uncertainty():
    generator = random.Random(0)
    for _ in range(2000):
        value = 10 ** generator.uniform(-4, 7)
        half = value * 10 ** generator.uniform(-5, -0.1)
        estimate = Estimate(value - half, value, value + half)
        step = 10.0**-estimate.decimals
        assert step > half / 10.01
        assert parsed(str(estimate)) == pytest.approx(value, abs=step * 0.501)


def test_a_printed_median_is_inside_its_printed_interval():
    example = Estimate(382, 384, 407)
    assert (str(example), example.interval) == ("380", "380 to 410")
    generator = random.Random(0)
    for _ in range(2000):
        value = 10 ** generator.uniform(-4, 7)
        low = value * (1 - 10 ** generator.uniform(-5, -0.1))
        high = value * (1 + 10 ** generator.uniform(-5, -0.1))
        estimate = Estimate(low, value, high)
        printed = parsed(str(estimate))
        printed_low, printed_high = map(parsed, estimate.interval.split(" to "))
        assert printed_low <= min(low, printed)
        assert max(high, printed) <= printed_high


def test_a_ratio_keeps_both_intervals():
    ratio = Estimate(9, 10, 11) / Estimate(4, 5, 6)
    assert (ratio.low, ratio.value, ratio.high) == pytest.approx((1.5, 2, 2.75))


@pytest.mark.parametrize(
    ("rate", "text"),
    [
        (exactly(30), "3.00 times as fast as"),
        (exactly(2.5), "4.00 times slower than"),
        (exactly(10.2), "about as fast as"),
        (Estimate(9, 14, 20), "not measurably faster or slower than"),
    ],
)
def test_a_comparison_is_true_whichever_way_it_falls(rate, text):
    assert as_fast(rate, exactly(10)) == text


@pytest.mark.parametrize(
    ("wins", "text"),
    [
        ("--++", "from c"),
        ("++++", "from a"),
        ("----", ""),
        ("+++-", "from a to c"),
        ("-+-+", "only at b and d"),
    ],
)
def test_a_crossover_is_claimed_only_where_it_lasts(wins, text):
    assert where_it_wins([(name, sign == "+") for name, sign in zip("abcd", wins, strict=True)]) == text


def test_sizes_ratios_and_lists():
    assert binary(4096) == "4 KiB"
    assert binary(1536 << 10) == "1.5 MiB"
    assert binary(12 << 20, "") == "12 Mi"
    assert times(exactly(0.997)) == "1.00x"
    assert times(exactly(0.05)) == "20.0x slower"
    assert percent(exactly(0.0909)) == "9.1%"
    assert listed([]) == ""
    assert listed("a") == "a"
    assert listed("abcde", most=3) == "a, b and 3 more"


@pytest.mark.parametrize(
    ("text", "escaped"),
    [
        ("a|b\n# c", r"a\|b \# c"),
        ("[x](y) <b> *z*", r"\[x\](y) \<b\> \*z\*"),
        ("_a_ in_flight", r"\_a\_ in_flight"),
        ("1. first", r"1\. first"),
        ("- item", r"\- item"),
    ],
)
def test_text_stays_text_in_markdown(text, escaped):
    assert markdown_text(text) == escaped
