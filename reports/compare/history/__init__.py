"""Judging a run against the earlier runs of the same hardware. `docs/gate-rules.md` describes the rule.

`judge.py` gives the verdicts. For each benchmark, `past.py` finds its earlier measurements, `steps.py` fits a
baseline to them under the limits of `rules.py`, and `trend.py` sets the new ones against that. `timeline.py`
says when each step came, and `tracks.py` does all of that for a whole history.
"""
