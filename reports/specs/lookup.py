"""From what a user types to one card, or to a message that says what to type."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from warpmeter.errors import InputError
from warpmeter.hardware.devices import UserDatasheet
from warpmeter.record import Json
from warpmeter.reports.format import printable
from warpmeter.reports.specs.catalog import (
    Datasheet,
    all_datasheets,
    cards_meant,
    datasheets_named,
    find_datasheet,
    is_laptop,
    name_words,
    read_table,
    sheet_words,
)
from warpmeter.reports.specs.user_csv import plain_name

MOST_CANDIDATES = 8
LIKE = 0.6  # two words that share less of their letters are not one word misspelt
ATTRIBUTES = "give --cc, --sms and --clock-mhz"


def complete(text: str, user_sheets: Sequence[UserDatasheet], loosely: bool) -> Json:
    """The name of the one card that `text` means, with what tells it from the others of that name.

    Unless `loosely`, no word may be left out: the name of a device that is described in full is its driver's.
    """
    plain = plain_name(text)
    if datasheets_named(text) or any(plain_name(row.name) == plain for row in user_sheets):
        return {"name": text}
    cards = [card for card in cards_meant(text) if loosely or name_words(card.name) <= name_words(text)]
    if len({card.name for card in cards}) != 1:
        return {"name": text}
    picked = ("name", "sms", "bus_bits", "memory_gb", "memory_gbps") if len(cards) == 1 else ("name",)
    return {column: getattr(cards[0], column) for column in picked}


def why_no_datasheet(name: str) -> str:
    """For a kind of GPU that can have none; else nothing."""
    if is_laptop(name):
        return "a laptop GPU has no one datasheet, because the laptop's maker sets its clocks and its power"
    if "embedded" in name_words(name):
        return "an embedded GPU has no one datasheet, because the module's maker sets its clocks and power"
    return ""


def catalogue(user_sheets: Sequence[UserDatasheet]) -> list[Datasheet]:
    """Our datasheets under the user's figures, and then the user's for other names."""
    ours = [find_datasheet(vars(sheet), user_sheets) or sheet for sheet in all_datasheets()]
    new = [row for row in user_sheets if not datasheets_named(row.name)]
    return ours + [sheet for row in new if (sheet := find_datasheet(vars(row), [row]))]


def containing(text: str, sheets: Sequence[Datasheet]) -> list[Datasheet]:
    """Those that have each word of `text`."""
    said = name_words(text)
    return [sheet for sheet in sheets if said <= sheet_words(sheet)]


def _near(text: str, sheets: Sequence[Datasheet]) -> list[Datasheet]:
    """Those whose words are most like its words, if that is more than half alike. The newest come first."""
    said = name_words(text)

    def likeness(sheet: Datasheet) -> float:
        words = sheet_words(sheet)
        best = (max(SequenceMatcher(None, typed, word).ratio() for word in words) for typed in said)
        return sum(ratio for ratio in best if ratio > LIKE)

    scores = list(map(likeness, sheets))
    return [s for s, score in zip(sheets, scores, strict=True) if score == max(scores) > len(said) / 2][::-1]


def _choice(sheets: Sequence[Datasheet]) -> str:
    more = len(sheets) - MOST_CANDIDATES
    labels = "; ".join(sheet.label for sheet in sheets[:MOST_CANDIDATES])
    return labels + f"; or {more} more, which `warpmeter spec --list` shows" * (more > 0)


def refusal(name: str, user_sheets: Sequence[UserDatasheet]) -> InputError:
    """Why a name alone gives no datasheet. No name becomes another model's: GTX 1080 is not GTX 1080 Ti."""
    name = name[:80]
    if why := why_no_datasheet(name):
        return InputError(f"{name!r}: {why}; {ATTRIBUTES}, or measure it with `warpmeter run`")
    sheets = catalogue(user_sheets) + [Datasheet(name=row["name"]) for row in read_table("machines_2009")]
    same = [sheet for sheet in sheets if plain_name(name) in sheet.names]
    if len(same) > 1:
        cards = "; ".join(
            (f"{s.label}, or " if s.variant else f"{s.name} with ")
            + (f"--bus-bits {s.bus_bits}" if s.bus_bits else f"--sms {s.sms}")
            for s in same
        )
        return InputError(printable(f"{name!r} is ambiguous; give one of: {cards}"))
    longer = containing(name, sheets) if plain_name(name) else []
    if len(longer) > 1:
        return InputError(printable(f"{name!r} is ambiguous; give one of: {_choice(longer)}"))
    near = _near(name, sheets)
    hint = f"a listed name such as: {_choice(near)}" if near else "a datasheet of your own with --sheet"
    return InputError(printable(f"no datasheet is named {name!r}; {ATTRIBUTES}, or {hint}"))
