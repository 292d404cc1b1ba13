"""Finding the same benchmark in several runs, which may be of different machines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from warpmeter.record import Result, Run
from warpmeter.record.model import UNRELIABLE
from warpmeter.reports.analysis import Analysis
from warpmeter.reports.analysis.rows import Row, describe, place_name
from warpmeter.reports.compare.finding import Finding
from warpmeter.reports.compare.runs import INVALID, judge_result, not_compared


@dataclass(frozen=True)
class Match:
    """One benchmark across several runs. Both mappings are by the runs' labels."""

    family: str
    name: str
    rows: dict[str, Row] = field(default_factory=dict)
    statuses: dict[str, str] = field(default_factory=dict)  # "skipped" or "failed", where a run says so

    def why_absent(self, label: str) -> str:
        """Why a run has no row."""
        return self.statuses.get(label, "not measured")

    def against(self, label: str, baseline: str) -> Finding:
        """Compare one run's row with that of the run `baseline`."""
        if label not in self.rows:
            return not_compared(self.name, self.why_absent(label))
        if baseline not in self.rows:
            return not_compared(self.name, "not in the first run")
        if self.rows[label].invalid or self.rows[baseline].invalid:
            return not_compared(self.name, INVALID)
        if self.rows[label].result.is_unreliable or self.rows[baseline].result.is_unreliable:
            return not_compared(self.name, UNRELIABLE)
        return judge_result(self.rows[label].result, self.rows[baseline].result)


def _name_across_machines(run: Run, result: Result) -> str:
    """Name a benchmark so that it matches on another machine, where all cores are "all" however many."""
    if result.device != "cpu":
        return f"{place_name(run, result.device)} {result.frontend}: {describe(result)}"
    cores = len(run.cpu.cores)
    is_sweep_of_threads = result.name == "threads"
    if cores > 1 and result.params.get("threads") == cores and not is_sweep_of_threads:
        result = replace(result, params=result.params | {"threads": "all"})
    return f"CPU: {describe(result)}"


def match_rows(runs: Mapping[str, Analysis]) -> list[Match]:
    """Match up every benchmark that any of the runs measured."""
    matches: dict[tuple[str, str], Match] = {}

    def match_of(run: Run, result: Result) -> Match:
        name = _name_across_machines(run, result)
        return matches.setdefault((result.family, name), Match(result.family, name))

    for label, analysis in runs.items():
        for row in analysis.measured:
            match_of(analysis.run, row.result).rows[label] = row
        for result in analysis.run.results:
            if result.status != "ok":
                match_of(analysis.run, result).statuses[label] = result.status
    return [match for match in matches.values() if match.rows]


def headline_matches(runs: Mapping[str, Analysis], matches: Sequence[Match], kind: str) -> list[Match]:
    """Match up the headline results of each run's first "gpu", or of its "cpu", under their labels.

    Where the aim is a peak, each run enters the row that leads its own report, whichever benchmark that is.
    """
    match_of = {row: match for match in matches for row in match.rows.values()}
    by_name: dict[str, Match] = {}
    for label, analysis in runs.items():
        devices = analysis.judged.on(kind).devices()
        if not devices:
            continue
        for headline, row in analysis.headlines[devices[0].device].items():
            name = f"{kind.upper()} {headline}"
            if name not in by_name:
                by_name[name] = replace(match_of[row], name=name, rows=dict(match_of[row].rows))
            if row.saturates:
                by_name[name].rows[label] = row
    return list(by_name.values())
