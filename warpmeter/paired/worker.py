"""One side's process: pytest over its files, with a `measure` that samples whenever it is told to.

It sends the events of the journal, and waits for an answer at these points:

    "collected"              the keys to measure, in order
    "started"                anything: now it has the machine to itself
    "ready", then "sample"   the calls of the next sample and the core to take it on, or None to finish
    "finished", "stray"      none: it is ended
"""

import os
import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from warpmeter.hardware import host
from warpmeter.hardware.probe import contexts
from warpmeter.measure.bench import warm_up_for_turns
from warpmeter.paired import wire
from warpmeter.record import Result
from warpmeter.runner.job import POISONED
from warpmeter.runner.plugin import INSTRUMENT, RESULT, Instrument

if TYPE_CHECKING:
    from warpmeter.measure.function import TimedFunction


class Served(Instrument):
    """Also a pytest plugin. It takes the standard streams, before pytest or the user's code can."""

    def __init__(self) -> None:
        self.inbox, self.outbox = wire.messages(os.fdopen(os.dup(0), "rb")), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        job, self.strays = self.hear()
        super().__init__(job)
        self.arguments = job.arguments

    def hear(self) -> Any:
        for message in self.inbox:
            return message
        os._exit(0)  # `compare` has gone

    def ask(self, event: str, content: object = None) -> Any:
        wire.send(self.outbox, (event, content))
        return self.hear()

    def check_imports(self) -> None:
        for stray in self.strays or ():
            self.ask("stray", stray)

    def journal(self, event: str, result: Result) -> None:
        if event == "started":
            self.ask(event, result)
            return
        if event == "ended":
            self.check_imports()
        wire.send(self.outbox, (event, result))
        if event == "ended" and result.status == "failed" and self.began and contexts():
            os._exit(POISONED)  # a GPU's fault would fail the other benchmarks too

    def measure_function(self, item: pytest.Item, function: "TimedFunction") -> Result:
        samples = []
        with function.sampler as sampler:
            warm_up_for_turns(sampler)
            request = self.ask("ready", sampler.iterations)
            while request:
                calls, core = request
                # Cores of a shared host differ, so both sides use the same. The function may still use more.
                with host.pinned(core):
                    pass
                samples.append(sampler.take(calls))
                request = self.ask("sample", (samples[-1].seconds / calls, samples[-1].host_s / calls))
            return function.result(function.declare(item.stash[RESULT]), samples)

    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> None:
        early_config.stash[INSTRUMENT] = self

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, None]:
        self.check_imports()
        items = {item.stash[RESULT].key: item for item in session.items}
        session.items[:] = [items[key] for key in self.ask("collected") if key in items]
        yield
        self.ask("finished")


def main() -> None:
    served = Served()
    # Our plugins are imported by now, which a project that makes warnings errors would not forgive.
    status = pytest.main([*served.arguments, "-Wignore::pytest.PytestAssertRewriteWarning"], plugins=[served])
    sys.stdout.flush()
    os._exit(status)  # so that pytest's last line is the log's


if __name__ == "__main__":
    main()
