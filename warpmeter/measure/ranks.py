"""Collectives under `torch.distributed`. One hangs unless every rank makes as many calls."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from warpmeter.hardware.probe import contexts
from warpmeter.workload import BadTiming

ADVICE = "each rank would choose its own number of calls, and hang. Pass the same calls= on every rank"


def _several_ranks() -> Any:
    """`torch.distributed`, if this process is one of several ranks."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed if distributed.get_world_size() > 1 else None
    return None


def _collectives(distributed: Any) -> int | None:
    """How many collectives this rank has issued. None where torch, or a group's backend, does not tell."""
    try:
        groups = distributed.distributed_c10d._world.pg_map
        return sum(group._get_sequence_number_for_group() for group in groups)
    except (AttributeError, RuntimeError):
        return None


@contextmanager
def refusing_collectives() -> Iterator[None]:
    """Raise `BadTiming` if a collective is issued meanwhile, and warn if one may have been."""
    distributed = _several_ranks()
    if not distributed:
        yield
        return
    before = _collectives(distributed)
    yield
    after = _collectives(distributed)
    if before is not None and after is not None and after != before:
        raise BadTiming(f"the function issues a collective, so {ADVICE}")
    # On a GPU, a graph or a library can reach NCCL without torch.
    if before is None or after is None or contexts():
        warnings.warn(
            f"warpmeter cannot tell whether the function issues a collective. If so, {ADVICE}", stacklevel=1
        )
