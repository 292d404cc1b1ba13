"""Running benchmark files: the pytest plugins, the worker, and the sessions of `run` and `compare`."""
