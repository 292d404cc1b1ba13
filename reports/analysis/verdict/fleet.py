"""What the nodes of one order have in common, for the checks that hold each of them to the others."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from warpmeter.hardware.devices import Gpu
from warpmeter.record import Result
from warpmeter.record.model import Network
from warpmeter.reports.analysis.rows import Rows
from warpmeter.reports.analysis.verdict.speed import compared_rows, passing_keys, verified_keys
from warpmeter.reports.compare.change import cost_of

MIDDLE_RESULTS = 40  # of a large fleet's, which stand for them all in a median


def kind_of(gpu: Gpu) -> Hashable:
    """What the identical GPUs of a fleet share. ECC costs a card with GDDR some of its bandwidth."""
    return gpu.model, gpu.ecc


class Fleet:
    """The latest run of each node of an order, by the node's label. A lone run has an empty fleet."""

    def __init__(self, nodes: Mapping[str, Rows]) -> None:
        self.verified: set[tuple[str, str]] = set()  # these two as `verified_keys` and `passing_keys` give
        self.passing: set[tuple[str, str]] = set()
        self.link_widths: Counter[tuple[str, int]] = Counter()  # the GPUs of each model and PCIe width
        self.networks = {label: rows.run.network for label, rows in nodes.items() if rows.run.network}
        results = defaultdict(list)
        for label, rows in nodes.items():
            for device, spec in rows.specs.items():
                own = rows.where(device=device)
                self.verified |= verified_keys(spec, own)
                self.passing |= passing_keys(spec, own)
                if spec.lanes:
                    self.link_widths[spec.gpu.model, spec.lanes] += 1
                for name, row in compared_rows(spec, own).items():
                    results[kind_of(spec.gpu), name].append((label, row.result))
        self.middle_results: dict[Hashable, list[tuple[str, Result]]] = {}
        for key, found in results.items():
            found.sort(key=lambda labelled: cost_of(labelled[1]).value)
            cut = max(len(found) - MIDDLE_RESULTS, 0) // 2
            self.middle_results[key] = found[cut : len(found) - cut]


class OtherNodes(NamedTuple):
    """A fleet, as one of its nodes sees it."""

    fleet: Fleet
    label: str  # of that node

    def results(self, gpu: Gpu, name: Hashable) -> list[Result]:
        """The other nodes' results on GPUs like this one, by a key of `compared_rows`."""
        found = self.fleet.middle_results.get((kind_of(gpu), name), ())
        return [result for label, result in found if label != self.label]

    def usual_width(self, gpu: Gpu) -> int:
        """The widest PCIe link that half of the fleet's GPUs of this model have, or 0."""
        widths = sorted(width for model, width in self.fleet.link_widths.elements() if model == gpu.model)
        return widths[len(widths) // 2] if widths else 0

    @property
    def networks(self) -> Sequence[Network]:
        return [network for label, network in self.fleet.networks.items() if label != self.label]


NO_OTHER_NODES = OtherNodes(Fleet({}), "")
