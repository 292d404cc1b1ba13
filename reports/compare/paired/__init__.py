"""Judging a pull request's head against its base.

`samples` keeps what the pairs of processes measured, `ratio` says what one comparison shows, `verdict`
judges one benchmark by its comparisons, and `judge` the whole job.
"""
