"""What a run's numbers mean. `analyse` works that out once, and every output reads the result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from warpmeter.record import Run
from warpmeter.reports.analysis.efficiency import row_of, spec_of
from warpmeter.reports.analysis.headlines import headlines_of
from warpmeter.reports.analysis.links import link_peak
from warpmeter.reports.analysis.memory_levels import cpus_last_level, is_gpus_last_level
from warpmeter.reports.analysis.notices import Notice, notices_of
from warpmeter.reports.analysis.rows import Row, Rows
from warpmeter.reports.analysis.verdict import Verdict, assess
from warpmeter.reports.analysis.verdict.fleet import OtherNodes
from warpmeter.reports.format import Estimate


@dataclass(frozen=True)
class Analysis:
    """One run, with all that was worked out from it."""

    run: Run
    measured: tuple[Row, ...]  # every result with samples, also the invalid ones
    rows: Rows  # the valid ones
    headlines: Mapping[str, Mapping[str, Row]]  # by device, then by label
    verdict: Verdict
    notices: tuple[Notice, ...]

    @property
    def gpus(self) -> list[Rows]:
        """The rows of one GPU of each model."""
        return self.rows.on("gpu").one_of_each_model().devices()

    def on_cpu(self, row: Row) -> Row | None:
        """The CPU's counterpart of a GPU's row: that of the same label, or for L2 its own last cache."""
        if is_gpus_last_level(row):
            return cpus_last_level(self.rows)
        return self.headlines["cpu"].get(row.result.label)

    def over_cpu(self, row: Row) -> Estimate | None:
        """How many times as fast as its counterpart on the CPU a GPU's row is. None if it has none."""
        baseline = self.on_cpu(row)
        return row.speed / baseline.speed if baseline else None


def analyse(run: Run) -> Analysis:
    """Set each result beside its peak, pick the headlines, and judge the run."""
    specs = {gpu.device: spec_of(run, gpu) for gpu in run.gpus}
    measured = tuple(
        row_of(result, specs.get(result.device), link_peak(result, specs))
        for result in run.results
        if result.status == "ok"
    )
    valid = tuple(row for row in measured if not row.invalid)
    rows = Rows(run, specs, valid=valid, chosen=valid)
    verdict = assess(rows)
    return Analysis(
        run=run,
        measured=measured,
        rows=rows,
        headlines={device: headlines_of(rows.where(device=device)) for device in (*specs, "cpu")},
        verdict=verdict,
        notices=tuple(notices_of(run, measured, specs, verdict.convicting)),
    )


def among_nodes(analysis: Analysis, other_nodes: OtherNodes) -> Analysis:
    """The analysis with a verdict that also holds the node to the others of its order."""
    verdict = assess(analysis.rows, other_nodes)
    notices = notices_of(analysis.run, analysis.measured, analysis.rows.specs, verdict.convicting)
    return replace(analysis, verdict=verdict, notices=tuple(notices))
