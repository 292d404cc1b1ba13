"""Checking the attributes by which a user describes a device to `warpmeter spec`."""

from warpmeter.errors import InputError
from warpmeter.record import Json
from warpmeter.reports.specs.user_csv import RANGES, parse_cc

_RANGE_OF = {
    "sms": RANGES["sms"],
    "clock_mhz": RANGES["boost_mhz"],
    "memory_clock_mhz": RANGES["boost_mhz"],
    "bus_bits": RANGES["bus_bits"],
}
_MAY_BE_ZERO = ("memory_clock_mhz", "bus_bits")  # an integrated GPU's driver may report 0 for its memory


def _check_range(name: str, value: float) -> None:
    allowed = _RANGE_OF[name]
    if allowed.low <= value <= allowed.high or (value == 0 and name in _MAY_BE_ZERO):
        return
    option = "--" + name.replace("_", "-")
    raise InputError(f"{option} {value} is out of range; give {allowed.low} to {allowed.high} {allowed.unit}")


def given_attributes(cc: str | None, **numbers: float | None) -> Json:
    """Collect the attributes that are not None. Raises `InputError` for a value that no GPU has.

    The numbers are `sms`, `clock_mhz`, `memory_clock_mhz` and `bus_bits`.
    """
    given: Json = {}
    if cc is not None:
        try:
            given["cc"] = parse_cc(cc)
        except ValueError as error:
            raise InputError(f"--cc {error}") from None
    for name, value in numbers.items():
        if value is not None:
            _check_range(name, value)
            given[name] = value
    return given
