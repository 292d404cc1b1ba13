"""The versions of GPU benchmarks whose figures are known to be artefacts of their method."""

from warpmeter.record.model import Result

_DISTORTED = {  # by family, name and version
    ("occupancy", "warps", 1),  # the last warps ran alone, so 20 of them looked slower than 16
    ("hierarchy", "footprint", 1),  # blocks caught each other up, and then hit in the cache
    ("hierarchy", "loaded", 1),
    ("sync", "global_atomic", 1),  # the counters shared cache lines
}


def has_old_method(result: Result) -> bool:
    """Whether a stored result comes from one of those versions."""
    if result.own or result.device == "cpu":
        return False
    return (result.family, result.name, result.version) in _DISTORTED
