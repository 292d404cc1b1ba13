"""The user's own datasheet file, as editors and spreadsheets save it."""

import pytest

from tests.support.cards import H100, card
from warpmeter.errors import InputError
from warpmeter.hardware.devices import UserDatasheet
from warpmeter.reports.specs.catalog import read_table
from warpmeter.reports.specs.matching import find_datasheet
from warpmeter.reports.specs.user_csv import MAX_FILE_BYTES, read_user_datasheets

CLEAN = "name,cc,boost_mhz,fp32_tflops,memory_gbps,note\nNVIDIA H100 80GB HBM3,9.0,1755,59.3,3350,café\n"
ROW = UserDatasheet(
    name="NVIDIA H100 80GB HBM3", cc="9.0", boost_mhz=1755, fp32_tflops=59.3, memory_gbps=3350
)


@pytest.fixture
def read(tmp_path):
    """A function that saves text or bytes as a datasheet file, and reads that."""

    def read(content):
        (tmp_path / "mine.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_user_datasheets(tmp_path / "mine.csv")

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", ",,\n\n")),
        *(CLEAN.replace(",", delimiter) for delimiter in ("\t", ", ", " | ")),
        CLEAN.replace(",", ";").replace(".", ",").replace("3350", "3.350"),
        CLEAN.replace("9.0", "9").replace("1755", '"1,755.00"').replace("3350", "3\u202f350"),
        CLEAN.replace("name,cc,boost_mhz", "Name,CC,Boost MHz").replace("H100 ", "H100\u00a0"),
        "sep=,\nOur cards, 2026\n# per GPU\n" + CLEAN.rstrip(),
    ],
)
def test_every_way_of_saving_reads_the_same(read, content):
    assert read(content) == (ROW,)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header"),
        ('{"name": "H100"}', "no header"),
        (b"PK\x03\x04rest", "a workbook"),
        ("name,fp32_tflops\n", "no datasheet under the header"),
        ("name,fp32_tflop\nT4,8\n", "unknown column 'fp32_tflop'"),
        ("name,sms,sms\nT4,40,40\n", "there twice"),
        ("name,fp32_tflops\nT4,8,1\n", "line 2: a cell under no column"),
        ("name,fp32_tflops,memory_gbps\nT4,8", "line 2: cut short"),
        ("name,fp32_tflops\nT4,8100\n", "line 2: fp32_tflops is '8100'.*TFLOP/s"),
        ("name,fp32_tflops\nT4,-8\n", "line 2: fp32_tflops"),
        ("name,fp32_tflops\nT4,nan\n", "line 2: fp32_tflops"),
        ("name,sms\nT4,40.5\n", "whole number"),
        ("name;tensor_tflops\nT4;6,500\n", "may be 6.5 or 6500"),
        ("name,sms\nT4,\n", "has no figure"),
        ("name,sms\n,40\n", "no name"),
        ("name,sms\nT4,40\ntesla t4,40\n", "line 3 repeats the card of line 2"),
        (b"name,sms\nTesla\xa0T4,40\n", "save the file as UTF-8"),
        pytest.param(CLEAN + "\n" * MAX_FILE_BYTES, "limit of 256 KiB", id="too large"),
    ],
)
def test_a_bad_file_gets_one_line_with_its_name_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=f"mine.csv: .*{message}") as caught:
        read(content)
    assert "\n" not in str(caught.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv"):
        read_user_datasheets(tmp_path / "absent.csv")


def test_a_row_overrides_only_the_figures_that_it_gives(read):
    datasheet = find_datasheet(vars(H100), read("name,fp32_tflops,fp64_tflops\nh100 80gb hbm3,60,\n"))
    assert (datasheet.fp32_tflops, datasheet.fp64_tflops) == (60, 33.5)
    assert [name for name, source in datasheet.provenance.items() if source == "yours"] == ["fp32_tflops"]


def test_rows_of_one_name_go_to_the_card_that_they_fit(read):
    rows = read("name,sms,fp32_tflops\nRTX 3080,70,30.6\nRTX 3080,68,29\n")
    large = find_datasheet(vars(card("NVIDIA GeForce RTX 3080", "8.6", 70, 1710, 9501, 384)), rows)
    small = find_datasheet(vars(card("NVIDIA GeForce RTX 3080", "8.6", 68, 1710, 9501, 320)), rows)
    assert (large.fp32_tflops, large.memory_gbps) == (30.6, 912.4)
    assert (small.fp32_tflops, small.memory_gbps) == (29, 760)


def test_a_row_copied_from_our_own_table_is_read(read):
    row = next(row for row in read_table("datasheets") if row.get("variant") == "16GB")
    (mine,) = read(f"{';'.join(row)}\n{';'.join(row.values())}\n")
    assert (mine.name, mine.memory_gbps, mine.power_w) == ("NVIDIA GeForce RTX 4060 Ti", 288, 165)
