"""The fixtures declare what the suite does."""

import pytest

from tests.support.cards import row
from tests.support.collect_suite import collected_rows
from tests.support.suite import listed_rows
from warpmeter.record import Bound


@pytest.mark.slow
def test_the_listing_is_what_the_suite_declares():
    assert list(listed_rows()) == collected_rows(), "run `python -m tests.support.collect_suite`"


def test_a_made_up_row_gets_only_the_declarations_that_its_parameters_settle():
    read = row("bandwidth/dram", 1, unit="GB/s", op="read")
    assert (read.bound, read.label, read.check) == (Bound("dram"), "DRAM read", "dram")
    for unsettled in (row("bandwidth/dram", 1, unit="GB/s"), row("bandwidth/dram", 1, unit="GB/s", op="new")):
        assert (unsettled.bound, unsettled.label, unsettled.check) == (Bound("dram"), "", "")
    assert row("novel/product", 1).bound == Bound()
