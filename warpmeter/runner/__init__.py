"""Running benchmark files: the pytest plugins, the worker process and its supervisor."""
