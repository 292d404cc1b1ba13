"""Reading the CUDA kernels in built files. It needs no GPU and no compiler."""
