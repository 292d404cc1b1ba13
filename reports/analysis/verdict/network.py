"""The check `network`: the node's InfiniBand and RoCE ports, during its run and beside the other nodes'."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from warpmeter.record.model import Network, Port
from warpmeter.reports.analysis.verdict.check import RUN_AGAIN, Check, failed, passed, remark, unchecked
from warpmeter.reports.format import counted, listed, number

SYMBOL_ERRORS_PER_HOUR = 120
# Each counter stops at the largest value that its bits hold.
SATURATED = {"link_downed": 255, "link_error_recovery": 255, "symbol_error": 65535}


def _during_run(network: Network) -> Iterator[str]:
    """What went wrong with each port between the two readings."""
    if network.after is None:
        return
    allowed = {"symbol_error": math.ceil(SYMBOL_ERRORS_PER_HOUR * network.seconds / 3600)}
    for name, before in network.before.items():
        after = network.after.get(name)
        if before.is_up and not (after and after.is_up):
            yield f"{name} went down during the run"
        elif after and before.is_up and 0 < after.rate_gbits < before.rate_gbits:
            rates = f"{number(before.rate_gbits)} to {number(after.rate_gbits)} Gb/s"
            yield f"{name} fell from {rates} during the run"
        for counter in SATURATED:
            if after and counter in before.counters and counter in after.counters:
                growth = after.counters[counter] - before.counters[counter]
                if growth > allowed.get(counter, 0):
                    yield f"{counter} of {name} grew by {growth:,} in {number(network.seconds)} s"


def _ports_up(network: Network) -> dict[str, Port]:
    return {name: port for name, port in network.before.items() if port.is_up}


def _total_gbits(ports: Mapping[str, Port]) -> float:
    return sum(port.rate_gbits for port in ports.values())


def _beside_others(network: Network, others: Sequence[Network]) -> Iterator[str]:
    """Each port that is down, slower or absent, where the same port of most other nodes is not."""
    theirs = [_ports_up(other) for other in others]
    for name, count in Counter(name for ports in theirs for name in ports).items():
        if 2 * count <= len(others):
            continue
        port = network.before.get(name)
        if port is None:
            # With as much bandwidth under other names, the node only names its adapters differently.
            if _total_gbits(_ports_up(network)) < statistics.median_low(map(_total_gbits, theirs)):
                yield f"{name} is absent, unlike on most other nodes"
        elif not port.is_up:
            yield f"{name} is {port.state or 'unreadable'}, and ACTIVE on most other nodes"
        else:
            faster = [ports[name].rate_gbits for ports in theirs if name in ports]
            faster = [rate for rate in faster if rate > port.rate_gbits > 0]
            if 2 * len(faster) > len(others):
                usual = number(statistics.median_low(faster))
                yield f"{name} runs at {number(port.rate_gbits)} Gb/s, and at {usual} on most other nodes"


def network_checks(network: Network | None, others: Sequence[Network]) -> Iterator[Check]:
    """Check a node's ports. One that has none, like the other nodes, gets no check."""
    if network is None:
        if any(map(_ports_up, others)):
            yield unchecked(
                "network",
                "",
                why="unlike other nodes' runs, this one did not read the ports",
                remedy=RUN_AGAIN,
            )
        return
    faults = [*_during_run(network), *_beside_others(network, others)]
    stuck = [
        f"{counter} of {name}"
        for name, port in _ports_up(network).items()
        for counter, largest in SATURATED.items()
        if port.counters.get(counter) == largest
    ]
    if faults:
        measured = listed(faults, most=8)
        expected = f"every port steady, with at most {SYMBOL_ERRORS_PER_HOUR} symbol errors an hour"
        yield failed(
            "network", "", text=f"{measured}.", cause="bad port", measured=measured, expected=expected
        )
    elif stuck:
        text = (
            f"{listed(stuck)} reached the counter's maximum, so new errors would not show. Reset the "
            "counters with `perfquery -R`."
        )
        yield Check("network", "", status="warning", text=text, cause="full counter")
    elif network.before and not _ports_up(network):
        text = f"None of its {counted(len(network.before), 'port')} is up."
        yield Check("network", "", status="warning", text=text, cause="bad port")
    elif network.before and network.after is None:
        yield unchecked("network", "", why="the ports were not read after the run", remedy=RUN_AGAIN)
    elif silent := [name for name, port in _ports_up(network).items() if not port.counters]:
        yield remark("network", "", text=f"The driver has no error counters for {listed(silent)}.")
    elif network.before:
        up = f"{len(_ports_up(network))} of {counted(len(network.before), 'port')}"
        yield passed("network", "", text=f"With {up} up, none had an error during the run.")
