"""Judging what a change did to the machine code of its kernels. `docs/machine-code.md` has the rules."""
