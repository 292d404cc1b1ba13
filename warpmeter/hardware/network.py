"""The state and the error counters of each InfiniBand or RoCE port, read from sysfs. Nothing is sent."""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from warpmeter.record.model import Network, Port

SYSFS = Path("/sys/class/infiniband")
LINK_LAYERS = ("InfiniBand", "Ethernet")  # other adapters, such as AWS's EFA, appear there too
COUNTERS = ("link_downed", "link_error_recovery", "symbol_error")


def _text(file: Path) -> str:
    """A file's one line. Empty if the driver does not answer, as for the rate of a port that is down."""
    with suppress(OSError):
        return file.read_text(encoding="ascii", errors="replace").strip()
    return ""


def _port(folder: Path) -> Port:
    """Read a port, whose state is like "4: ACTIVE" and whose rate is like "400 Gb/sec (4X NDR)"."""
    rate_gbits = 0.0
    with suppress(ValueError):
        rate_gbits = float(_text(folder / "rate").partition(" ")[0])
    counts = {name: _text(folder / "counters" / name) for name in COUNTERS}
    return Port(
        state=_text(folder / "state").rpartition(" ")[2],
        rate_gbits=rate_gbits,
        counters={name: int(count) for name, count in counts.items() if count.isdecimal()},
    )


def read_ports() -> dict[str, Port]:
    """Every port, by a name such as "mlx5_0/1"."""
    folders = [
        folder for folder in sorted(SYSFS.glob("*/ports/*")) if _text(folder / "link_layer") in LINK_LAYERS
    ]
    return {f"{folder.parent.parent.name}/{folder.name}": _port(folder) for folder in folders}


class NetworkWatch:
    """Watches the ports from now on."""

    def __init__(self) -> None:
        self.began = time.monotonic()
        self.network = Network(read_ports())

    def end(self) -> Network:
        """Read the ports again, and give both readings."""
        return replace(self.network, after=read_ports(), seconds=round(time.monotonic() - self.began, 1))
