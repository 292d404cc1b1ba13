"""What is there: the GPUs and their driver, NVML, the CPU and the host."""
