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
# A lambda is named after the function around it, with that one's parameters, and is numbered within it.
_LAMBDA = re.compile(r"\((?:[^()]|\([^()]*\))*\)(?: const)?::'lambda\d*'")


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


def _without_return_type(name: str) -> str:
    """Drop what stands before a template's name, such as an `enable_if`."""
    depth = 0
    for index in reversed(range(len(name))):
        if name[index] in ">)":
            depth += 1
        elif name[index] in "<(":
            depth -= 1
        elif name[index] == " " and depth == 0 and not name[:index].endswith((")", "operator")):
            return name[index + 1 :]
    return name


@cache
def name_of(symbol: str) -> str:
    """The symbol without its parameters, as `softmax<1024>`. A kernel that gains one is the same kernel."""
    name = _without_brackets_at_end(signature_of(symbol), "(", ")")
    return _without_return_type(name) if name.endswith(">") else name


def with_plain_lambdas(name: str) -> str:
    """A name without what an edit nearby changes in its lambdas' names."""
    return _LAMBDA.sub("::'lambda'", name) if "'lambda" in name else name


def template_of(name: str) -> str:
    """A name without its template's arguments, as `softmax`."""
    return _without_brackets_at_end(name, "<", ">")
