"""Is it slower? Every judge answers with a `Change` and a `Finding`, and has only its own model of noise.

- `history`: a run against the earlier runs of the same hardware.
- `paired`: a pull request's head against its base.
- `functions`: functions that one process sampled in turn.
- `runs`: one result against the same result of another run.
- `fleet`: one device against the others of its model.
"""
