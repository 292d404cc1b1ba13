"""Judging a pull request's head against its base.

`samples` keeps what the pairs of processes measured, `ratio` says what one comparison shows, and `judge`
accounts for every benchmark.
"""
