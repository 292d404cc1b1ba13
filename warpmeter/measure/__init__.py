"""How it is measured: timers, the sampler and its stopping rules. Nothing here needs pytest."""
