"""`warpmeter spec`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from warpmeter.errors import InputError


def _ends_with_vs_name(words: list[str]) -> bool:
    """Whether the last of these words is the value of a `--vs`."""
    if not words:
        return False
    return words[-1].startswith("--vs=") or (len(words) > 1 and words[-2] == "--vs")


class SpecCommand(TyperCommand):
    """Takes the loose words after `--vs` for one name, so that SUPER stays with the card before it."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args and args[0].startswith("--vs"):  # the loose words are then the first model's name
            return super().parse_args(ctx, args)
        joined: list[str] = []
        for word in args:
            if _ends_with_vs_name(joined) and not word.startswith("-"):
                joined[-1] += f" {word}"
            else:
                joined.append(word)
        return super().parse_args(ctx, joined)


def spec(
    name: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME", help='A model, such as "H100 SXM", "RTX 4060 Ti 16GB" or "GTX 285".'),
    ] = None,
    vs: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Another model to set beside it; repeatable.")
    ] = None,
    list_all: Annotated[
        bool, typer.Option("--list", help="List the datasheets, or those with the words of NAME.")
    ] = False,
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
    """Show a device's limits with the arithmetic, or several side by side.

    It needs no GPU. Attributes that you leave out come from the model's datasheet; a model without one needs
    --cc, --sms and --clock-mhz.
    """
    from warpmeter.reports.specs.attributes import given_attributes
    from warpmeter.reports.specs.user_csv import read_user_datasheets
    from warpmeter.reports.views.spec import device_text, list_text, side_by_side_text

    given = given_attributes(
        cc=cc, sms=sms, clock_mhz=clock_mhz, memory_clock_mhz=memory_clock_mhz, bus_bits=bus_bits
    )
    user_datasheets = read_user_datasheets(sheet) if sheet else ()
    if vs and list_all:
        raise InputError("give --vs or --list, not both")
    if given and (vs or list_all):
        raise InputError(
            "options such as --sms describe a single device; with --vs or --list, give your "
            "figures with --sheet"
        )
    if not (name or list_all):
        raise InputError('give a model, such as "H100 SXM"; `warpmeter spec --list` lists them')
    model = " ".join(name or ())
    if vs:
        print(side_by_side_text([model, *vs], user_datasheets, as_json))
    elif list_all:
        print(list_text(model, user_datasheets, as_json))
    else:
        print(device_text(model, given, user_datasheets, as_json))
