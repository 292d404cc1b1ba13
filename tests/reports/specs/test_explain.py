"""`warpmeter spec`, and the tables behind it."""

import json

import pytest
from typer.testing import CliRunner

from warpmeter.cli import app
from warpmeter.errors import InputError
from warpmeter.reports.specs.catalog import all_datasheets


def spec_output(*arguments):
    """Run `warpmeter spec`, and return what it printed."""
    result = CliRunner().invoke(app, ["spec", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def spec_json(name, *attributes):
    """The JSON for one device, given its first few attributes in the order of the options."""
    options = ("--cc", "--sms", "--clock-mhz", "--memory-clock-mhz", "--bus-bits")
    arguments = [f"{option}={value}" for option, value in zip(options, attributes, strict=False)]
    return json.loads(spec_output(name, "--json", *arguments))


# What drivers report; then fp32 TFLOP/s, GB/s, and the fp32 figure of the datasheet that applies.
@pytest.mark.parametrize(
    ("device", "fp32_tflops", "gbps", "datasheet_tflops"),
    [
        (("NVIDIA A100 80GB PCIe MIG 1g.10gb", "8.0", 14, 1410, 1512, 640), 2.527, 241.9, None),
        (("NVIDIA A100 80GB PCIe", "8.0", 14, 1410, 1512, 640), 2.527, 241.9, None),
        (("GRID M60-8Q", "5.2", 16, 1178, 2505, 256), 4.825, 160.3, None),
        (("NVIDIA A100-PCIE-40GB", "8.0", 108, 1410, 1215, 5120), 19.492, 1555.2, 19.5),
        (("A100-PCIE-40GB", "8.0", 108, 1410, 1215, 5120), 19.492, 1555.2, 19.5),
        (("NVIDIA A10", "8.6", 72, 1695, 6251, 384), 31.242, 600.1, 31.2),
        (("NVIDIA A10G", "8.6", 80, 1710, 6251, 384), 35.021, 600.1, 35.0),
        (("NVIDIA L40S", "8.9", 142, 2520, 9001, 384), 91.607, 864.1, 91.6),
        (("NVIDIA H100 80GB HBM3", "9.0", 132, 1980, 2619, 5120), 66.908, 3352.3, 66.9),
        (("NVIDIA H200", "9.0", 132, 1980, 3201, 6016), 66.908, 4814.3, 67.0),
        (("NVIDIA GH200 120GB", "9.0", 132, 1980, 2619, 6144), 66.908, 4022.8, 67.0),
        (("NVIDIA B200", "10.0", 148, 1965, 3996, 7680), 74.45, 7672.3, 75.0),
        (("NVIDIA B300 SXM6 AC", "10.3", 148, 2032, 3996, 7680), 76.988, 7672.3, 75.0),
        (("NVIDIA GeForce RTX 3060", "8.6", 28, 1837, 7501, 192), 13.168, 360.0, 12.74),
        (("NVIDIA GeForce RTX 3060 Laptop GPU", "8.6", 30, 1702, 7001, 192), 13.071, 336.0, None),
        (("NVIDIA GeForce RTX 3080", "8.6", 70, 1710, 9501, 384), 30.643, 912.1, 30.64),
        (("NVIDIA GeForce RTX 4060 Ti", "8.9", 34, 2535, 9001, 128), 22.065, 288.0, 22.06),
        (("GeForce GTX TITAN X", "5.2", 24, 1076, 3505, 384), 6.611, 336.5, 6.6),
        (("Graphics Device", "6.1", 28, 1582, 5505, 352), 11.34, 484.4, None),
        (("Orin", "8.7", 16, 1300, 1300, 128), 5.325, None, None),
        (("Orin", "8.7", 4, 918, 612, 256), 0.94, None, None),
        (("NVIDIA GB10", "12.1", 48, 2418, 8533, 256), 29.712, None, 29.71),
        (("NVIDIA GB10", "12.1", 48, 2418, 0, 0), 29.712, None, 29.71),
        (("NVIDIA Z1", "14.2", 99, 2000, 5000, 512), None, None, None),
    ],
)
def test_a_device_gets_its_peaks_and_only_its_own_datasheet(device, fp32_tflops, gbps, datasheet_tflops):
    answer = spec_json(*device)
    assert answer["fp32_tflops"] == pytest.approx(fp32_tflops, abs=6e-4)
    assert answer["memory_gbps"] == pytest.approx(gbps, abs=0.06)
    if datasheet_tflops is None:
        assert answer["sheet"] is None
    else:
        assert answer["sheet"]["fp32_tflops"] == datasheet_tflops


@pytest.mark.parametrize(
    ("name", "tflops"), [("B200", 37.2), ("B300 SXM6 AC", 1.2), ("H20", 0.93), ("H800", 1.045)]
)
def test_fp64_follows_the_model_not_the_generation(name, tflops):
    assert spec_json(name)["fp64_tflops"] == pytest.approx(tflops, rel=0.01)


def test_the_arithmetic_is_shown_with_each_figures_origin():
    text = spec_output("gtx", "titan", "x", "--clock-mhz", 1000)
    for phrase in ("3,072", "96 a clock", "49,152", "6.144 TFLOP/s", "advertised as 7", "MHz (unconfirmed)"):
        assert phrase in text
    assert "6.6 TFLOP/s at the boost clock (derived)" in text
    assert "989.4 TFLOP/s dense, which takes 1830 MHz" in spec_output("H100 80GB HBM3")


def test_one_name_for_two_cards_is_settled_by_the_bus():
    assert json.loads(spec_output("RTX 3060", "--bus-bits", 128, "--json"))["sheet"]["memory_gbps"] == 240


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["H100"], "ambiguous.*H100 80GB HBM3.*H100 PCIe.*H100 NVL$"),
        (["rtx 3060"], "ambiguous.*--bus-bits 192.*--bus-bits 128"),
        (["GTX 1080"], "no datasheet is named.*GTX 1080 Ti"),
        (["a100", "80gb"], "ambiguous; give one of: NVIDIA A100 80GB PCIe; NVIDIA A100-SXM4-80GB$"),
        (["RTX"], r"ambiguous.*or \d+ more, which `warpmeter spec --list` shows$"),
        (["h100 smx"], "such as: NVIDIA H100 80GB HBM3$"),
        (["4090 48GB"], "no datasheet is named.*RTX 4090$"),
        (["H2000"], "such as: .*NVIDIA H200 NVL; NVIDIA H200\\b"),
        (["Orin"], "no datasheet is named.*Jetson AGX Orin 64GB"),
        (["Radeon VII"], "a datasheet of your own with --sheet$"),
        (["RTX 4090 Laptop GPU"], "a laptop GPU has no one datasheet.*maker.*give --cc.*warpmeter run"),
        (["RTX A2000 Embedded GPU"], "an embedded GPU has no one datasheet"),
        ([], "give a model.*--list"),
        (["--vs", "L4"], "give a model"),
        (["L4", "--vs", "H100"], "'H100' is ambiguous"),
        (["L4", "--vs", "T4", "--sms", "30"], "describe a single device"),
        (["L4", "--vs", "T4", "--list"], "not both"),
        (["--list", "L400"], "no datasheet is named 'L400'.*NVIDIA L40$"),
        ([""], "no datasheet is named"),
        (["Z1", "--cc", "8.6"], "give --cc, --sms and --clock-mhz"),
        (["A10", "--cc", "ampere"], "not a compute capability"),
        (["A10", "--sms", "0"], "--sms 0 is out of range"),
        (["A10", "--clock-mhz", "1.695"], "50 to 20000 MHz"),
        (["A10", "--clock-mhz", "nan"], "out of range"),
        (["GTX 285", "--sms", "30"], "at most --clock-mhz"),
    ],
)
def test_a_mistake_names_its_remedy(arguments, message):
    with pytest.raises(InputError, match=message):
        spec_output(*arguments)


@pytest.mark.parametrize(
    ("name", "tflops", "phrase"),
    [
        ("GTX 285", 1.06272, "240 lanes x 3 operations x 1476 MHz = 1062.7"),
        ("ATI Radeon HD 4870", 0.6, "160 units x 5 VLIW slots x 750 MHz = 600"),
        ("cell", 0.1536, "120 mm2, 65 nm"),
        ("Intel Core i7", 0.1024, "4 lanes x 3200 MHz = 153.6"),
    ],
)
def test_the_machines_of_2009(name, tflops, phrase):
    assert spec_json(name)["fp32_tflops"] == tflops
    assert spec_json(name)["sheet"]["fp32_tflops"] == tflops
    assert phrase in spec_output(name)
    assert "published figures" in spec_output(name)


def test_a_count_of_all_operations_is_not_called_flop():
    output = spec_output("Core i7")
    assert "102.4 GFLOP/s" in output
    assert "153.6 GFLOP/s" not in output


def test_a_users_datasheet_names_a_new_card(tmp_path):
    (tmp_path / "mine.csv").write_text("name,cc,sms,boost_mhz,fp32_tflops\nNVIDIA L21,8.9,92,2520,59.8\n")
    answer = json.loads(spec_output("l21", "--sheet", tmp_path / "mine.csv", "--json"))
    assert answer["fp32_tflops"] == pytest.approx(59.35, abs=0.01)
    assert answer["sheet"]["fp32_tflops"] == 59.8
    assert answer["sheet"]["provenance"]["fp32_tflops"] == "yours"


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("H100 80GB HBM3", (1979, None, 67)),  # fp64 is stated at the boost clock, and the others below it
        ("A100-SXM4-80GB", (None, None, 19.5)),
        ("B200", (4500, 9000, 37)),
        ("RTX 5090", (419, 1676, None)),
        ("T4", (None, None, None)),
    ],
)
def test_the_datasheets_newer_tensor_rates(name, wanted):
    datasheet = json.loads(spec_output(name, "--json"))["sheet"]
    assert tuple(datasheet[f"tensor_{dtype}_tflops"] for dtype in ("fp8", "fp4", "fp64")) == wanted


def test_one_name_keeps_its_json_keys_however_it_is_typed():
    answer = json.loads(spec_output("H100", "SXM", "--json"))
    assert answer == spec_json("NVIDIA H100 80GB HBM3")
    assert list(answer) == ["name", "fp32_tflops", "fp64_tflops", "memory_gbps", "sheet"]
    assert list(answer["sheet"]) == [
        *("name", "sms", "boost_mhz", "fp32_tflops", "fp64_tflops", "tensor_tflops", "memory_gbps"),
        *("tensor_fp8_tflops", "tensor_fp4_tflops", "tensor_fp64_tflops", "provenance"),
    ]


def test_a_name_of_two_cards_shows_one_and_names_the_other():
    assert "also to a card with 16 GB at 288 GB/s: NVIDIA GeForce RTX 4060 Ti 16GB." in spec_output(
        "RTX 4060 Ti"
    )
    assert "memory size       16 GB" in spec_output("RTX 4060 Ti 16GB")


def test_a_laptops_gpu_gets_its_peaks_from_its_attributes():
    text = spec_output("RTX 4060 Laptop GPU", "--cc", 8.9, "--sms", 24, "--clock-mhz", 2000)
    assert "24 SMs x 256 x 2 x 2000 MHz" in text
    assert "A laptop GPU has no one datasheet" in text


def cells(text, heading):
    """The cells of the table's row that starts with `heading`."""
    line = next(line for line in text.splitlines() if line.startswith(heading))
    return line.removeprefix(heading).split()


def test_gpus_are_set_side_by_side_with_each_figures_origin():
    text = spec_output("h100", "sxm", "--vs", "A100 SXM 80GB", "--vs", "4090", "--vs", "RTX PRO 6000 Max-Q")
    assert cells(text, "memory, GB") == ["80", "80", "24", "96"]
    assert cells(text, "bandwidth, GB/s") == ["3350", "2039", "1008", "1790*"]
    assert cells(text, "fp64, TFLOP/s") == ["33.5", "9.7", "1.29+", "1.71+"]
    assert cells(text, "dense fp8, TFLOP/s") == ["1979", "none", "330*", "878?"]
    assert cells(text, "dense fp16 GFLOP/s per watt") == ["1413*", "780", "367*", "1463*"]
    assert "Published figures, not measured" in text
    assert "* third-party, + derived, ? unconfirmed" in text
    assert max(map(len, text.splitlines())) <= 80


def test_no_figure_is_folded_however_many_gpus_there_are():
    text = spec_output("H200", *["--vs", "RTX PRO 6000 Max-Q"] * 11)
    assert cells(text, "dense fp16 GFLOP/s per watt") == ["1414", *["1463*"] * 11]


def test_a_row_is_shown_only_if_one_of_them_has_the_figure():
    assert "fp4" not in spec_output("H200", "--vs", "L4")
    assert cells(spec_output("H200", "--vs", "B200"), "dense fp4, TFLOP/s") == ["none", "9000"]
    assert cells(spec_output("H200", "--vs", "GH200"), "GB/s per watt") == ["6.86", "-"]


@pytest.mark.parametrize("words", [("--vs", "4080", "SUPER"), ("--vs=4080", "SUPER")])
def test_loose_words_stay_with_the_name_before_them(words):
    names = [gpu["name"] for gpu in json.loads(spec_output("RTX", "4070", *words, "--vs", "L4", "--json"))]
    assert names == ["NVIDIA GeForce RTX 4070", "NVIDIA GeForce RTX 4080 SUPER", "NVIDIA L4"]


def test_a_users_figures_are_compared_and_listed(tmp_path):
    mine = tmp_path / "mine.csv"
    mine.write_text("name,fp32_tflops,power_w\nZ1,100,250\nL4,,60\n")
    z1, l4 = json.loads(spec_output("Z1", "--vs", "L4", "--sheet", mine, "--json"))
    assert (z1["fp32_gflops_per_w"], z1["memory_gb"], l4["fp32_gflops_per_w"]) == (400, None, 505)
    assert (z1["provenance"]["fp32_tflops"], l4["provenance"]["power_w"]) == ("yours", "yours")
    listed = spec_output("--list", "--sheet", mine)
    assert cells(listed, "Z1") == ["-", "-", "100!", "250!"]
    assert cells(listed, "NVIDIA L4 ") == ["24", "300", "30.3", "60!"]


def test_every_listed_name_picks_its_own_card():
    listed = json.loads(spec_output("--list", "--json"))
    assert len(listed) == len(all_datasheets())
    others = [word for gpu in listed[1:] for word in ("--vs", gpu["name"])]
    assert json.loads(spec_output(listed[0]["name"], *others, "--json")) == listed
    assert max(map(len, spec_output("--list").splitlines())) <= 80


def test_words_narrow_the_list():
    assert [gpu["memory_gb"] for gpu in json.loads(spec_output("--list", "5060", "ti", "--json"))] == [8, 16]
