"""Whether a GPU's PCIe link under load is as wide and as new as it should be."""

from warpmeter.reports.analysis.verdict.check import NO_NVML, Check, failed, unchecked
from warpmeter.reports.specs.peaks import GpuSpec, Link

NARROW_LINK = "narrow link"
MIN_GENERATION = 3  # a slot of an older generation is a fault, or a riser
MODULE_WIDTH = 16


def _is_module(spec: GpuSpec) -> bool:
    """Whether it is an SXM module, whose board gives every GPU all its lanes."""
    words = f"{spec.gpu.name} {spec.datasheet.words if spec.datasheet else ''}"
    return "SXM" in words or bool(spec.datasheet and spec.datasheet.nvlinks)


def _fault(spec: GpuSpec, wanted: Link, why: str) -> Check:
    text = f"The link is {spec.link}, and {why}."
    return failed(
        "pcie", spec.gpu.device, text=text, cause=NARROW_LINK, measured=str(spec.link), expected=str(wanted)
    )


def link_check(spec: GpuSpec, identical_width: int) -> Check | None:
    """Check the link, given the width that identical GPUs have. None if nothing is amiss."""
    link = spec.link
    best = spec.best_link
    device = spec.gpu.device
    if 0 < spec.lanes < identical_width:
        measured = str(link or f"x{spec.lanes}")
        text = f"The link is {measured}, and identical GPUs have x{identical_width}."
        return failed(
            "pcie", device, text=text, cause=NARROW_LINK, measured=measured, expected=f"x{identical_width}"
        )
    if not spec.has_pcie:
        return None
    if not link or not best:
        return unchecked("pcie", device, why="NVML did not describe the link", remedy=NO_NVML)
    if link.width < MODULE_WIDTH and _is_module(spec):
        return _fault(spec, link._replace(width=MODULE_WIDTH), f"an SXM module has x{MODULE_WIDTH}")
    board_generation = spec.gpu.board.pcie_board_generation or 0
    wanted = Link(min(max(board_generation, MIN_GENERATION), best.generation), link.width)
    if link.generation < wanted.generation:
        return _fault(
            spec,
            wanted,
            f"the GPU could do {best}. If that is the link that you ordered, pass `--waive pcie`",
        )
    if link.width < best.width:
        text = (
            f"The link is {link}, and the GPU could do {best}. Some cloud providers attach these cards "
            "with fewer lanes."
        )
        return Check("pcie", device, status="warning", text=text, cause=NARROW_LINK)
    if link.generation < best.generation and not board_generation:
        why = f"the link is {link} and the GPU could do {best}, but NVML did not give the board's limit"
        return unchecked("pcie", device, why=why)
    if link.generation < best.generation - 1:
        text = f"The link is {link}, which is all that this host has. The GPU could do {best}."
        return Check("pcie", device, status="warning", text=text, cause="host")
    return None
