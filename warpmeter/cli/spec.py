"""`warpmeter spec`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from warpmeter.errors import InputError
from warpmeter.record import Json


def spec(
    name: Annotated[
        list[str], typer.Argument(metavar="NAME", help='A model, such as "H100 80GB HBM3" or "GTX 285".')
    ],
    cc: Annotated[str | None, typer.Option(metavar="X.Y", help="The compute capability.")] = None,
    sms: Annotated[int | None, typer.Option(metavar="N", help="Streaming multiprocessors.")] = None,
    clock_mhz: Annotated[float | None, typer.Option(metavar="MHZ", help="The SMs' clock.")] = None,
    memory_clock_mhz: Annotated[
        float | None, typer.Option(metavar="MHZ", help="The memory's clock, as the driver reports it.")
    ] = None,
    bus_bits: Annotated[int | None, typer.Option(metavar="N", help="The width of the memory bus.")] = None,
    sheet: Annotated[Path | None, typer.Option(metavar="FILE", help="A CSV of your own datasheets.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the limits as JSON.")] = False,
) -> None:
    """Show a device's limits, with the arithmetic.

    It needs no GPU. Attributes that you leave out come from the model's datasheet; a model without one needs
    --cc, --sms and --clock-mhz.
    """
    from warpmeter.reports.specs.explain import describe
    from warpmeter.reports.specs.user_csv import RANGES, parse_cc, read_user_datasheets

    given: Json = {}
    try:
        given |= {} if cc is None else {"cc": parse_cc(cc)}
    except ValueError as error:
        raise InputError(f"--cc {error}") from None
    # An integrated GPU's driver may report 0 for its memory.
    for key, value, (_, low, high, unit), may_be_zero in (
        ("sms", sms, RANGES["sms"], False),
        ("clock_mhz", clock_mhz, RANGES["boost_mhz"], False),
        ("memory_clock_mhz", memory_clock_mhz, RANGES["boost_mhz"], True),
        ("bus_bits", bus_bits, RANGES["bus_bits"], True),
    ):
        if value is None:
            continue
        if not (low <= value <= high or (value == 0 and may_be_zero)):
            raise InputError(
                f"--{key.replace('_', '-')} {value} is out of range; give {low} to {high} {unit}"
            )
        given[key] = value
    found = describe(" ".join(name), given, read_user_datasheets(sheet) if sheet else ())
    print(json.dumps(found.as_json(), indent=1) if as_json else found)
