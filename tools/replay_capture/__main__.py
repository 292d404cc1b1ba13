"""Judge the machine of an `nvidia-smi -q -x` dump, as if its speeds were healthy.

The exit status is the verdict's: 0 for accepted, 1 for returned, and 2 for not fully checked.
"""

import argparse
import pickle
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.mock_driver.machine import MockMachine
from tools.replay_capture.dump import read_cards
from warpmeter.errors import InputError


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.replay_capture", description=__doc__)
    parser.add_argument("dump", type=Path, metavar="DUMP.xml")
    parser.add_argument("--expect", required=True, metavar="TEXT", help='the order, as "8x H100 SXM"')
    parser.add_argument("--waive", action="append", default=[], metavar="CHECK", help="a check to overlook")
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        try:
            cards = read_cards(arguments.dump)
            machine = MockMachine(folder, *cards)
        except (InputError, OSError, pytest.skip.Exception, pytest.fail.Exception) as error:
            parser.exit(2, f"{error}\n")
        (folder / "order").write_bytes(pickle.dumps((arguments.expect, arguments.waive)))
        outcome = machine.python("-m", "tools.replay_capture.judge", "order")
        print(outcome.output, end="")
        return int(outcome.status)


if __name__ == "__main__":
    sys.exit(main())
