"""A history for its readers: the charts, its own page, and the gate's section in the report of a run."""
