"""The models that `--expect` names."""

import pytest
from typer.testing import CliRunner

from tests.support.synthetic import gpu_of
from warpmeter.cli import app
from warpmeter.errors import InputError
from warpmeter.reports.analysis.verdict import parse_expectation, refuse_ambiguous
from warpmeter.reports.specs.catalog import all_datasheets


def card_of(datasheet, **changes):
    """A GPU as the driver describes the card of this datasheet."""
    attributes = {"cc": datasheet.cc or "9.0", "sms": datasheet.sms or 0, "bus_bits": datasheet.bus_bits or 0}
    attributes |= {
        "memory_bytes": int((datasheet.memory_gb or 0) * 2**30),
        "clock_mhz": 0,
        "memory_clock_mhz": 0,
    }
    return gpu_of(name=datasheet.name, **attributes | changes)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("H100 SXM", "NVIDIA H100 80GB HBM3"),
        ("h100-sxm5", "NVIDIA H100 80GB HBM3"),
        ("NVIDIA H100 SXM 80 GB", "NVIDIA H100 80GB HBM3"),
        ("H100 PCIe 80GB", "NVIDIA H100 PCIe"),
        ("H200", "NVIDIA H200"),
        ("H200 SXM", "NVIDIA H200"),
        ("A100 SXM 80GB", "NVIDIA A100-SXM4-80GB"),
        ("A100 40GB PCIe", "NVIDIA A100-PCIE-40GB"),
        ("4090", "NVIDIA GeForce RTX 4090"),
        ("B300", "NVIDIA B300 SXM6 AC"),
        ("GTX 1080", None),
        ("L400", None),
    ],
)
def test_a_models_usual_names_mean_that_model_and_no_other(text, name):
    (order,) = parse_expectation(f"8x {text}")
    refuse_ambiguous(f"8x {text}", [])
    covered = {datasheet.name for datasheet in all_datasheets() if order.covers(card_of(datasheet))}
    assert covered == ({name} if name else set())


@pytest.mark.parametrize("text", ["8x H100", "A100 SXM", "1x T4, 2x A100 80GB"])
def test_an_ambiguous_model_is_refused_before_anything_is_measured(tmp_path, text):
    with pytest.raises(InputError, match=r"ambiguous; give one of: NVIDIA [AH]100.*; NVIDIA"):
        CliRunner().invoke(
            app, ["run", f"--expect={text}", f"--out={tmp_path / 'run'}"], catch_exceptions=False
        )
    assert not (tmp_path / "run").exists()


def test_a_drivers_own_name_is_never_ambiguous():
    refuse_ambiguous("RTX 6000", [gpu_of(name="NVIDIA RTX 6000")])
    with pytest.raises(InputError, match="ambiguous"):
        refuse_ambiguous("RTX 6000", [gpu_of()])


@pytest.mark.parametrize(
    ("text", "size_gib", "is_covered"),
    [("RTX 4060 Ti 16GB", 15.6, True), ("RTX 4060 Ti 16GB", 7.6, False), ("RTX 4060 Ti", 15.6, True)],
)
def test_the_memorys_size_tells_cards_of_one_name_apart(text, size_gib, is_covered):
    (order,) = parse_expectation(text)
    assert order.covers(card_of(order.cards[0], memory_bytes=int(size_gib * 2**30))) == is_covered
