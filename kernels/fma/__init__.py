"""FMAs on registers: the peak, and the latency of one."""
