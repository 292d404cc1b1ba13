"""Compiling numba functions to machine code for the CPU baseline, auditing it and loading it."""
