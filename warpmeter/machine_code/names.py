"""A kernel's symbol as people read it, and without what depends on where or how it was built."""

import re
from contextlib import suppress
from functools import cache

_STATIC_PREFIX = re.compile(r"__nv_static_(\d+)_")  # of a static function, with the length of a file's hash
_INCIDENTAL = re.compile(
    r"\(anonymous namespace\)::"
    r"|\b_INTERNAL_\w+::"  # holds a hash of the source's path
    r"|\b(CUB|THRUST|_V)_\d+_\w+::"  # CCCL's version, and the architectures of the build
    r"|\[abi:[^\]]*\]"  # in which numba counts its compilations
)


@cache
def signature_of(symbol: str) -> str:
    """The symbol with its parameters, as `softmax<1024>(float*, int)`."""
    from pycxxfilt import demangle

    if match := _STATIC_PREFIX.match(symbol):
        symbol = symbol[match.end() + int(match[1]) + 1 :]
    if symbol.startswith("_Z"):
        with suppress(ValueError):
            symbol = demangle(symbol) or symbol
    return _INCIDENTAL.sub("", symbol).removeprefix("void ")


def _without_brackets_at_end(text: str, opening: str, closing: str) -> str:
    if not text.endswith(closing):
        return text
    depth = 0
    for index in reversed(range(len(text))):
        if text[index] == closing:
            depth += 1
        elif text[index] == opening:
            depth -= 1
        if depth == 0:
            return text[:index]
    return text


@cache
def name_of(symbol: str) -> str:
    """The symbol without its parameters, as `softmax<1024>`. A kernel that gains one is the same kernel."""
    return _without_brackets_at_end(signature_of(symbol), "(", ")")


def template_of(name: str) -> str:
    """A name without its template's arguments, as `softmax`."""
    return _without_brackets_at_end(name, "<", ">")
