"""`warpmeter warps`: which warps diverge at a bounds check."""
