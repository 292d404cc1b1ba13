"""What `compare` and `diff` do around their work: they leave a verdict in their folder, however they end."""

import signal
from collections.abc import Callable
from pathlib import Path

from warpmeter.errors import InputError
from warpmeter.privacy import scrub
from warpmeter.reports.compare.finding import Outcome
from warpmeter.reports.views import comment


def _write(outcome: Outcome, out: Path | None, stem: str) -> None:
    if out:
        out.mkdir(parents=True, exist_ok=True)
        (out / f"{stem}.md").write_text(comment.markdown(outcome), encoding="utf-8")
        (out / f"{stem}.json").write_text(f"{outcome.as_json()}\n", encoding="utf-8")


def judge_into(
    out: Path | None, stem: str, judge: Callable[[], Outcome], show: Callable[[Outcome], None]
) -> int:
    """Call `judge`, show its outcome, write it to the files named `stem`, and give the exit status."""
    # No earlier verdict may stay in `out`, even if this process is killed.
    _write(Outcome(findings=[], obstacle="the job did not finish"), out, stem)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        outcome = judge()
    except KeyboardInterrupt:
        raise InputError("interrupted, so nothing was judged") from None
    except (InputError, OSError) as error:
        _write(Outcome(findings=[], obstacle=scrub(str(error))), out, stem)
        raise
    show(outcome)
    _write(outcome, out, stem)
    return outcome.status
