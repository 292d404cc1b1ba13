"""Compiling, auditing and launching GPU kernels, in both front ends."""
