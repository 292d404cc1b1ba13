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
    judged: Rows  # the valid ones. A verdict takes them all, since an erratic GPU must not escape it.
    rows: Rows  # of those, the ones that a sentence or a plot can rest on, and all of the user's own
    headlines: Mapping[str, Mapping[str, Row]]  # of `judged`, by device and then by label
    verdict: Verdict
    notices: tuple[Notice, ...]

    @property
    def gpus(self) -> list[Rows]:
        """The rows of one GPU of each model."""
        return self.judged.on("gpu").one_of_each_model().devices()

    def reliable_headlines(self, device: str) -> dict[str, Row]:
        """A device's headline rows by label, without those that no ratio or share may be built on."""
        return {label: row for label, row in self.headlines[device].items() if not row.doubt}

    def on_cpu(self, row: Row) -> Row | None:
        """The CPU's counterpart of a GPU's row: that of the same label, or for L2 its own last cache."""
        if is_gpus_last_level(row):
            return cpus_last_level(self.rows)
        return self.headlines["cpu"].get(row.result.label)

    def over_cpu(self, row: Row) -> Estimate | None:
        """A GPU's speed over that of its counterpart on the CPU. None unless both rows are reliable."""
        baseline = self.on_cpu(row)
        return row.speed / baseline.speed if baseline and not baseline.doubt and not row.doubt else None


def analyse(run: Run) -> Analysis:
    """Set each result beside its peak, pick the headlines, and judge the run."""
    specs = {gpu.device: spec_of(run, gpu) for gpu in run.gpus}
    measured = tuple(
        row_of(result, specs.get(result.device), link_peak(result, specs))
        for result in run.results
        if result.status == "ok"
    )
    valid = tuple(row for row in measured if not row.invalid)
    judged = Rows(run, specs, valid=valid, chosen=valid)
    doubted = tuple(row for row in valid if row.doubt and not row.result.own)
    reliable = tuple(row for row in valid if row not in doubted)
    verdict = assess(judged)
    return Analysis(
        run=run,
        measured=measured,
        judged=judged,
        rows=Rows(run, specs, valid=reliable, chosen=reliable, doubted=doubted),
        headlines={device: headlines_of(judged.where(device=device)) for device in (*specs, "cpu")},
        verdict=verdict,
        notices=tuple(notices_of(run, measured, specs, verdict.convicting)),
    )


def among_nodes(analysis: Analysis, other_nodes: OtherNodes) -> Analysis:
    """The analysis with a verdict that also holds the node to the others of its order."""
    verdict = assess(analysis.judged, other_nodes)
    notices = notices_of(analysis.run, analysis.measured, analysis.rows.specs, verdict.convicting)
    return replace(analysis, verdict=verdict, notices=tuple(notices))
