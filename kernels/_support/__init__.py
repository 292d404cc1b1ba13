"""Kernels that prepare data and block the stream. None of them is measured."""
