"""The theoretical peak of copies that take more than one GPU's link to the host."""

import math
from collections.abc import Mapping

from warpmeter.record import Result
from warpmeter.reports.specs.peaks import GpuSpec, Peak

# The names of bounds.
PEER_LINK = "peer_link"
HOST_LINKS = "host_links"
COLLECTIVE = "collective"

LINKS = {"nvlink": "by NVLink", "pcie": "by PCIe", "host": "through the host"}


def pair_in_words(result: Result) -> str:
    """Name the two GPUs of a copy with its direction, as `from gpu0 to gpu1`."""
    source, _, target = str(result.params.get("pair")).partition("-")
    if result.params.get("ways") == 1:
        return f"from {source} to {target}"
    return f"both ways between {source} and {target}"


def _end_gbps(result: Result, spec: GpuSpec) -> float:
    """What one GPU's end of this copy carries one way. NaN is unknown."""
    if result.evidence.get("link") == "nvlink":
        nvlinks: int = result.evidence.get("nvlinks", 0)
        return nvlinks * spec.architecture.nvlink_gbps if nvlinks and spec.architecture else math.nan
    link = spec.link or spec.best_link
    return link.gbps if link else math.nan


def link_peak(result: Result, specs: Mapping[str, GpuSpec]) -> Peak | None:
    """The peak of a copy between two GPUs, or between the host and several. None for any other result.

    The all-reduce has no peak: a switch may do the sums.
    """
    ends = [specs[device] for device in result.evidence.get("gpus", ()) if device in specs]
    if result.bound.name not in (PEER_LINK, HOST_LINKS) or not ends:
        return None
    ends_gbps = [_end_gbps(result, end) for end in ends]
    if any(map(math.isnan, ends_gbps)):
        gbps = math.nan
    elif result.bound.name == HOST_LINKS:
        gbps = sum(ends_gbps)
    else:
        gbps = min(ends_gbps)
    # A virtual machine may hide where an NVLink leads, and the copy would then beat PCIe.
    may_have_nvlink = any(end.gpu.board.nvlinks != () for end in ends)
    may_be_faster = result.evidence.get("link") == "pcie" and may_have_nvlink
    return Peak(gbps * int(result.params.get("ways", 1)), confirmed=not may_be_faster)
