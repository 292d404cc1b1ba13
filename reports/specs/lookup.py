"""From what a user types to one card, or to a message that says what to type."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from warpmeter.errors import InputError
from warpmeter.hardware.devices import UserDatasheet
from warpmeter.record import Json
from warpmeter.reports.format import printable
from warpmeter.reports.specs.catalog import Datasheet, all_datasheets, datasheets_named, is_laptop, read_table
from warpmeter.reports.specs.matching import find_datasheet
from warpmeter.reports.specs.user_csv import plain_name

# Words that are never left out of a name, since it would then be another model's.
MODEL_WORDS = {"ti", "super", "d", "v2", "sff", "oem", "max", "agx", "144gb"}
MAX_SUGGESTIONS = 8
MIN_LIKENESS = 0.6  # two words that share less of their letters are not one word misspelt
GIVE_ATTRIBUTES = "give --cc, --sms and --clock-mhz"


def _name_words(text: str) -> set[str]:
    """The words of a name, however it is spaced: "RTX4060Ti 16 GB" has those of "RTX 4060 Ti 16GB"."""
    spaced = re.sub(r"(?<=\b[gr]tx)(?=\d)|(?<=\d{4})(?=ti|super|d\b)", " ", plain_name(text))
    return set(re.sub(r"\b(\d+) ?gb?\b", r"\1gb", spaced).split())


def _datasheet_words(datasheet: Datasheet) -> set[str]:
    """All the words that people may use in this card's name."""
    text = f"{datasheet.label} {datasheet.words}"
    if datasheet.memory_gb:
        text += f" {datasheet.memory_gb:g}GB"
    return _name_words(text)


def cards_meant(text: str) -> list[Datasheet]:
    """The datasheets of exactly this name, or else all that have each of its words, as "4060 Ti 16GB"."""
    if named := datasheets_named(text):
        return named
    typed = _name_words(text)
    if not typed:
        return []
    cards = containing(text, all_datasheets())
    return [card for card in cards if MODEL_WORDS.isdisjoint(_datasheet_words(card) - typed)]


def complete_name(text: str, user_datasheets: Sequence[UserDatasheet], allow_short: bool) -> Json:
    """The name of the one card that `text` means, with the attributes that tell it from others of that name.

    Without `allow_short`, no word may be left out: a device that is described in full has its driver's name.
    Text that means no card, or several models, comes back as it is.
    """
    users_names = {plain_name(row.name) for row in user_datasheets}
    if datasheets_named(text) or plain_name(text) in users_names:
        return {"name": text}
    cards = cards_meant(text)
    if not allow_short:
        cards = [card for card in cards if _name_words(card.name) <= _name_words(text)]
    if len({card.name for card in cards}) != 1:
        return {"name": text}
    if len(cards) > 1:
        return {"name": cards[0].name}
    columns = ("name", "sms", "bus_bits", "memory_gb", "memory_gbps")
    return {column: getattr(cards[0], column) for column in columns}


def why_no_datasheet(name: str) -> str:
    """Say why this kind of GPU can have no datasheet. Empty for any other kind."""
    if is_laptop(name):
        return "a laptop GPU has no one datasheet, because the laptop's maker sets its clocks and its power"
    if "embedded" in _name_words(name):
        return "an embedded GPU has no one datasheet, because the module's maker sets its clocks and power"
    return ""


def known_datasheets(user_datasheets: Sequence[UserDatasheet]) -> list[Datasheet]:
    """All our datasheets, with the user's figures in them, and then the user's for other names."""
    known = [find_datasheet(vars(ours), user_datasheets) or ours for ours in all_datasheets()]
    for row in user_datasheets:
        if datasheets_named(row.name):
            continue
        if datasheet := find_datasheet(vars(row), [row]):
            known.append(datasheet)
    return known


def containing(text: str, datasheets: Sequence[Datasheet]) -> list[Datasheet]:
    """The datasheets that have each word of `text`."""
    typed = _name_words(text)
    return [datasheet for datasheet in datasheets if typed <= _datasheet_words(datasheet)]


def _likeness(typed: set[str], datasheet: Datasheet) -> float:
    """Score how like the card's name these words are. Each adds up to 1, by the word that is most like it."""
    words = _datasheet_words(datasheet)
    ratios = []
    for typed_word in typed:
        ratios.append(max(SequenceMatcher(None, typed_word, word).ratio() for word in words))
    return sum(ratio for ratio in ratios if ratio > MIN_LIKENESS)


def _most_alike(text: str, datasheets: Sequence[Datasheet]) -> list[Datasheet]:
    """The datasheets whose names are most like `text`, if more than half alike. The newest come first."""
    typed = _name_words(text)
    scores = [_likeness(typed, datasheet) for datasheet in datasheets]
    best_score = max(scores)
    if best_score <= len(typed) / 2:
        return []
    best = [datasheet for datasheet, score in zip(datasheets, scores, strict=True) if score == best_score]
    return best[::-1]


def _suggestions(datasheets: Sequence[Datasheet]) -> str:
    text = "; ".join(datasheet.label for datasheet in datasheets[:MAX_SUGGESTIONS])
    left_out = len(datasheets) - MAX_SUGGESTIONS
    if left_out > 0:
        text += f"; or {left_out} more, which `warpmeter spec --list` shows"
    return text


def _how_to_pick(card: Datasheet) -> str:
    """Say what to type to get this card, and not another of its name."""
    option = f"--bus-bits {card.bus_bits}" if card.bus_bits else f"--sms {card.sms}"
    if card.variant:
        return f"{card.label}, or {option}"
    return f"{card.name} with {option}"


def unknown_name_error(name: str, user_datasheets: Sequence[UserDatasheet]) -> InputError:
    """The error that says why a name alone gives no datasheet, and what to type instead.

    A similar name is only suggested, and never taken: GTX 1080 is not GTX 1080 Ti.
    """
    name = name[:80]
    if why := why_no_datasheet(name):
        return InputError(f"{name!r}: {why}; {GIVE_ATTRIBUTES}, or measure it with `warpmeter run`")
    datasheets = known_datasheets(user_datasheets)
    datasheets += [Datasheet(name=row["name"]) for row in read_table("machines_2009")]
    same_name = [datasheet for datasheet in datasheets if plain_name(name) in datasheet.names]
    if len(same_name) > 1:
        choices = "; ".join(map(_how_to_pick, same_name))
        return InputError(printable(f"{name!r} is ambiguous; give one of: {choices}"))
    longer_names = containing(name, datasheets)
    if plain_name(name) and len(longer_names) > 1:
        return InputError(printable(f"{name!r} is ambiguous; give one of: {_suggestions(longer_names)}"))
    if alike := _most_alike(name, datasheets):
        remedy = f"a listed name such as: {_suggestions(alike)}"
    else:
        remedy = "a datasheet of your own with --sheet"
    return InputError(printable(f"no datasheet is named {name!r}; {GIVE_ATTRIBUTES}, or {remedy}"))
