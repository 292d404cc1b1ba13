"""Measuring warpmeter beside reference tools, in turn in one run: `python -m tools.peers`."""
